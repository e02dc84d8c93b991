// An FP8 paged KV cache, written and read by pipelines, with a scale for each head.
#include <thrust/device_vector.h>

#include <cstdio>
#include <rowfuse/ops/convert.cuh>
#include <rowfuse/stages/indexed.cuh>
#include <vector>

#include "common.cuh"

namespace rf = rowfuse;
using Bf16 = __nv_bfloat16;

int main() {
  example::exit_without_gpu();
  constexpr rf::Index tokens = 3;
  constexpr rf::Index heads = 8;
  constexpr rf::Index head_size = 128;
  constexpr rf::Index pages = 64;
  constexpr rf::Index page_size = 16;
  constexpr rf::Index cache_rows = pages * page_size * heads;

  // K is the middle third of each token's fused QKV.
  thrust::device_vector<Bf16> qkv(tokens * 3 * heads * head_size, rf::cast<Bf16>(1.5F));
  const auto keys = rf::matrix(qkv.data().get() + heads * head_size,
                               {tokens, 3 * heads * head_size}, {heads, head_size}, head_size);

  thrust::device_vector<__nv_fp8_e4m3> code_data(cache_rows * head_size);
  thrust::device_vector<float> scale_data(cache_rows);
  const auto codes = rf::matrix(code_data.data().get(), cache_rows, head_size);
  const auto scales = rf::per_row(scale_data.data().get(), cache_rows);

  // A slot is page * page_size + position, and -1 marks a padding token.
  const thrust::device_vector<int> slot_data =
      std::vector<int>{5 * page_size + 2, -1, 40 * page_size};
  const auto slots = rf::row_index(slot_data.data().get(), tokens, /*rows_per_entry=*/heads);

  example::check(rf::convert(keys, rf::scatter(rf::quantize_per_row(codes, scales), slots)));

  thrust::device_vector<float> read(tokens * heads * head_size);
  example::check(rf::convert(rf::gather(rf::dequantize(codes, scales), slots),
                             rf::matrix(read.data().get(), tokens * heads, head_size)));
  std::printf("token 0 reads %.2f, and the padding token %.2f\n", static_cast<float>(read[0]),
              static_cast<float>(read[heads * head_size]));
}

// An optimizer step on bfloat16 weights that rounds stochastically, inside your own kernel.
// Rounding to nearest would lose every one of these updates.
#include <thrust/device_vector.h>
#include <thrust/transform_reduce.h>

#include <cstdio>
#include <rowfuse/collective/pack_io.cuh>
#include <rowfuse/numeric/cast.cuh>
#include <rowfuse/numeric/random.cuh>
#include <rowfuse/numeric/statistics.cuh>

#include "common.cuh"

namespace rf = rowfuse;
using Bf16 = __nv_bfloat16;

__global__ void sgd_step(Bf16* weights, const float* gradients, int count, float rate,
                         rf::RandomState random) {
  const rf::Index pack = rf::Index{blockIdx.x} * blockDim.x + threadIdx.x;
  const auto left = static_cast<int>(count - 8 * pack);
  if (left <= 0) return;
  auto values = rf::cast<rf::float8>(rf::load_pack<8>(weights + 8 * pack, left));
  const rf::float8 gradient = rf::load_pack<8>(gradients + 8 * pack, left);
  for (int i = 0; i < 8; ++i) values[i] -= rate * gradient[i];

  // One draw serves eight elements.
  const auto rounded = rf::cast_stochastically<rf::bfloat168>(values, rf::draw_noise(random, pack));
  rf::store_pack(weights + 8 * pack, rounded, left);
}

int main() {
  example::exit_without_gpu();
  constexpr int count = 100'003;
  constexpr int threads = 256;
  thrust::device_vector<Bf16> weights(count, rf::cast<Bf16>(1.0F));
  const thrust::device_vector<float> gradients(count, 1.0F);

  for (unsigned step = 0; step < 1000; ++step) {
    sgd_step<<<count / (8 * threads) + 1, threads>>>(weights.data().get(), gradients.data().get(),
                                                     count, 1e-4F, {/*seed=*/42, /*offset=*/step});
  }
  const float sum = thrust::transform_reduce(weights.begin(), weights.end(), rf::StateOf<rf::Sum>{},
                                             0.0F, rf::Sum{});
  std::printf("1 - 1000 x 0.0001 = %.3f\n", sum / count);
}

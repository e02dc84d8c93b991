// A norm of your own, with an FP8 output, as one kernel.
#include <thrust/universal_vector.h>

#include <cstdio>
#include <rowfuse/rowfuse.cuh>

#include "common.cuh"
#include "softmax.cuh"

namespace rf = rowfuse;

int main() {
  example::exit_without_gpu();
  thrust::universal_vector<float> logits(4, 80.0F);
  thrust::universal_vector<__nv_fp8_e4m3> codes(4);
  thrust::universal_vector<float> scale(1);
  const auto softmax = rf::pipeline(rf::load(rf::matrix(logits.data().get(), 1, 4)),
                                    rf::row_transform(example::Softmax{}),
                                    rf::quantize_per_row(rf::matrix(codes.data().get(), 1, 4),
                                                         rf::per_row(scale.data().get(), 1)));
  example::check(rf::launch(softmax));
  example::check(rf::Status::from_cuda(cudaDeviceSynchronize()));
  std::printf("each of 4 has probability %.4f\n", rf::cast<float>(*codes.data().get()) * scale[0]);
}

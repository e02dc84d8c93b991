// Level 1: a decoder layer's residual add, RMSNorm and FP8 quantization in one call.
#include <thrust/device_vector.h>

#include <cstdio>
#include <rowfuse/rowfuse.cuh>

#include "common.cuh"

namespace rf = rowfuse;

int main() {
  example::exit_without_gpu();
  const rf::Index rows = 32;
  const rf::Index cols = 4096;
  const auto one = rf::cast<__nv_bfloat16>(1.0F);
  thrust::device_vector<__nv_bfloat16> x_data(rows * cols, one);
  thrust::device_vector<__nv_bfloat16> residual_data(rows * cols, one);
  thrust::device_vector<__nv_bfloat16> w_data(cols, one);
  thrust::device_vector<__nv_fp8_e4m3> q_data(rows * cols);
  thrust::device_vector<float> scale_data(rows);

  const auto x = rf::matrix(x_data.data().get(), rows, cols);
  const auto residual = rf::matrix(residual_data.data().get(), rows, cols);
  const auto w = rf::per_column(w_data.data().get(), cols);
  const auto q = rf::matrix(q_data.data().get(), rows, cols);
  const auto scales = rf::per_row(scale_data.data().get(), rows);
  cudaStream_t stream = nullptr;

  example::check(rf::add_rms_norm(x, residual, /*sum_out=*/residual, w, 1e-6F,
                                  rf::quantize_per_row(q, scales), stream));

  const auto code = rf::cast<float, __nv_fp8_e4m3>(q_data[0]);
  const float scale = scale_data[0];
  std::printf("code %g x scale %g = %.4f\n", code, scale, code * scale);
}

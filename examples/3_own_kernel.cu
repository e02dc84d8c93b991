// Level 3: the library's stages inside your own kernel.
#include <thrust/device_vector.h>

#include <cstdio>
#include <rowfuse/rowfuse.cuh>

#include "common.cuh"

namespace rf = rowfuse;

/// `Out` is rf::store(y), or a quantizer.
template <class Out>
__global__ void finish(rf::Matrix<const __nv_bfloat16> x, Out out, float* peaks) {
  using Row = rf::BlockRow</*Threads=*/256, /*ValuesPerThread=*/16>;  // Up to 4096 columns.
  __shared__ typename Row::TempStorage scratch;
  const Row row(scratch, blockIdx.x, x.cols());
  auto values = row.load(x);
  const float peak = row.all_reduce(values, rf::AbsMax{});  // Valid in every thread.
  if (threadIdx.x == 0) peaks[blockIdx.x] = peak;
  row.run(values, rf::rms_normalize(1e-6F), out);
}

int main() {
  example::exit_without_gpu();
  const rf::Index rows = 32;
  const rf::Index cols = 2880;
  thrust::device_vector<__nv_bfloat16> x(rows * cols, rf::cast<__nv_bfloat16>(-3.0F));
  thrust::device_vector<float> y(rows * cols);
  thrust::device_vector<float> peaks(rows);

  finish<<<rows, 256>>>(rf::matrix(x.data().get(), rows, cols),
                        rf::store(rf::matrix(y.data().get(), rows, cols)), peaks.data().get());
  example::check(rf::Status::from_cuda(cudaGetLastError()));

  std::printf("peak %g, normalized %.4f\n", static_cast<float>(peaks[0]), static_cast<float>(y[0]));
}

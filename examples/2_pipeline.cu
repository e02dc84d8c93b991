// Level 2: a functor of your own between the library's stages, still in one kernel.
#include <thrust/device_vector.h>

#include <cmath>
#include <cstdio>
#include <rowfuse/rowfuse.cuh>

#include "common.cuh"

namespace rf = rowfuse;

struct Gate {
  __host__ __device__ float operator()(float value, float gate) const {
    return value * tanhf(gate);
  }
};

int main() {
  example::exit_without_gpu();
  const rf::Index rows = 32;
  const rf::Index cols = 4096;
  thrust::device_vector<__nv_bfloat16> x_data(rows * cols, rf::cast<__nv_bfloat16>(3.0F));
  thrust::device_vector<__half> gate_data(rows * cols, rf::cast<__half>(0.5F));
  thrust::device_vector<float> y_data(rows * cols);

  const auto x = rf::matrix(x_data.data().get(), rows, cols);
  const auto gate = rf::matrix(gate_data.data().get(), rows, cols);
  const auto y = rf::matrix(y_data.data().get(), rows, cols);

  const auto gated_norm = rf::pipeline(rf::load(x), rf::rms_normalize(1e-6F),
                                       rf::transform(Gate{}, gate), rf::store(y));
  example::check(rf::launch(gated_norm));

  std::printf("1 x tanh(0.5) = %.4f\n", static_cast<float>(y_data[0]));
}

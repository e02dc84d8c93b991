// Softmax, defined outside the library. `rf::row_transform(Softmax{})` is a stage like any other.
#pragma once

#include <cmath>
#include <rowfuse/numeric/statistics.cuh>

namespace example {

struct Softmax {
  struct Exponential {
    float peak;
    float factor;

    __host__ __device__ float operator()(float value) const {
#ifdef __CUDA_ARCH__
      return __expf(value - peak) * factor;  // Ample for an 8-bit output.
#else
      return expf(value - peak) * factor;
#endif
    }
  };

  template <class Row>
  __host__ __device__ Exponential operator()(Row& row) const {
    const float peak = row.all_reduce(rowfuse::Max{});
    return {peak, 1 / row.all_reduce(rowfuse::Sum{}, Exponential{peak, 1})};
  }
};

}  // namespace example

// What the examples share: finding a GPU and handling errors.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <rowfuse/core/status.cuh>

namespace example {

/// The exit code by which ctest knows that an example was skipped.
inline constexpr int no_gpu = 77;

inline bool has_gpu() {
  int devices = 0;
  return cudaGetDeviceCount(&devices) == cudaSuccess && devices > 0;
}

inline void exit_without_gpu() {
  if (has_gpu()) return;
  std::puts("This example needs a GPU.");
  std::exit(no_gpu);
}

inline void check(const rowfuse::Status& status) {
  if (status.ok()) return;
  std::fprintf(stderr, "%s\n", status.message());
  std::exit(1);
}

}  // namespace example

// Fixtures that run one test body on the host and on the GPU.
#pragma once

#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "memory.h"

#define ASSERT_CUDA(call) ASSERT_EQ(call, cudaSuccess)
#define EXPECT_CUDA(call) EXPECT_EQ(call, cudaSuccess)

/// Defines a suite whose TEST_P bodies run on both.
#define ON_HOST_AND_GPU(Suite)                                                                  \
  class Suite : public ::support::PlaceTest {}; /* NOLINT(bugprone-macro-parentheses) */        \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(support::Place::host, support::Place::gpu), \
                           support::place_name)

namespace support {

inline std::string place_name(const testing::TestParamInfo<Place>& info) {
  return info.param == Place::host ? "Host" : "Gpu";
}

/// Skips the test without a GPU, or fails it if ROWFUSE_REQUIRE_GPU is 1.
inline void require_gpu() {
  int devices = 0;
  const cudaError_t error = cudaGetDeviceCount(&devices);
  if (error == cudaSuccess && devices > 0) return;
  const char* const required = std::getenv("ROWFUSE_REQUIRE_GPU");
  if (required != nullptr && std::string(required) == "1") {
    FAIL() << "ROWFUSE_REQUIRE_GPU=1, but there is no GPU: " << cudaGetErrorString(error);
  }
  GTEST_SKIP() << "no GPU";
}

class GpuTest : public testing::Test {
 protected:
  void SetUp() override { require_gpu(); }
};

class PlaceTest : public testing::TestWithParam<Place> {
 protected:
  void SetUp() override {
    if (place() == Place::gpu) require_gpu();
  }
  static Place place() { return GetParam(); }
};

inline void finish_kernels() {
  ASSERT_CUDA(cudaGetLastError());
  ASSERT_CUDA(cudaDeviceSynchronize());
}

template <class Body>
__global__ void for_each_kernel(std::int64_t count, Body body) {
  const std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) body(i);
}

/// Calls `body(i)` for each i below `count`.
template <class Body>
void for_each(Place place, std::int64_t count, Body body) {
  if (place == Place::host) {
    for (std::int64_t i = 0; i < count; ++i) body(i);
  } else {
    for_each_kernel<<<static_cast<unsigned>((count + 255) / 256), 256>>>(count, body);
    finish_kernels();
  }
}

}  // namespace support

// The floor: the time of a plain copy that moves as many bytes as an operation.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <rowfuse/collective/dependent_launch.cuh>

#include "device_memory.cuh"
#include "graph_timer.cuh"

namespace bench {

inline constexpr int copy_threads = 256;

template <int Loads>
__global__ void __launch_bounds__(copy_threads)
    copy_kernel(const uint4* from, uint4* to, std::int64_t count) {
  rowfuse::release_next_kernel();
  const std::int64_t first = std::int64_t{blockIdx.x} * copy_threads * Loads + threadIdx.x;
  rowfuse::wait_for_previous_kernel();
  uint4 words[Loads] = {};
#pragma unroll
  for (std::int64_t i = 0; i < Loads; ++i) {
    if (first + i * copy_threads < count) words[i] = from[first + i * copy_threads];
  }
#pragma unroll
  for (std::int64_t i = 0; i < Loads; ++i) {
    if (first + i * copy_threads < count) to[first + i * copy_threads] = words[i];
  }
}

/// Launches `kernel` as a dependent launch if that is wanted and it was compiled with the wait.
template <class... Parameters, class... Arguments>
void launch_kernel(void (*kernel)(Parameters...), std::int64_t blocks, int threads, bool dependent,
                   cudaStream_t stream, const Arguments&... arguments) {
  cudaFuncAttributes compiled{};
  check(cudaFuncGetAttributes(&compiled, kernel));
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(static_cast<unsigned>(blocks)),
                                  dim3(threads),
                                  0,
                                  stream,
                                  &attribute,
                                  dependent && compiled.ptxVersion >= 90 ? 1U : 0U};
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

/// Microseconds to read half of `bytes` and write the other half: the best of 1, 2 and 4 loads of
/// 16 bytes a thread.
inline double time_copy_floor(std::int64_t bytes, bool dependent) {
  const std::int64_t count = (bytes + 31) / 32;
  const std::int64_t set_words = (bytes + 511) / 512 * 32;
  const DeviceMemory memory = random_memory<__nv_bfloat16>(sets_for(bytes) * set_words * 16);
  const auto time = [&](auto kernel, std::int64_t loads) {
    const std::int64_t blocks = (count + copy_threads * loads - 1) / (copy_threads * loads);
    return time_launches(sets_for(bytes), [&](int set, cudaStream_t stream) {
      auto* const to = reinterpret_cast<uint4*>(memory.get()) + set * set_words + set_words / 2;
      const uint4* const from = to - set_words / 2;
      launch_kernel(kernel, blocks, copy_threads, dependent, stream, from, to, count);
    });
  };
  return std::min({time(copy_kernel<1>, 1), time(copy_kernel<2>, 2), time(copy_kernel<4>, 4)});
}

}  // namespace bench

// Device buffers for benchmarks.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <memory>
#include <rowfuse/numeric/cast.cuh>
#include <vector>

#include "graph_timer.cuh"

namespace bench {

using DeviceMemory = std::unique_ptr<char, cudaError_t (*)(void*)>;

inline DeviceMemory allocate(std::int64_t bytes) {
  char* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return {memory, cudaFree};
}

/// A bell-shaped distribution around 0, with a deviation of about 1.
template <class T>
__global__ void fill_random(T* data, std::int64_t count) {
  const std::int64_t step = std::int64_t{gridDim.x} * blockDim.x;
  for (std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) {
    std::uint64_t hash = (i + 1) * 0x9E3779B97F4A7C15ULL;
    for (int round = 0; round < 2; ++round) hash = (hash ^ (hash >> 31U)) * 0xD6E8FEB86659FD93ULL;
    float sum = 0;
    for (int part = 0; part < 3; ++part)
      sum += static_cast<float>((hash >> (21 * part)) % (1U << 21U));
    data[i] = rowfuse::cast<T>(sum * 0x1p-20F - 3.0F);
  }
}

template <class T>
DeviceMemory random_memory(std::int64_t bytes) {
  DeviceMemory memory = allocate(bytes);
  fill_random<<<1024, 256>>>(reinterpret_cast<T*>(memory.get()),
                             bytes / static_cast<std::int64_t>(sizeof(T)));
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
  return memory;
}

template <class T>
DeviceMemory upload(const std::vector<T>& values) {
  DeviceMemory memory = allocate(values.size() * sizeof(T));
  check(cudaMemcpy(memory.get(), values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return memory;
}

template <class T>
std::vector<T> download(const T* data, std::int64_t count) {
  std::vector<T> copy(count);
  check(cudaMemcpy(copy.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost));
  return copy;
}

}  // namespace bench

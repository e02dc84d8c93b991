// A kernel that lets its successor start long before it has written its output.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <functional>

namespace support {

/// Fills `data` with NaN, then queues `consume` behind a kernel that releases it at once and writes
/// `value` 100 us later. All of it runs as a graph, so that the launches follow each other closely.
void after_late_producer(float* data, std::int64_t count,
                         const std::function<void(cudaStream_t)>& consume, float value = 1);

}  // namespace support

// Times launches inside a CUDA graph, so that the host's cost stays out of the figure.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <stdexcept>

namespace bench {

inline void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

/// How many sets of buffers to rotate over: enough for 400 MB, so that L2 serves only the
/// smallest cases.
inline int sets_for(std::int64_t bytes) {
  return static_cast<int>(std::clamp<std::int64_t>((400'000'000 + bytes - 1) / bytes, 2, 100));
}

using Launch = std::function<void(int set, cudaStream_t stream)>;

/// Microseconds a launch: the median of 7 timings of a graph of at least 8 launches.
inline double time_launches(int sets, const Launch& launch) {
  const int launches = (8 + sets - 1) / sets * sets;
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  check(cudaStreamCreate(&stream));
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < launches; ++i) launch(i % sets, stream);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiateWithFlags(&executable, graph, 0));

  const auto time_replays = [&](int replays) {
    check(cudaGraphLaunch(executable, stream));  // Keeps the GPU busy while the rest is queued.
    check(cudaEventRecord(start, stream));
    for (int i = 0; i < replays; ++i) check(cudaGraphLaunch(executable, stream));
    check(cudaEventRecord(stop, stream));
    check(cudaEventSynchronize(stop));
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start, stop));
    return 1000.0 * milliseconds / replays;
  };
  // Each timing lasts about a millisecond, far above the events' resolution.
  const int replays = 1 + static_cast<int>(1000.0 / time_replays(1));
  std::array<double, 7> times{};
  for (double& time : times) time = time_replays(replays);
  std::sort(times.begin(), times.end());

  check(cudaGraphExecDestroy(executable));
  check(cudaGraphDestroy(graph));
  check(cudaEventDestroy(start));
  check(cudaEventDestroy(stop));
  check(cudaStreamDestroy(stream));
  return times[times.size() / 2] / launches;
}

}  // namespace bench

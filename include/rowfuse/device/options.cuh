// The last argument of a call.
#pragma once

#include <cuda_runtime_api.h>

#include <optional>
#include <type_traits>

#include "../core/config.cuh"
#include "plan.cuh"

ROWFUSE_NAMESPACE_BEGIN

/// A stream converts to this.
struct LaunchOptions {
  cudaStream_t stream = nullptr;
  /// Lets the kernel start while the previous one finishes, where it was compiled for sm_90 or
  /// later. It touches no data until then, so results are the same.
  bool dependent_launch = true;
  /// Replaces `plan_for(cols)` in a pipeline that reduces.
  std::optional<Plan> plan;
  /// Scratch for a call that needs some. Without it, the call takes memory from the stream's pool.
  void* workspace = nullptr;
  Index workspace_bytes = 0;

  LaunchOptions() = default;
  LaunchOptions(cudaStream_t on) : stream(on) {}
  /// For wrappers such as PyTorch's CUDAStream.
  template <class Stream, std::enable_if_t<std::is_class_v<Stream> &&
                                               std::is_convertible_v<const Stream&, cudaStream_t>,
                                           int> = 0>
  LaunchOptions(const Stream& on) : stream(on) {}
};

ROWFUSE_NAMESPACE_END

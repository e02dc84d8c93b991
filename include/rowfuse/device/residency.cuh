// What can run at once on a stream. In a green context that is less than its device reports, and a
// captured launch that asks for more is not refused: it fails to instantiate, or hangs.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <atomic>

#include "../core/config.cuh"
#include "enqueue.cuh"
#include "kernel_facts.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// A function of the driver, which the library does not link.
template <class Function>
class DriverFunction {
 public:
  /// `version` is one that has the function, and that the driver must not be older than.
  DriverFunction(const char* name, unsigned version)
      : error_(cudaGetDriverEntryPointByVersion(name, &address_, version, cudaEnableDefault)) {}

  template <class... Arguments>
  cudaError_t operator()(Arguments... arguments) const {
    if (error_ != cudaSuccess) return error_;
    if (address_ == nullptr) return cudaErrorCallRequiresNewerDriver;
    return static_cast<cudaError_t>(reinterpret_cast<Function*>(address_)(arguments...));
  }

 private:
  void* address_ = nullptr;
  cudaError_t error_;
};

/// Fails for a default stream until the runtime has given the thread a context.
static inline cudaError_t get_context(cudaStream_t stream, CUcontext& context) {
  static const DriverFunction<CUresult(CUstream, CUcontext*)> of_stream("cuStreamGetCtx", 12000);
  return of_stream(stream, &context);
}

/// Never the same for two contexts of a process, and 0 if there is none yet.
static inline unsigned long long context_number(cudaStream_t stream) {
  static const DriverFunction<decltype(cuCtxGetId)> get_id("cuCtxGetId", 12000);
  CUcontext context = nullptr;
  unsigned long long id = 0;
  const bool known =
      get_context(stream, context) == cudaSuccess && get_id(context, &id) == cudaSuccess;
  return known ? id + 1 : 0;
}

/// Halves `size` until that many blocks of the kernel can be a cluster. It is a power of two,
/// unless `has_portable_clusters` has said that it fits.
static inline cudaError_t fit_cluster(Kernel& kernel, KernelFacts facts, cudaStream_t stream,
                                      int& size) {
  if (size == 1 || !facts.has_sm90_features()) {
    size = 1;
    return cudaSuccess;
  }
  // The query takes 0.8 us.
  const auto context = context_number(stream);
  if (size <= portable_cluster_size && context != 0 &&
      kernel.context_with_clusters.load(std::memory_order_relaxed) == context)
    return cudaSuccess;

  int largest = 1;
  const LaunchShape shape{dim3(max_cluster_size), dim3(max_team_size), Together::none};
  const cudaLaunchConfig_t config = config_of(kernel, shape, stream, nullptr, 0);
  cudaError_t error = allow_cluster_size(kernel, size);
  if (error == cudaSuccess)
    error = cudaOccupancyMaxPotentialClusterSize(&largest, kernel.function, &config);
  if (error == cudaSuccess && largest >= portable_cluster_size)
    kernel.context_with_clusters.store(context, std::memory_order_relaxed);
  while (size > std::clamp(largest, 1, max_cluster_size)) size /= 2;
  return error;
}

static inline cudaError_t has_portable_clusters(Kernel& kernel, cudaStream_t stream,
                                                KernelFacts& facts, bool& has) {
  int size = portable_cluster_size;
  cudaError_t error = get_facts(kernel, facts);
  if (error == cudaSuccess) error = fit_cluster(kernel, facts, stream, size);
  has = size == portable_cluster_size;
  return error;
}

static inline cudaError_t count_resident_clusters(const Kernel& kernel, const LaunchShape& shape,
                                                  cudaStream_t stream, int& clusters) {
  if (const cudaError_t error = allow_shared_memory(kernel); error != cudaSuccess) return error;
  if (const cudaError_t error = allow_cluster_size(kernel, shape.blocks.x); error != cudaSuccess)
    return error;
  cudaLaunchAttribute attribute = cluster_attribute(shape);
  const cudaLaunchConfig_t config = config_of(kernel, shape, stream, &attribute, 1);
  return cudaOccupancyMaxActiveClusters(&clusters, kernel.function, &config);
}

/// Those of the stream's context. The runtime knows only the device's.
static inline cudaError_t count_multiprocessors(cudaStream_t stream, int& count) {
  static const DriverFunction<decltype(cuCtxGetDevResource)> get_resource("cuCtxGetDevResource",
                                                                          12040);
  CUcontext context = nullptr;
  CUdevResource resource{};
  cudaError_t error = get_context(stream, context);
  if (error == cudaSuccess) error = get_resource(context, &resource, CU_DEV_RESOURCE_TYPE_SM);
  count = static_cast<int>(resource.sm.smCount);
  return error;
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

// What the compiled code of a kernel offers on the current device.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <atomic>
#include <cstddef>

#include "../collective/staged_store.cuh"
#include "../core/config.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Eight bytes, to fit one lock-free atomic.
struct alignas(8) KernelFacts {
  unsigned char ptx_version;
  unsigned char registers;
  /// The most dynamic shared memory that a block of it can have.
  unsigned char shared_kilobytes;
  short multiprocessors;
  short l2_megabytes;

  /// Dependent launch and clusters. A kernel built from older PTX lacks them even on a new GPU.
  [[nodiscard]] constexpr bool has_sm90_features() const { return ptx_version >= 90; }
};

/// A kernel, with its facts for the devices that it has run on.
struct Kernel {
  static constexpr int cached_devices = 32;

  const void* function;
  bool runs_in_clusters;
  bool has_staging;
  /// Its dynamic shared memory, if it has no staging.
  int fixed_bytes;
  std::atomic<KernelFacts> known[cached_devices] = {};
  /// The last context that had room for a cluster of the portable size.
  std::atomic<unsigned long long> context_with_clusters = 0;

  template <class... Parameters>
  Kernel(void (*entry)(Parameters...), bool clustered = false, bool staging = false, int bytes = 0)
      : function(reinterpret_cast<const void*>(entry)),
        runs_in_clusters(clustered),
        has_staging(staging),
        fixed_bytes(bytes) {}

  /// The dynamic shared memory of a block.
  [[nodiscard]] std::size_t shared_bytes(std::size_t threads) const {
    return has_staging ? threads * staging_bytes : fixed_bytes;
  }
};

/// Set before each use, because cudaDeviceReset forgets it.
static inline cudaError_t allow_shared_memory(const Kernel& kernel) {
  constexpr int granted = 16 << 10;  // Of 48 KiB, beside any static memory.
  if (kernel.fixed_bytes <= granted) return cudaSuccess;
  return cudaFuncSetAttribute(kernel.function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              kernel.fixed_bytes);
}

/// Asks the runtime once for each device. Safe from many threads.
static inline cudaError_t get_facts(Kernel& kernel, KernelFacts& facts) {
  int device = 0;
  cudaError_t error = cudaGetDevice(&device);
  if (error != cudaSuccess) return error;
  const bool has_entry = device < Kernel::cached_devices;
  facts = has_entry ? kernel.known[device].load(std::memory_order_relaxed) : KernelFacts{};
  if (facts.ptx_version != 0) return cudaSuccess;

  cudaFuncAttributes attributes{};
  int multiprocessors = 0;
  int l2_bytes = 0;
  int shared_bytes = 0;
  error = cudaFuncGetAttributes(&attributes, kernel.function);
  if (error != cudaSuccess) return error;
  error = cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device);
  if (error != cudaSuccess) return error;
  error = cudaDeviceGetAttribute(&l2_bytes, cudaDevAttrL2CacheSize, device);
  if (error != cudaSuccess) return error;
  error = cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  if (error != cudaSuccess) return error;

  facts = {static_cast<unsigned char>(attributes.ptxVersion),
           static_cast<unsigned char>(attributes.numRegs),
           static_cast<unsigned char>(
               std::min<std::size_t>((shared_bytes - attributes.sharedSizeBytes) / 1024, 255)),
           static_cast<short>(multiprocessors), static_cast<short>(l2_bytes / (1 << 20))};
  if (has_entry) kernel.known[device].store(facts, std::memory_order_relaxed);
  return cudaSuccess;
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

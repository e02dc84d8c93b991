// ROWFUSE_LARGEST_CLUSTER=N makes the GPU report no larger clusters than that, as some others do.
// The linker sends the library's query here.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdlib>
#include <string>

cudaError_t largest_cluster(int* size, const void* kernel, const cudaLaunchConfig_t* config) asm(
    "__real_cudaOccupancyMaxPotentialClusterSize");
// NOLINTNEXTLINE(misc-use-internal-linkage)
cudaError_t limited_cluster(int* size, const void* kernel, const cudaLaunchConfig_t* config) asm(
    "__wrap_cudaOccupancyMaxPotentialClusterSize");

cudaError_t limited_cluster(int* size, const void* kernel, const cudaLaunchConfig_t* config) {
  const cudaError_t error = largest_cluster(size, kernel, config);
  if (const char* const limit = std::getenv("ROWFUSE_LARGEST_CLUSTER"))
    *size = std::min(*size, std::stoi(limit));
  return error;
}

// The floor of rowfuse_bench, for ctypes.
#include "../copy_floor.cuh"

/// Microseconds, or a negative number after an error.
extern "C" double time_copy_floor(std::int64_t bytes) try {
  return bench::time_copy_floor(bytes, /*dependent=*/true);
} catch (const std::exception&) {
  return -1;
}

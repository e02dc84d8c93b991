// Built into two shared libraries, for different architectures.
#include <rowfuse/ops/convert.cuh>

extern "C" bool plugin_copy(const float* from, float* to, int count, cudaStream_t stream) {
  return rowfuse::convert(rowfuse::matrix(from, 1, count), rowfuse::matrix(to, 1, count), stream)
      .ok();
}

// The calls whose generated code check.cmake reads.
#include <rowfuse/ops/norms.cuh>

rowfuse::Status call(rowfuse::Matrix<ELEMENT> x, rowfuse::PerColumn<ELEMENT> w,
                     rowfuse::Matrix<ELEMENT> y) {
  return rowfuse::rms_norm(x, w, 1e-6F, y, nullptr);
}

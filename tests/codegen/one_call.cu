// The call whose generated code check.cmake reads.
#include <rowfuse/ops/norms.cuh>

rowfuse::Status call(rowfuse::Matrix<ELEMENT> x, rowfuse::PerColumn<WEIGHT> w,
                     rowfuse::PerColumn<WEIGHT> b, rowfuse::Matrix<ELEMENT> y) {
  return rowfuse::rms_norm(x, rowfuse::affine(w, b), 1e-6F, y, nullptr);
}

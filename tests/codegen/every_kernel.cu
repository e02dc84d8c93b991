// Calls that between them have every family of kernels, and every conversion that follows the
// architecture.
#include <rowfuse/rowfuse.cuh>

namespace rf = rowfuse;

using Rows = rf::Matrix<__nv_bfloat16>;
using Floats = rf::PerColumn<float>;

rf::Status narrow(Rows x, rf::Matrix<__nv_fp4_e2m1> fp4, rf::Matrix<__nv_fp6_e2m3> fp6,
                  __nv_fp8_e8m0* scales) {
  return rf::convert(rf::dequantize_mx(fp6, rf::per_group(scales, 1)),
                     rf::chain(x, fp6, rf::quantize_mx(fp4, rf::per_group(scales, 1))));
}

rf::Status measure(Rows x, rf::Matrix<__nv_fp8_e4m3> codes, rf::PerTensor<float> scale) {
  return rf::convert(x, rf::quantize_per_tensor(codes, scale));
}

rf::Status transpose(Rows x, rf::Matrix<__nv_fp8_e4m3> codes, rf::ScalingState state) {
  const rf::Status status =
      rf::convert(x, rf::with_transposed(rf::quantize_delayed(codes, state, 0), codes));
  return status.ok() ? rf::update_scales(state) : status;
}

rf::Status backward(Rows x, Floats weight, rf::PerRow<float> saved) {
  return rf::rms_norm_backward(x, x, weight, rf::saved(saved), rf::gradients(x, weight));
}

rf::Status images(rf::Images<__half, true> x, Floats weight, rf::PerRow<float> saved) {
  const auto statistics = rf::saved(saved, saved);
  const rf::Status status = rf::group_norm(x, 32, weight, 1e-5F, rf::none, x, statistics);
  return status.ok()
             ? rf::group_norm_backward(x, x, 32, weight, rf::none, statistics, rf::gradients(x))
             : status;
}

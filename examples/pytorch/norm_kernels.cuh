// The kernels behind the norm ops. They stand apart from PyTorch's headers, in a file of kernels/
// for each op and element type, so that they compile in parallel.
#pragma once

#include <optional>
#include <rowfuse/ops/norms.cuh>

namespace extension {

namespace rf = rowfuse;

enum class Norm : unsigned char { rms, layer };

template <class W>
struct Weights {
  rf::PerColumn<const W> weight;
  std::optional<rf::PerColumn<const W>> bias;
};

template <class T>
struct Residual {
  rf::Matrix<const T> input;
  rf::Matrix<T> sum;
};

struct Fp8Rows {
  rf::Matrix<__nv_fp8_e4m3> codes;
  rf::PerRow<float> scales;
};

template <class T>
rf::Matrix<T> sink_of(rf::Matrix<T> y) {
  return y;
}
inline auto sink_of(const Fp8Rows& out) { return rf::quantize_per_row(out.codes, out.scales); }

template <class T>
struct NormRequest {
  rf::Matrix<const T> x;
  Residual<T> residual;
  /// At most one of the two is set.
  std::optional<Weights<T>> weights;
  std::optional<Weights<float>> float_weights;
  float eps;
  rf::LaunchOptions options;
};

/// `Added` says that the request has a residual. `Out` is a matrix or `Fp8Rows`.
template <Norm Kind, bool Added, class T, class Out>
rf::Status launch_norm(const NormRequest<T>& request, const Out& out);

}  // namespace extension

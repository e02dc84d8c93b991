// The kernels behind the norm ops. They stand apart from PyTorch's headers, in a file for each op
// and element type, so that they compile in parallel.
#pragma once

#include <optional>
#include <rowfuse/ops/norms.cuh>
#include <variant>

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
  std::variant<rf::Matrix<T>, Fp8Rows> out;
  rf::LaunchOptions options;
};

template <Norm Kind, bool Added, class T, class Affine, class Out>
rf::Status launch_with(const NormRequest<T>& r, const Affine& affine, const Out& out) {
  if constexpr (Kind == Norm::rms && Added) {
    return rf::add_rms_norm(r.x, r.residual.input, r.residual.sum, affine, r.eps, out, r.options);
  } else if constexpr (Kind == Norm::rms) {
    return rf::rms_norm(r.x, affine, r.eps, out, r.options);
  } else if constexpr (Added) {
    return rf::add_layer_norm(r.x, r.residual.input, r.residual.sum, affine, r.eps, out, r.options);
  } else {
    return rf::layer_norm(r.x, affine, r.eps, out, r.options);
  }
}

/// `Added` says that the request has a residual.
template <Norm Kind, bool Added, class T>
rf::Status launch_norm(const NormRequest<T>& request) {
  const auto with_affine = [&](const auto& affine) {
    return std::visit(
        [&](const auto& out) { return launch_with<Kind, Added>(request, affine, sink_of(out)); },
        request.out);
  };
  const auto with_weights = [&](const auto& weights) {
    return weights.bias ? with_affine(rf::affine(weights.weight, *weights.bias))
                        : with_affine(weights.weight);
  };
  if (request.weights) return with_weights(*request.weights);
  if (request.float_weights) return with_weights(*request.float_weights);
  return with_affine(rf::none);
}

extern template rf::Status launch_norm<Norm::rms, false>(const NormRequest<float>&);
extern template rf::Status launch_norm<Norm::rms, false>(const NormRequest<__half>&);
extern template rf::Status launch_norm<Norm::rms, false>(const NormRequest<__nv_bfloat16>&);
extern template rf::Status launch_norm<Norm::rms, true>(const NormRequest<float>&);
extern template rf::Status launch_norm<Norm::rms, true>(const NormRequest<__half>&);
extern template rf::Status launch_norm<Norm::rms, true>(const NormRequest<__nv_bfloat16>&);
extern template rf::Status launch_norm<Norm::layer, false>(const NormRequest<float>&);
extern template rf::Status launch_norm<Norm::layer, false>(const NormRequest<__half>&);
extern template rf::Status launch_norm<Norm::layer, false>(const NormRequest<__nv_bfloat16>&);
extern template rf::Status launch_norm<Norm::layer, true>(const NormRequest<float>&);
extern template rf::Status launch_norm<Norm::layer, true>(const NormRequest<__half>&);
extern template rf::Status launch_norm<Norm::layer, true>(const NormRequest<__nv_bfloat16>&);

}  // namespace extension

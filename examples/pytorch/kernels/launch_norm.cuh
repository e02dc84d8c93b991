// The definition of `launch_norm`, for the files that instantiate it.
#pragma once

#include "../norm_kernels.cuh"

namespace extension {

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

template <Norm Kind, bool Added, class T, class Out>
rf::Status launch_norm(const NormRequest<T>& request, const Out& out) {
  const auto with_affine = [&](const auto& affine) {
    return launch_with<Kind, Added>(request, affine, sink_of(out));
  };
  const auto with_weights = [&](const auto& weights) {
    return weights.bias ? with_affine(rf::affine(weights.weight, *weights.bias))
                        : with_affine(weights.weight);
  };
  if (request.weights) return with_weights(*request.weights);
  if (request.float_weights) return with_weights(*request.float_weights);
  return with_affine(rf::none);
}

}  // namespace extension

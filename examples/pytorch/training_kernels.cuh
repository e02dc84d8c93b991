// The kernels behind the training ops, apart from PyTorch's headers as the others are.
#pragma once

#include <optional>
#include <rowfuse/ops/convert.cuh>
#include <rowfuse/ops/norms_backward.cuh>
#include <rowfuse/stages/amax.cuh>
#include <rowfuse/stages/transposed.cuh>

#include "norm_kernels.cuh"

namespace extension {

/// The statistics are taken again, so that the forward ops need save nothing.
template <class T, class W>
struct BackwardRequest {
  rf::Matrix<const T> dy;
  rf::Matrix<const T> x;
  std::optional<rf::Matrix<const T>> dsum;
  rf::PerColumn<const W> weight;
  float eps;
  rf::Matrix<T> dx;
  rf::PerColumn<W> dweight;
  /// Of LayerNorm alone.
  rf::PerColumn<W> dbias;
  rf::LaunchOptions options;
};

template <class T, class W>
struct Backward {
  static rf::Status rms(const BackwardRequest<T, W>& r);
  static rf::Status layer(const BackwardRequest<T, W>& r);
};

template <class T, class Code>
struct DelayedRequest {
  rf::Matrix<const T> x;
  rf::ScalingState state;
  rf::Index tensor;
  rf::Matrix<Code> codes;
  rf::Matrix<Code> transposed;
  rf::LaunchOptions options;

  [[nodiscard]] auto sink() const {
    return rf::with_transposed(rf::quantize_delayed(codes, state, tensor), transposed);
  }
};

template <class T>
struct Training {
  static rf::Status l2_backward(const BackwardRequest<T, float>& r, rf::L2Eps use);
  static rf::Status quantize(const DelayedRequest<T, __nv_fp8_e4m3>& r);
  static rf::Status quantize(const DelayedRequest<T, __nv_fp8_e5m2>& r);
  static rf::Status normalize(const DelayedRequest<T, __nv_fp8_e4m3>& r,
                              rf::PerColumn<const T> weight, float eps);
};

template <class T, class W>
rf::Status Backward<T, W>::rms(const BackwardRequest<T, W>& r) {
  const auto with = [&](const auto& dsum) {
    return rf::add_rms_norm_backward(r.dy, dsum, r.x, r.weight, r.eps,
                                     rf::gradients(r.dx, r.dweight), r.options);
  };
  return r.dsum ? with(*r.dsum) : with(rf::none);
}

template <class T, class W>
rf::Status Backward<T, W>::layer(const BackwardRequest<T, W>& r) {
  const auto with = [&](const auto& dsum) {
    return rf::add_layer_norm_backward(r.dy, dsum, r.x, r.weight, r.eps,
                                       rf::gradients(r.dx, r.dweight, r.dbias), r.options);
  };
  return r.dsum ? with(*r.dsum) : with(rf::none);
}

template <class T>
rf::Status Training<T>::l2_backward(const BackwardRequest<T, float>& r, rf::L2Eps use) {
  return rf::l2_norm_backward(r.dy, r.x, r.weight, r.eps, rf::gradients(r.dx, r.dweight), use,
                              r.options);
}

template <class T>
rf::Status Training<T>::quantize(const DelayedRequest<T, __nv_fp8_e4m3>& r) {
  return rf::convert(r.x, r.sink(), r.options);
}

template <class T>
rf::Status Training<T>::quantize(const DelayedRequest<T, __nv_fp8_e5m2>& r) {
  return rf::convert(r.x, r.sink(), r.options);
}

template <class T>
rf::Status Training<T>::normalize(const DelayedRequest<T, __nv_fp8_e4m3>& r,
                                  rf::PerColumn<const T> weight, float eps) {
  return rf::rms_norm(r.x, weight, eps, r.sink(), r.options);
}

extern template struct Backward<float, float>;
extern template struct Backward<__half, __half>;
extern template struct Backward<__half, float>;
extern template struct Backward<__nv_bfloat16, __nv_bfloat16>;
extern template struct Backward<__nv_bfloat16, float>;
extern template struct Training<float>;
extern template struct Training<__half>;
extern template struct Training<__nv_bfloat16>;

}  // namespace extension

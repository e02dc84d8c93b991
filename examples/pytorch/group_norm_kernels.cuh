// The kernels behind GroupNorm, apart from PyTorch's headers as the other norms' are.
#pragma once

#include <optional>
#include <rowfuse/ops/group_norm.cuh>

namespace extension {

namespace rf = rowfuse;

/// One kernel serves both choices.
struct OptionalSilu {
  bool used;
  __host__ __device__ float operator()(float value) const {
    return used ? rf::Silu{}(value) : value;
  }
};

template <class T>
struct GroupNormRequest {
  /// Its own layout is not read.
  rf::Images<const T, false> x;
  bool channels_last;
  rf::Index groups;
  rf::PerColumn<const T> weight;
  rf::PerColumn<const T> bias;
  float eps;
  OptionalSilu activation;
  /// Elements of `T` or, with a scale, E4M3.
  void* out;
  std::optional<rf::PerTensor<const float>> scale;
  rf::LaunchOptions options;

  template <bool Last, class U>
  [[nodiscard]] rf::Images<U, Last> over(U* data) const {
    return {data, x.samples, x.channels, x.pixels};
  }
};

template <class T>
struct ImageNorms {
  static rf::Status group(const GroupNormRequest<T>& request);
};

template <bool Last, class T>
rf::Status launch_group_norm(const GroupNormRequest<T>& r) {
  const auto to = [&](const auto& out) {
    return rf::group_norm(r.template over<Last>(r.x.data), r.groups, rf::affine(r.weight, r.bias),
                          r.eps, r.activation, out, r.options);
  };
  if (!r.scale) return to(r.template over<Last>(static_cast<T*>(r.out)));
  const auto codes = r.template over<Last>(static_cast<__nv_fp8_e4m3*>(r.out));
  return to(rf::quantize_static(codes.matrix(), *r.scale));
}

template <class T>
rf::Status ImageNorms<T>::group(const GroupNormRequest<T>& request) {
  return request.channels_last ? launch_group_norm<true>(request)
                               : launch_group_norm<false>(request);
}

extern template struct ImageNorms<float>;
extern template struct ImageNorms<__half>;
extern template struct ImageNorms<__nv_bfloat16>;

}  // namespace extension

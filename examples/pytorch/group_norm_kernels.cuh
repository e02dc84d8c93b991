// The kernels behind GroupNorm, apart from PyTorch's headers as the other norms' are.
#pragma once

#include <optional>
#include <rowfuse/ops/group_norm_backward.cuh>
#include <type_traits>

namespace extension {

namespace rf = rowfuse;

/// One kernel serves both choices.
struct OptionalSilu {
  bool used;
  __host__ __device__ float operator()(float value) const {
    return used ? rf::Silu{}(value) : value;
  }
  [[nodiscard]] __host__ __device__ float derivative(float value) const {
    return used ? rf::Silu{}.derivative(value) : 1.0F;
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
  OptionalSilu activation;
  /// y or dx: elements of `T` or, with a scale, E4M3.
  void* out;
  rf::LaunchOptions options;

  template <bool Last, class U>
  [[nodiscard]] rf::Images<U, Last> over(U* data) const {
    return {data, x.samples, x.channels, x.pixels};
  }
};

template <class Float>
using Statistics = rf::Saved<rf::PerRow<Float>, Float>;

template <class T>
struct ImageNorms {
  static rf::Status group(const GroupNormRequest<T>& r, float eps,
                          const std::optional<rf::PerTensor<const float>>& scale,
                          const Statistics<float>& saved);
};

template <class T>
struct ImageGradients {
  static rf::Status group(const GroupNormRequest<T>& r, const T* dy,
                          const Statistics<const float>& saved, rf::PerColumn<float> dweight,
                          rf::PerColumn<float> dbias);
};

template <class T>
rf::Status ImageNorms<T>::group(const GroupNormRequest<T>& r, float eps,
                                const std::optional<rf::PerTensor<const float>>& scale,
                                const Statistics<float>& saved) {
  const auto in_layout = [&](auto last) {
    constexpr bool is_last = decltype(last)::value;
    const auto to = [&](const auto& out) {
      return rf::group_norm(r.template over<is_last>(r.x.data), r.groups,
                            rf::affine(r.weight, r.bias), eps, r.activation, out, saved, r.options);
    };
    if (!scale) return to(r.template over<is_last>(static_cast<T*>(r.out)));
    const auto codes = r.template over<is_last>(static_cast<__nv_fp8_e4m3*>(r.out));
    return to(rf::quantize_static(codes.matrix(), *scale));
  };
  return r.channels_last ? in_layout(std::true_type{}) : in_layout(std::false_type{});
}

template <class T>
rf::Status ImageGradients<T>::group(const GroupNormRequest<T>& r, const T* dy,
                                    const Statistics<const float>& saved,
                                    rf::PerColumn<float> dweight, rf::PerColumn<float> dbias) {
  const auto in_layout = [&](auto last) {
    constexpr bool is_last = decltype(last)::value;
    return rf::group_norm_backward(
        r.template over<is_last>(dy), r.template over<is_last>(r.x.data), r.groups,
        rf::affine(r.weight, r.bias), r.activation, saved,
        rf::gradients(r.template over<is_last>(static_cast<T*>(r.out)), dweight, dbias), r.options);
  };
  return r.channels_last ? in_layout(std::true_type{}) : in_layout(std::false_type{});
}

extern template struct ImageGradients<float>;
extern template struct ImageGradients<__half>;
extern template struct ImageGradients<__nv_bfloat16>;
extern template struct ImageNorms<float>;
extern template struct ImageNorms<__half>;
extern template struct ImageNorms<__nv_bfloat16>;

}  // namespace extension

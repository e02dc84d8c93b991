// The kernels behind the ops that take a recipe, apart from PyTorch's headers as the norms' are.
#pragma once

#include <optional>
#include <rowfuse/ops/convert.cuh>
#include <rowfuse/ops/glu.cuh>
#include <rowfuse/ops/norms.cuh>
#include <type_traits>
#include <variant>

#include "norm_kernels.cuh"
#include "recipes.cuh"

namespace extension {

template <class T>
struct Conversions {
  static rf::Status quantize(rf::Matrix<const T> x, const Recipe& to,
                             const rf::LaunchOptions& options);
  static rf::Status dequantize(const Recipe& from, rf::Matrix<T> y,
                               const rf::LaunchOptions& options);
};

template <class T>
struct Fusions {
  static rf::Status swiglu(rf::Matrix<const T> x, const Recipe& to,
                           const rf::LaunchOptions& options);
  static rf::Status rms_norm(rf::Matrix<const T> x, const std::optional<Residual<T>>& residual,
                             rf::PerColumn<const T> weight, float eps, const Recipe& to,
                             const rf::LaunchOptions& options);
};

template <class T>
rf::Status Conversions<T>::quantize(rf::Matrix<const T> x, const Recipe& to,
                                    const rf::LaunchOptions& options) {
  return std::visit([&](const auto& recipe) { return rf::convert(x, recipe.sink(), options); }, to);
}

template <class T>
rf::Status Conversions<T>::dequantize(const Recipe& from, rf::Matrix<T> y,
                                      const rf::LaunchOptions& options) {
  return std::visit([&](const auto& recipe) { return rf::convert(recipe.source(), y, options); },
                    from);
}

template <class Launch>
rf::Status with_fused_sink(const Recipe& to, Launch launch) {
  return std::visit(
      [&](const auto& recipe) {
        if constexpr (std::decay_t<decltype(recipe)>::fuses) {
          return launch(recipe.sink());
        } else {
          return rf::Status::failure(rf::StatusCode::invalid_argument, "recipe",
                                     "fused ops take fp8_group128, mxfp8 or nvfp4");
        }
      },
      to);
}

template <class T>
rf::Status Fusions<T>::swiglu(rf::Matrix<const T> x, const Recipe& to,
                              const rf::LaunchOptions& options) {
  return with_fused_sink(to, [&](const auto& out) { return rf::glu(x, rf::Silu{}, out, options); });
}

template <class T>
rf::Status Fusions<T>::rms_norm(rf::Matrix<const T> x, const std::optional<Residual<T>>& residual,
                                rf::PerColumn<const T> weight, float eps, const Recipe& to,
                                const rf::LaunchOptions& options) {
  return with_fused_sink(to, [&](const auto& out) {
    return residual ? rf::add_rms_norm(x, residual->input, residual->sum, weight, eps, out, options)
                    : rf::rms_norm(x, weight, eps, out, options);
  });
}

extern template struct Conversions<float>;
extern template struct Conversions<__half>;
extern template struct Conversions<__nv_bfloat16>;
extern template struct Fusions<float>;
extern template struct Fusions<__half>;
extern template struct Fusions<__nv_bfloat16>;

}  // namespace extension

// RMSNorm, LayerNorm and L2 norm in one call.
//
// `x` is a matrix or a source. `weight` is a per_column view, affine(weight, bias), or none. `out`
// is a matrix or a quantizer. The functions in `recipe` return the pipeline that the call of the
// same name launches.
#pragma once

#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../core/pipeline.cuh"
#include "../core/status.cuh"
#include "../device/launch.cuh"
#include "../stages/load_store.cuh"
#include "../stages/normalize.cuh"
#include "../stages/quantize.cuh"
#include "../stages/transform.cuh"
#include "arguments.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// `head`, which ends with the norm, then weight, bias, `tail` unless it is None, and the output.
template <class Weight, class Bias, class Out, class Tail, class... Head>
auto finish_norm([[maybe_unused]] const char* const* names,
                 [[maybe_unused]] const Affine<Weight, Bias>& affine,
                 [[maybe_unused]] const Tail& tail, [[maybe_unused]] const Out& out,
                 [[maybe_unused]] const Head&... head) {
  if constexpr (!check_affine<Weight, Bias>()) {
    return Pipeline<InvalidStage>{};
  } else if constexpr (::cuda::std::is_same_v<Tail, None>) {
    return detail::named(rowfuse::pipeline(head..., rowfuse::mul(affine.weight),
                                           rowfuse::add(affine.bias), detail::as_sink(out)),
                         names);
  } else {
    return detail::named(rowfuse::pipeline(head..., rowfuse::mul(affine.weight),
                                           rowfuse::add(affine.bias), tail, detail::as_sink(out)),
                         names);
  }
}

template <class X, class Norm, class Weight, class Out>
auto norm_recipe(const X& x, const Norm& norm, const Weight& weight, const Out& out) {
  static constexpr const char* names[] = {"x", "", "weight", "bias", "out"};
  return detail::finish_norm(names, detail::as_affine(weight), None{}, out, detail::as_source(x),
                             norm);
}

/// `head`, then the residual, its sum and the norm.
template <class Residual, class SumOut, class Norm, class Weight, class Out, class... Head>
auto add_and_norm(const char* const* names, const Residual& residual,
                  [[maybe_unused]] const SumOut& sum_out, const Norm& norm, const Weight& weight,
                  const Out& out, const Head&... head) {
  const auto with_sum = [&](const auto& store_sum, const auto& round_sum) {
    return detail::finish_norm(names, detail::as_affine(weight), None{}, out, head...,
                               rowfuse::add(residual), store_sum, round_sum, norm);
  };
  static_assert(is_matrix<Residual>, "rowfuse: the residual must be an rf::matrix");
  if constexpr (!is_matrix<Residual>) {
    return Pipeline<InvalidStage>{};
  } else if constexpr (::cuda::std::is_same_v<SumOut, None>) {
    return with_sum(Skip{}, Skip{});
  } else if constexpr (check_output_matrix<SumOut>()) {
    return with_sum(rowfuse::store(sum_out), rowfuse::round_to<typename SumOut::value_type>());
  } else {
    return Pipeline<InvalidStage>{};
  }
}

template <class X, class Residual, class SumOut, class Norm, class Weight, class Out>
auto add_norm_recipe(const X& x, const Residual& residual, const SumOut& sum_out, const Norm& norm,
                     const Weight& weight, const Out& out) {
  static constexpr const char* names[] = {"x", "residual", "sum_out", "sum_out",
                                          "",  "weight",   "bias",    "out"};
  return detail::add_and_norm(names, residual, sum_out, norm, weight, out, detail::as_source(x));
}

}  // namespace detail

namespace recipe {

template <class X, class Weight, class Out, class Statistics = None>
auto rms_norm(const X& x, const Weight& weight, float eps, const Out& out,
              const Statistics& saved = {}) {
  return detail::norm_recipe(x, rms_normalize(eps, saved), weight, out);
}

template <class X, class Weight, class Out, class Statistics = None>
auto layer_norm(const X& x, const Weight& weight, float eps, const Out& out,
                const Statistics& saved = {}) {
  return detail::norm_recipe(x, layer_normalize(eps, saved), weight, out);
}

template <class X, class Residual, class SumOut, class Weight, class Out, class Statistics = None>
auto add_rms_norm(const X& x, const Residual& residual, const SumOut& sum_out, const Weight& weight,
                  float eps, const Out& out, const Statistics& saved = {}) {
  return detail::add_norm_recipe(x, residual, sum_out, rms_normalize(eps, saved), weight, out);
}

template <class X, class Residual, class SumOut, class Weight, class Out, class Statistics = None>
auto add_layer_norm(const X& x, const Residual& residual, const SumOut& sum_out,
                    const Weight& weight, float eps, const Out& out, const Statistics& saved = {}) {
  return detail::add_norm_recipe(x, residual, sum_out, layer_normalize(eps, saved), weight, out);
}

template <class X, class Gamma, class Out>
auto l2_norm(const X& x, const Gamma& gamma, float eps, const Out& out, L2Eps use = L2Eps::added) {
  static constexpr const char* names[] = {"x", "", "gamma", "out"};
  return detail::named(rowfuse::pipeline(detail::as_source(x), l2_normalize(eps, use),
                                         rowfuse::mul(gamma), detail::as_sink(out)),
                       names);
}

}  // namespace recipe

/// out = x / sqrt(mean(x^2) + eps) * weight + bias.
template <class X, class Weight, class Out>
static Status rms_norm(const X& x, const Weight& weight, float eps, const Out& out,
                       const LaunchOptions& options = {}) {
  return rowfuse::launch(recipe::rms_norm(x, weight, eps, out), options);
}

/// out = (x - mean) / sqrt(variance + eps) * weight + bias.
template <class X, class Weight, class Out>
static Status layer_norm(const X& x, const Weight& weight, float eps, const Out& out,
                         const LaunchOptions& options = {}) {
  return rowfuse::launch(recipe::layer_norm(x, weight, eps, out), options);
}

/// sum_out = x + residual, then `rms_norm` of that sum as it is stored. With `none` for `sum_out`,
/// the sum stays a float.
template <class X, class Residual, class SumOut, class Weight, class Out>
static Status add_rms_norm(const X& x, const Residual& residual, const SumOut& sum_out,
                           const Weight& weight, float eps, const Out& out,
                           const LaunchOptions& options = {}) {
  return rowfuse::launch(recipe::add_rms_norm(x, residual, sum_out, weight, eps, out), options);
}

/// As `add_rms_norm`, with LayerNorm.
template <class X, class Residual, class SumOut, class Weight, class Out>
static Status add_layer_norm(const X& x, const Residual& residual, const SumOut& sum_out,
                             const Weight& weight, float eps, const Out& out,
                             const LaunchOptions& options = {}) {
  return rowfuse::launch(recipe::add_layer_norm(x, residual, sum_out, weight, eps, out), options);
}

// The same four, which also write statistics for the backward pass.

template <class X, class Weight, class Out, class... Views>
static Status rms_norm(const X& x, const Weight& weight, float eps, const Out& out,
                       const Saved<Views...>& saved, const LaunchOptions& options = {}) {
  return rowfuse::launch(recipe::rms_norm(x, weight, eps, out, saved), options);
}

template <class X, class Weight, class Out, class... Views>
static Status layer_norm(const X& x, const Weight& weight, float eps, const Out& out,
                         const Saved<Views...>& saved, const LaunchOptions& options = {}) {
  return rowfuse::launch(recipe::layer_norm(x, weight, eps, out, saved), options);
}

template <class X, class Residual, class SumOut, class Weight, class Out, class... Views>
static Status add_rms_norm(const X& x, const Residual& residual, const SumOut& sum_out,
                           const Weight& weight, float eps, const Out& out,
                           const Saved<Views...>& saved, const LaunchOptions& options = {}) {
  return rowfuse::launch(recipe::add_rms_norm(x, residual, sum_out, weight, eps, out, saved),
                         options);
}

template <class X, class Residual, class SumOut, class Weight, class Out, class... Views>
static Status add_layer_norm(const X& x, const Residual& residual, const SumOut& sum_out,
                             const Weight& weight, float eps, const Out& out,
                             const Saved<Views...>& saved, const LaunchOptions& options = {}) {
  return rowfuse::launch(recipe::add_layer_norm(x, residual, sum_out, weight, eps, out, saved),
                         options);
}

/// out = gamma * x / (sqrt(sum(x^2)) + eps). `gamma` is a number, a view or `none`.
template <class X, class Gamma, class Out>
static Status l2_norm(const X& x, const Gamma& gamma, float eps, const Out& out,
                      const LaunchOptions& options = {}) {
  return rowfuse::launch(recipe::l2_norm(x, gamma, eps, out), options);
}

template <class X, class Gamma, class Out>
static Status l2_norm(const X& x, const Gamma& gamma, float eps, const Out& out, L2Eps use,
                      const LaunchOptions& options = {}) {
  return rowfuse::launch(recipe::l2_norm(x, gamma, eps, out, use), options);
}

ROWFUSE_NAMESPACE_END

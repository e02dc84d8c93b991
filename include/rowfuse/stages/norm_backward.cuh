// The backward pass of a row norm and its weight and bias, as one stage. It turns x into dx.
#pragma once

#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../core/gradients.cuh"
#include "../core/stage.cuh"
#include "../numeric/cast.cuh"
#include "../numeric/divisor.cuh"
#include "../numeric/norm_gradient.cuh"
#include "normalize.cuh"
#include "transform.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class Map>
struct AdjustedMap {
  Line adjustment;
  Map map;

  ROWFUSE_HOST_DEVICE float operator()(float x) const { return map(adjustment(x)); }
};

/// A row's norm at the point of the forward pass.
template <class Normal>
struct Linearized {
  Normal normal;
  NormSlope slope;
};

/// Takes the statistics again, as the forward pass did.
template <class Rule>
struct Recomputed {
  static constexpr bool centres = Rule::centres;
  static constexpr bool recomputes = true;

  Rule rule;

  [[nodiscard]] ROWFUSE_HOST_DEVICE Problem problem() const { return problem_of_eps(rule.eps); }

  template <class Row, class Unused>
  ROWFUSE_HOST_DEVICE auto linearize(Row& row, Unused /*mean*/, Unused /*inverse*/) const {
    Unadjusted<Row> plain{row};
    const auto fit = rule(plain);
    return Linearized<AdjustedMap<decltype(fit.map)>>{{fit.adjustment, fit.map},
                                                      rule.slope_of(fit, row)};
  }
};

template <bool Centres>
struct Restored : SavedFor<Centres, const float> {
  static constexpr bool centres = Centres;
  static constexpr bool recomputes = false;

  [[nodiscard]] ROWFUSE_HOST_DEVICE Problem problem() const { return {}; }

  template <class Row>
  ROWFUSE_HOST_DEVICE Linearized<Factor> linearize(Row& row, None /*mean*/, float inverse) const {
    return {{inverse}, {inverse, 1.0F, row.inverse_cols()}};
  }
  template <class Row>
  ROWFUSE_HOST_DEVICE Linearized<SavedNormal> linearize(Row& row, float row_mean,
                                                        float inverse) const {
    return {SavedNormal::of(row_mean, inverse), {inverse, 1.0F, row.inverse_cols()}};
  }
};

/// `Weighting` is the forward pass's `mul` stage. Each gradient is a ColumnSum or None.
template <class Statistics, class Dy, class Weighting, class WeightGradient, class BiasGradient>
struct NormBackward : Stage {
  static constexpr const char* name = "norm_backward";
  static constexpr bool reduces = true;
  static constexpr bool sums_weight = !::cuda::std::is_same_v<WeightGradient, None>;
  static constexpr bool sums_bias = !::cuda::std::is_same_v<BiasGradient, None>;
  static constexpr bool is_weighted = !::cuda::std::is_same_v<Weighting, Skip>;
  static constexpr int column_sums = int{sums_weight} + int{sums_bias};

  Statistics statistics;
  Matrix<const Dy> dy;
  Weighting weighting;
  WeightGradient weight_gradient;
  BiasGradient bias_gradient;

  ROWFUSE_HOST_DEVICE static constexpr const char* buffer_name(int index) {
    constexpr const char* names[] = {
        "dy", "mean", "inverse deviation", "weight", "weight gradient", "bias gradient"};
    return names[index < 3 || is_weighted ? index : index + 1];
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto operands() const {
    return with_items(weighting.operands(), [&](const auto&... weight) {
      if constexpr (Statistics::recomputes) {
        return tuple_of(dy, None{}, None{}, weight...);
      } else {
        return tuple_of(dy, statistics.mean, statistics.inverse_deviation, weight...);
      }
    });
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto outputs() const {
    return tuple_of(weight_gradient, bias_gradient);
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE Problem problem() const { return statistics.problem(); }

  template <class Normal>
  struct State {
    Normal normal;
    float shift;
    float slope;
    float gain;
    float lift;
  };

  template <class Row>
  ROWFUSE_HOST_DEVICE auto reduce(Row& row) const {
    const auto at = statistics.linearize(row, row.template operand<1>(), row.template operand<2>());
    const auto items = [&](const auto&... packs) { return items_of(at.normal, packs...); };
    State<decltype(at.normal)> state{at.normal, 0.0F, 0.0F, at.slope.gain, at.slope.lift};
    // Products that underflow sum to -0, unless a kernel adds its padding to them.
    const auto slope_of = [&](float dot) { return exact::fma(dot, at.slope.projection, 0.0F); };
    if constexpr (Statistics::centres) {
      const Projection::State sums = row.all_reduce_packs(Projection{}, items);
      state.shift = corrected_quotient(sums.sum, row.cols_as_float(), row.inverse_cols());
      state.slope = slope_of(sums.dot);
    } else {
      state.slope = slope_of(row.all_reduce_packs(DotProduct{}, items));
    }
    return state;
  }

  template <class Normal, class Mean, class Inverse, class... Weight>
  [[nodiscard]] ROWFUSE_HOST_DEVICE float8 map(const State<Normal>& state, const float8& x,
                                               const Pack<Dy, pack_size>& upstream,
                                               const Mean& /*mean*/, const Inverse& /*inverse*/,
                                               const Weight&... weight) const {
    const float8 given = cast_pack<float>(upstream);
    const float8 factors = factors_of(weight...);
    float8 dx;
    ROWFUSE_UNROLL
    for (int i = 0; i < pack_size; ++i) {
      dx[i] =
          exact::mul(projected(given[i], factors[i], state.normal(x[i]), state.shift, state.slope),
                     state.gain);
      if (Statistics::recomputes) dx[i] = exact::mul(dx[i], state.lift);
    }
    return dx;
  }

  template <class Normal, class... Others>
  ROWFUSE_HOST_DEVICE void add_to_columns(Pack<float8, column_sums>& sums,
                                          const State<Normal>& state, const float8& x,
                                          const Pack<Dy, pack_size>& upstream,
                                          const Others&... /*others*/) const {
    const float8 given = cast_pack<float>(upstream);
    ROWFUSE_UNROLL
    for (int i = 0; i < pack_size; ++i) {
      if (sums_weight) sums[0][i] = exact::fma(given[i], state.normal(x[i]), sums[0][i]);
      if (sums_bias) sums[column_sums - 1][i] = exact::add(sums[column_sums - 1][i], given[i]);
    }
  }

 private:
  ROWFUSE_HOST_DEVICE static float8 factors_of() { return broadcast<pack_size>(1.0F); }
  template <class Weight>
  ROWFUSE_HOST_DEVICE float8 factors_of(const Weight& weight) const {
    return map_elements([](float each) { return decltype(Weighting::functor)::factor(each); },
                        cast_pack<float>(weight));
  }

  template <class Normal, class Mean, class Inverse, class... Weight>
  ROWFUSE_HOST_DEVICE auto items_of(const Normal& normal, const float8& x,
                                    const Pack<Dy, pack_size>& upstream, const Mean& /*mean*/,
                                    const Inverse& /*inverse*/, const Weight&... weight) const {
    const float8 gradient = weighting.map(NoState{}, cast_pack<float>(upstream), weight...);
    Pack<Projection::Item, pack_size> items;
    ROWFUSE_UNROLL
    for (int i = 0; i < pack_size; ++i) items[i] = {gradient[i], normal(x[i])};
    return items;
  }
};

/// Whether all rows share a weight, so that its gradient is a sum over them.
template <class Weight>
inline constexpr bool is_shared_weight = !varies_by_column<Weight>;
template <class T>
inline constexpr bool is_shared_weight<PerColumn<T>> = true;
template <class T>
inline constexpr bool is_shared_weight<PerRow<T>> = false;
template <class Operand>
inline constexpr bool is_shared_weight<OnePlus<Operand>> = is_shared_weight<Operand>;

template <class Rule, class Statistics>
ROWFUSE_HOST_DEVICE auto statistics_for([[maybe_unused]] const Statistics& given) {
  if constexpr (::cuda::std::is_same_v<Statistics, Rule>) {
    return Recomputed<Rule>{given};
  } else if constexpr (::cuda::std::is_arithmetic_v<Statistics>) {
    return Recomputed<Rule>{{static_cast<float>(given)}};
  } else if constexpr (check_saved<Statistics, Rule::centres, /*Written=*/false>()) {
    return Restored<Rule::centres>{{given.mean, given.inverse_deviation}};
  } else {
    return InvalidStage{};
  }
}

/// `given` is the forward pass's eps or rule, or what it saved.
template <class Rule, class Dy, class Weight, class Given, class WeightGradient, class BiasGradient>
ROWFUSE_HOST_DEVICE auto norm_backward([[maybe_unused]] const Dy& dy, const Weight& weight,
                                       const Given& given,
                                       [[maybe_unused]] const WeightGradient& weight_gradient,
                                       [[maybe_unused]] const BiasGradient& bias_gradient) {
  [[maybe_unused]] auto statistics = statistics_for<Rule>(given);
  [[maybe_unused]] auto weighting = rowfuse::mul(weight);
  constexpr bool summable =
      is_shared_weight<Weight> || ::cuda::std::is_same_v<WeightGradient, None>;
  static_assert(summable, "rowfuse: only a weight that all rows share has a gradient");
  if constexpr (!summable || any_invalid<decltype(statistics), decltype(weighting)>) {
    return InvalidStage{};
  } else if constexpr (check_input_matrix<Dy>()) {
    return NormBackward<decltype(statistics), typename Dy::value_type, decltype(weighting),
                        SumOrNone<WeightGradient>, SumOrNone<BiasGradient>>{
        {}, statistics, dy, weighting, weight_gradient, bias_gradient};
  } else {
    return InvalidStage{};
  }
}

}  // namespace detail

/// Turns x into the gradient of `rms_normalize` and `mul(weight)`. `statistics` is the forward
/// pass's eps, or what it saved. The two gradients are as in `rf::gradients`.
template <class Dy, class Weight, class Statistics, class WeightGradient = None,
          class BiasGradient = None>
ROWFUSE_HOST_DEVICE auto rms_gradient(const Dy& dy, const Weight& weight,
                                      const Statistics& statistics,
                                      const WeightGradient& weight_gradient = {},
                                      const BiasGradient& bias_gradient = {}) {
  return detail::norm_backward<detail::RmsRule>(dy, weight, statistics, weight_gradient,
                                                bias_gradient);
}

/// The same for `layer_normalize`.
template <class Dy, class Weight, class Statistics, class WeightGradient = None,
          class BiasGradient = None>
ROWFUSE_HOST_DEVICE auto layer_gradient(const Dy& dy, const Weight& weight,
                                        const Statistics& statistics,
                                        const WeightGradient& weight_gradient = {},
                                        const BiasGradient& bias_gradient = {}) {
  return detail::norm_backward<detail::LayerRule>(dy, weight, statistics, weight_gradient,
                                                  bias_gradient);
}

/// The same for `l2_normalize`, which saves nothing.
template <class Dy, class Gamma, class GammaGradient = None, class BiasGradient = None>
ROWFUSE_HOST_DEVICE auto l2_gradient(const Dy& dy, const Gamma& gamma, float eps,
                                     L2Eps use = L2Eps::added,
                                     const GammaGradient& gamma_gradient = {},
                                     const BiasGradient& bias_gradient = {}) {
  return detail::norm_backward<detail::L2Rule>(dy, gamma, detail::L2Rule{eps, use}, gamma_gradient,
                                               bias_gradient);
}

ROWFUSE_NAMESPACE_END

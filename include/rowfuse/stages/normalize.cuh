// RMSNorm, LayerNorm and L2 norm as stages, without weight and bias.
#pragma once

#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../core/gradients.cuh"
#include "../core/stage.cuh"
#include "../numeric/exact.cuh"
#include "../numeric/format.cuh"
#include "norm_rules.cuh"
#include "row_transform.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

ROWFUSE_HOST_DEVICE Problem problem_of_eps(float eps) {
  if (eps >= 0.0F && eps <= Format<float>::max) return {};
  return {"eps", "must be finite and not negative"};
}

/// `Statistics` is a Saved or None.
template <class Rule, class Statistics = None>
struct Normalize : RowTransform<Rule> {
  static constexpr const char* name = Rule::name;
  static constexpr bool saves = is_saved<Statistics>;

  Statistics saved;

  ROWFUSE_HOST_DEVICE static constexpr const char* buffer_name(int index) {
    return index == 0 ? "mean" : "inverse deviation";
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto outputs() const {
    if constexpr (saves) {
      return tuple_of(saved.mean, saved.inverse_deviation);
    } else {
      return Tuple<>{};
    }
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE Problem problem() const {
    return problem_of_eps(this->rule.eps);
  }

  template <class Row>
  ROWFUSE_HOST_DEVICE auto reduce(Row& row) const {
    const auto fit = this->rule(row);
    if constexpr (saves) {
      const NormSlope slope = this->rule.slope_of(fit, row);
      save(row,
           exact::divide(exact::add(fit.mean, exact::negate(fit.adjustment.intercept)),
                         fit.adjustment.slope),
           exact::saturate(exact::mul(slope.gain, slope.lift), Format<float>::max));
    }
    return fit.map;
  }

  template <class Row>
  ROWFUSE_HOST_DEVICE void save(const Row& row, [[maybe_unused]] float mean,
                                float inverse_deviation) const {
    if constexpr (Rule::centres) row.store(saved.mean, mean);
    row.store(saved.inverse_deviation, inverse_deviation);
  }
};

template <class Rule, class Statistics>
ROWFUSE_HOST_DEVICE auto normalize_by([[maybe_unused]] const Rule& rule,
                                      [[maybe_unused]] const Statistics& saved) {
  if constexpr (::cuda::std::is_same_v<Statistics, None>) {
    return Normalize<Rule>{{{}, rule}, {}};
  } else if constexpr (check_saved<Statistics, Rule::centres, /*Written=*/true>()) {
    return Normalize<Rule, Statistics>{{{}, rule}, saved};
  } else {
    return InvalidStage{};
  }
}

}  // namespace detail

/// x / sqrt(mean(x^2) + eps). It can write `saved(inverse_deviation)`.
template <class Statistics = None>
ROWFUSE_HOST_DEVICE auto rms_normalize(float eps, const Statistics& saved = {}) {
  return detail::normalize_by(detail::RmsRule{eps}, saved);
}

/// (x - mean) / sqrt(population variance + eps). It can write `saved(mean, inverse_deviation)`.
template <class Statistics = None>
ROWFUSE_HOST_DEVICE auto layer_normalize(float eps, const Statistics& saved = {}) {
  return detail::normalize_by(detail::LayerRule{eps}, saved);
}

/// x / (sqrt(sum(x^2)) + eps).
ROWFUSE_HOST_DEVICE auto l2_normalize(float eps, L2Eps use = L2Eps::added) {
  return detail::normalize_by(detail::L2Rule{eps, use}, None{});
}

ROWFUSE_NAMESPACE_END

// Rows whose columns are spread over GPUs. One pipeline stops at each shard's statistics, the
// caller gathers those of all shards, and another pipeline goes on from their merge.
#pragma once

#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../numeric/moments.cuh"
#include "../numeric/statistics.cuh"
#include "normalize.cuh"
#include "quantizer_stages.cuh"

ROWFUSE_NAMESPACE_BEGIN

/// What one shard knows of one row. It is for sending, not for storing: releases may differ.
struct alignas(16) Partial {
  unsigned char bytes[detail::max_state_size];
};

/// The partials of `rows` rows from each of `count` shards, one shard after another.
struct Shards {
  const Partial* partials;
  Index count;
  Index rows;
};

ROWFUSE_HOST_DEVICE Shards shards(const Partial* partials, Index count, Index rows) {
  return {partials, count, rows};
}

namespace detail {

struct ShardMoments {
  double count;
  double mean;
  double variance;
};

template <class State>
ROWFUSE_HOST_DEVICE Partial partial_of(const State& state) {
  Partial partial{};
  memcpy(&partial, &state, sizeof state);
  return partial;
}

template <class State>
ROWFUSE_HOST_DEVICE State state_in(const Shards& from, Index shard, Index row) {
  const Partial partial = from.partials[shard * from.rows + row];
  State state{};
  memcpy(static_cast<void*>(&state), &partial, sizeof state);
  return state;
}

template <class Statistic, class Row>
ROWFUSE_HOST_DEVICE auto merge_shards(const Statistic& statistic, const Shards& from,
                                      const Row& row) {
  auto state = statistic.identity();
  for (Index shard = 0; shard < from.count; ++shard)
    state = statistic(state, state_in<decltype(state)>(from, shard, row.index()));
  return state;
}

/// `Measure` gives a row's state.
template <class Measure>
struct StopAtPartial : Stage {
  static constexpr const char* name = "partial";
  static constexpr bool reduces = true;
  static constexpr bool keeps_values = true;

  Measure measure;
  PerRow<Partial> partials;

  [[nodiscard]] ROWFUSE_HOST_DEVICE auto outputs() const { return tuple_of(partials); }
  template <class Row>
  ROWFUSE_HOST_DEVICE NoState reduce(Row& row) const {
    row.store(partials, partial_of(measure(row)));
    return {};
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE float8 map(NoState /*state*/, const float8& values) const {
    return values;
  }
};

template <class Statistic>
struct MeasureStatistic {
  Statistic statistic;

  template <class Row>
  ROWFUSE_HOST_DEVICE auto operator()(Row& row) const {
    return row.all_reduce(statistic);
  }
};

/// A norm's own rule without eps, which has the same care for hard rows.
template <bool Centres>
struct MeasureMoments {
  template <class Row>
  ROWFUSE_HOST_DEVICE ShardMoments operator()(Row& row) const {
    if (row.cols() == 0) return {};
    Unadjusted<Row> plain{row};
    const auto fit = ::cuda::std::conditional_t<Centres, LayerRule, RmsRule>{0.0F}(plain);
    const double back = 1 / exact::to_double(fit.adjustment.slope);
    return {static_cast<double>(row.cols()),
            (exact::to_double(fit.mean) - exact::to_double(fit.adjustment.intercept)) * back,
            exact::to_double(fit.variance) * back * back};
  }
};

template <class S>
struct FromShards : S {
  Shards from;

  [[nodiscard]] ROWFUSE_HOST_DEVICE auto other_buffers() const {
    return tuple_of(Sheets<const Partial>{"shards", from.partials, from.count, from.rows, true});
  }
};

template <class Rule, class Statistics>
struct MergedNorm : FromShards<Normalize<Rule, Statistics>> {
  template <class Row>
  ROWFUSE_HOST_DEVICE GroupLine reduce(Row& row) const {
    double count = 0;
    double pivot = 0;
    PivotSums sums{};
    for (Index shard = 0; shard < this->from.count; ++shard) {
      const auto own = state_in<ShardMoments>(this->from, shard, row.index());
      if (count == 0) pivot = own.mean;
      sums = sums + PivotSums{0, own.count * own.variance}.shifted(own.mean - pivot, own.count);
      count += own.count;
    }
    if constexpr (::cuda::std::is_same_v<Rule, L2Rule>) {
      const double norm = ::sqrt(sums.squares);
      const double eps = exact::to_double(this->rule.eps);
      const double total = this->rule.use == L2Eps::added ? norm + eps : norm < eps ? eps : norm;
      return GroupLine({0, 0, total * total});
    } else {
      const WideMoments moments = WideMoments::of(sums, pivot, 1 / count, this->rule.eps);
      if constexpr (is_saved<Statistics>)
        this->save(row, moments.mean(), moments.inverse_deviation());
      return GroupLine(moments);
    }
  }
};

template <class Quantizer>
struct MergedQuantizer : FromShards<Quantizer> {
  template <class Row>
  ROWFUSE_HOST_DEVICE auto reduce(Row& row) const {
    return this->fit_group(row, merge_shards(this->statistic(), this->from, row), Pack<None, 1>{});
  }
};

template <class Statistic, class Rule>
struct MergedTransform : FromShards<RowTransform<Rule>> {
  Statistic statistic;

  template <class Row>
  ROWFUSE_HOST_DEVICE auto reduce(Row& row) const {
    return checked_map(this->rule(merge_shards(statistic, this->from, row)));
  }
};

template <class T>
inline constexpr bool is_norm = false;
template <class Rule, class Statistics>
inline constexpr bool is_norm<Normalize<Rule, Statistics>> = true;

template <class T>
inline constexpr bool is_row_quantizer = false;
template <class Code, class Round, class Rule, class ZeroPoints>
inline constexpr bool is_row_quantizer<QuantizePerRow<Code, Round, Rule, ZeroPoints>> = true;

template <class Measure>
ROWFUSE_HOST_DEVICE StopAtPartial<Measure> stop_at(const Measure& measure,
                                                   const PerRow<Partial>& partials) {
  return {{}, measure, partials};
}

}  // namespace detail

/// Writes this shard's part of what `step` needs, and passes the values on unchanged. `step` is a
/// norm's stage, `quantize_per_row(...)` or a statistic.
template <class Step>
ROWFUSE_HOST_DEVICE auto partial([[maybe_unused]] const Step& step,
                                 [[maybe_unused]] const PerRow<Partial>& partials) {
  using namespace detail;
  if constexpr (is_norm<Step>) {
    return stop_at(MeasureMoments<decltype(step.rule)::centres>{}, partials);
  } else if constexpr (is_row_quantizer<Step>) {
    return stop_at(MeasureStatistic<decltype(step.statistic())>{}, partials);
  } else if constexpr (is_statistic<Step>) {
    return stop_at(MeasureStatistic<Step>{step}, partials);
  } else {
    static_assert(any_invalid<Step>,
                  "rowfuse: rf::partial takes a norm's stage, rf::quantize_per_row or a statistic");
    return InvalidStage{};
  }
}

/// `step`, a norm's stage or `quantize_per_row(...)`, with the statistics of the whole row.
template <class Step>
ROWFUSE_HOST_DEVICE auto merged([[maybe_unused]] const Step& step,
                                [[maybe_unused]] const Shards& from) {
  using namespace detail;
  if constexpr (is_norm<Step>) {
    return MergedNorm<decltype(step.rule), decltype(step.saved)>{{step, from}};
  } else if constexpr (is_row_quantizer<Step>) {
    return MergedQuantizer<Step>{{step, from}};
  } else {
    static_assert(any_invalid<Step>,
                  "rowfuse: rf::merged takes a norm's stage, rf::quantize_per_row, or a statistic "
                  "and a rule");
    return InvalidStage{};
  }
}

/// Maps each row by the functor that `rule(state)` returns for the whole row's state.
template <class Statistic, class Rule>
ROWFUSE_HOST_DEVICE auto merged(const Statistic& statistic, const Rule& rule, const Shards& from) {
  auto checked = detail::checked_statistic(statistic);
  return detail::MergedTransform<decltype(checked), Rule>{{{{}, rule}, from}, checked};
}

ROWFUSE_NAMESPACE_END

// Carries the states of a row's reductions from one kernel to the next, which can then take the
// matrix in any order.
#pragma once

#include <cuda/std/type_traits>

#include "../collective/host_team.cuh"
#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../core/tuple.cuh"
#include "reread_row.cuh"
#include "stage_runner.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// A stage in the first kernel. It keeps its operands, and so the noise of later stages.
template <class S>
struct Recording : S {
  static constexpr bool records_state = S::reduces;
  static constexpr bool is_sink = false;
  static constexpr bool keeps_values = S::keeps_values || S::is_sink;
  static constexpr float largest = S::is_sink ? 0 : S::largest;
  static constexpr int group_cols = 0;
  static constexpr bool measures = false;
  static constexpr bool transposes = false;

  PerRow<StateRecord> records;

  template <class State, class... Packs>
  [[nodiscard]] ROWFUSE_HOST_DEVICE float8 map([[maybe_unused]] const State& state,
                                               const float8& values,
                                               [[maybe_unused]] const Packs&... packs) const {
    if constexpr (S::is_sink) {
      return values;
    } else {
      return S::map(state, values, packs...);
    }
  }
};

template <class Stages>
inline constexpr int reducing_stages = 0;
template <class... Ts>
inline constexpr int reducing_stages<Tuple<Ts...>> = (0 + ... + int{Ts::reduces});

/// The stages of the first kernel. `records` has `rows` for each stage that reduces.
template <class Stages>
ROWFUSE_HOST_DEVICE auto recording(const Stages& stages, StateRecord* records, Index rows) {
  return map_items(stages, [&](const auto& stage) {
    using S = ::cuda::std::decay_t<decltype(stage)>;
    const Recording<S> muted{stage, {records, rows}};
    if (S::reduces) records += rows;
    return muted;
  });
}

template <class Stages>
using StatesOf =
    decltype(::cuda::std::declval<RereadRow<Tile<2, true>, Stages, RowPass<HostTeam>>>().reduce());

template <class S, class State>
ROWFUSE_DEVICE Reduced<S, State> read_record(const Reduced<S, State>* /*type*/,
                                             const StateRecord*& record, Index rows) {
  if constexpr (S::reduces) {
    Reduced<S, State> reduced{*reinterpret_cast<const State*>(record->state)};
    if constexpr (reduced.adjusts) reduced.adjustment = record->adjustment;
    record += rows;
    return reduced;
  } else {
    return {};
  }
}

/// What `replay_stages` takes, from a row's first record.
template <class... States>
ROWFUSE_DEVICE Tuple<States...> read_records(const Tuple<States...>* /*type*/,
                                             const StateRecord* record, Index rows) {
  return {{{read_record(static_cast<const States*>(nullptr), record, rows)}...}};
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

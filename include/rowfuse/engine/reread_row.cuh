// Runs stages over a row of any width, by reading it again for each reduction.
#pragma once

#include <cuda/std/utility>

#include "../core/config.cuh"
#include "../core/tuple.cuh"
#include "cursors.cuh"
#include "stage_runner.cuh"
#include "tile.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// What a stage's reductions left, for the sweeps that follow.
template <class State>
struct Reduced {
  State state;
  Line adjustment;
};

/// A reduction sweeps the row through the stages before it. Sinks write in the last sweep only, so
/// that every sweep of an in-place pipeline sees the same input.
template <class Tile, class Stages, class Team>
class RereadRow {
 public:
  ROWFUSE_HOST_DEVICE RereadRow(const Stages& stages, Team& team, Index row, RowWidth width)
      : stages_(stages),
        opened_(open_operands(cursors_at(stages, row, 0))),
        team_(team),
        row_(row),
        width_(width) {}

  /// `states` are those of the stages that have reduced so far.
  template <class... States>
  ROWFUSE_HOST_DEVICE void run(const States&... states) {
    constexpr int done = sizeof...(States);
    const auto known = tuple_of(states...);
    if constexpr (done == Stages::size) {
      team_.each_thread([&](int thread) {
        sweep<true>(thread, known, [](const Tile&, const typename Tile::Values&) {});
      });
    } else {
      const auto accumulate = [&](int thread, const auto& statistic, const auto& map) {
        auto state = statistic.identity();
        sweep<false>(thread, known, [&](const Tile& tile, const typename Tile::Values& values) {
          state = statistic(state, tile.accumulate(values, statistic, map));
        });
        return state;
      };
      Line adjustment;
      const auto state = reduce_stage(item<done>(stages_), team_, row_, width_, accumulate,
                                      [&](Line line) { adjustment = line; });
      run(states..., Reduced<decltype(state)>{state, adjustment});
    }
  }

 private:
  template <bool Write, class S, class State, class Fetched>
  ROWFUSE_HOST_DEVICE static void replay(const S& stage, const Reduced<State>& reduced,
                                         const Fetched& fetched, const Tile& tile, Index col,
                                         typename Tile::Values& values) {
    if constexpr (S::reduces && !S::is_sink) adjust_values(values, reduced.adjustment);
    apply_stage<Write>(stage, reduced.state, fetched, tile, col, values);
  }

  /// Runs the stages that have a state over each of a thread's tiles, then calls `finish`.
  template <bool Write, int... I, class... States, class Finish>
  ROWFUSE_HOST_DEVICE void sweep(int thread, const TupleItems<IndexList<I...>, States...>& states,
                                 Finish finish) const {
    const int step = Tile::capacity(team_.size());
    ROWFUSE_NO_UNROLL
    for (Index first = 0; first < width_.cols; first += step) {
      const Index left = width_.cols - first;
      const Tile tile(left < step ? static_cast<int>(left) : step, thread, team_.lanes());
      const Index col = first + tile.first_col();
      const auto fetched = fetch_operands(tuple_of(item<I>(opened_)...), tile, col);
      typename Tile::Values values{};
      (replay<Write>(item<I>(stages_), item<I>(states), item<I>(fetched), tile, col, values), ...);
      finish(tile, values);
    }
  }

  const Stages& stages_;
  decltype(open_operands(cursors_at(::cuda::std::declval<const Stages&>(), 0, 0))) opened_;
  Team& team_;
  Index row_;
  RowWidth width_;
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

// Runs stages over a row of any width, by reading it again for each reduction.
#pragma once

#include <cuda/std/utility>

#include "../core/config.cuh"
#include "../core/tuple.cuh"
#include "stage_cursors.cuh"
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
  ROWFUSE_HOST_DEVICE RereadRow(const Stages& stages, const RowPass<Team>& pass, Index row)
      : stages_(stages),
        opened_(open_operands(cursors_at(stages, {row, 0, pass.width.cols}))),
        pass_(pass) {}

  /// `states` are those of the stages that have reduced so far.
  template <class... States>
  ROWFUSE_HOST_DEVICE void run(const States&... states) {
    constexpr int done = sizeof...(States);
    const auto known = tuple_of(states...);
    if constexpr (done == Stages::size && Team::on_host) {
      // The order no longer matters, so one thread takes runs that hold whole groups.
      Team alone(1);
      sweep<true, detail::Tile<max_group_cols / pack_size, false>>(
          {alone, pass_.width, pass_.measuring}, 0, known, [](const auto&, const auto&) {});
    } else if constexpr (done == Stages::size) {
      sweep<true, Tile>(pass_, pass_.team.thread(), known, [](const auto&, const auto&) {});
    } else {
      const auto accumulate = [&](int thread, const auto& statistic, const auto& map) {
        auto state = statistic.identity();
        sweep<false, Tile>(pass_, thread, known,
                           [&](const Tile& tile, const typename Tile::Values& values) {
                             state = statistic(state, tile.accumulate(values, statistic, map));
                           });
        return state;
      };
      Line adjustment;
      const auto state = reduce_stage(item<done>(stages_), item<done>(opened_), pass_, accumulate,
                                      [&](Line line) { adjustment = line; });
      run(states..., Reduced<decltype(state)>{state, adjustment});
    }
  }

 private:
  template <bool Write, class S, class State, class Fetched, class Run>
  ROWFUSE_HOST_DEVICE static void replay(const S& stage, const Reduced<State>& reduced,
                                         const Fetched& fetched, const RowPass<Team>& pass,
                                         const Run& tile, typename Run::Values& values,
                                         bool& decoded) {
    if constexpr (S::reduces && !S::is_sink) adjust_values(values, reduced.adjustment);
    apply_stage<Write>(stage, reduced.state, fetched, pass, tile, values, decoded);
  }

  /// Runs the stages that have a state over each of a thread's tiles, then calls `finish`.
  template <bool Write, class Run, int... I, class... States, class Finish>
  ROWFUSE_HOST_DEVICE void sweep(const RowPass<Team>& pass, int thread,
                                 const TupleItems<IndexList<I...>, States...>& states,
                                 Finish finish) const {
    const int step = Run::capacity(pass.team.size());
    ROWFUSE_NO_UNROLL
    for (Index first = 0; first < pass.width.cols; first += step) {
      const Index left = pass.width.cols - first;
      const Run tile(left < step ? static_cast<int>(left) : step, thread, pass.team.lanes());
      const Index col = first + tile.first_col();
      const auto fetched = fetch_operands(tuple_of(item<I>(opened_)...), tile, col);
      typename Run::Values values{};
      bool decoded = false;
      (replay<Write>(item<I>(stages_), item<I>(states), item<I>(fetched), pass, tile, values,
                     decoded),
       ...);
      finish(tile, values);
    }
  }

  const Stages& stages_;
  decltype(open_operands(cursors_at(::cuda::std::declval<const Stages&>(), {}))) opened_;
  RowPass<Team> pass_;
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

// Statistics of groups: aligned runs of 16 to 128 columns, which lie within one warp.
#pragma once

#include "../collective/merge_tree.cuh"
#include "../core/config.cuh"
#include "../core/scale_layout.cuh"
#include "../core/stage.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

inline constexpr int max_group_cols = 128;

/// A group as a stage sees it.
struct Group {
  Index row;
  /// One of its columns.
  Index col;
  /// False for padding, and in all but one of the threads that share the group.
  bool writes;

  template <class T, int Cols>
  ROWFUSE_HOST_DEVICE void store(const GroupView<T, 1, Cols>& output, T value) const {
    T* const address = output.at(row, col);
    if (writes) *address = value;
  }
};

/// A group is `Span` lanes' packs of one number. Even lanes take the groups of even packs and odd
/// lanes the others, which halves both the shuffles and the work on scales.
template <int Span, class StateOfPack, class Statistic>
ROWFUSE_DEVICE auto merge_paired_groups(int p, bool odd, int lanes, const StateOfPack& state_of,
                                        const Statistic& statistic) {
  const auto of_even = state_of(p);
  const auto of_odd = state_of(p + 1);
  auto state = statistic(odd ? of_odd : of_even, from_other_lane(odd ? of_even : of_odd, 1));
  ROWFUSE_UNROLL
  for (int distance = 2; distance < Span; distance *= 2) {
    state = statistic(state, from_other_lane(state, distance & (lanes - 1)));
  }
  // A team of fewer lanes has one group, in both packs.
  if (Span > 2 && lanes < Span) state = statistic(state, from_other_lane(state, 1));
  return state;
}

/// Calls `fit(group, state)` for each group of a tile, and `use(p, result)` for each of its packs.
/// `at` has the tile's row and column. The statistic is an extreme: merging twice changes nothing.
/// All lanes of the warp call it together, and a team has at least two.
template <int Cols, class Team, class Tile, class At, class Statistic, class Fit, class Use>
ROWFUSE_HOST_DEVICE void for_each_group([[maybe_unused]] const Team& team, const Tile& tile,
                                        const At& at, const typename Tile::Values& values,
                                        const Statistic& statistic, Fit fit, Use use) {
  constexpr int span = Cols / pack_size;
  const auto state_of = [&](int p) {
    if (p == Tile::packs) return statistic.identity();
    const auto state = tile.accumulate_pack(values, p, statistic);
    return tile.holds(p) ? state : statistic.identity();
  };
  if constexpr (Team::on_host) {
    for (int first = 0; first < Tile::packs && tile.holds(first); first += span) {
      auto state = state_of(first);
      for (int p = first + 1; p < first + span; ++p) state = statistic(state, state_of(p));
      const auto fitted = fit(Group{at.row, at.col + tile.offset(first), true}, state);
      for (int p = first; p < first + span; ++p) use(p, fitted);
    }
  } else {
    const int odd = team.thread() & 1;
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; p += 2) {
      const auto state = merge_paired_groups<span>(p, odd != 0, team.lanes(), state_of, statistic);
      const bool writes = (team.thread() & (span - 1)) < 2 && (p + 1 < Tile::packs || odd == 0) &&
                          tile.left(p + odd) + odd * pack_size > 0;
      const auto fitted =
          fit(Group{at.row, at.col + static_cast<unsigned>(tile.offset(p + odd)), writes}, state);
      use(p, from_lane(fitted, 0, /*width=*/2));
      if (p + 1 < Tile::packs) use(p + 1, from_lane(fitted, 1, /*width=*/2));
    }
  }
}

template <class Stages>
ROWFUSE_HOST_DEVICE Index padding_jobs(const Stages& stages) {
  Index jobs = 0;
  for_each_view(stages, [&]([[maybe_unused]] const auto& view) {
    if constexpr (is_group_output<::cuda::std::decay_t<decltype(view)>>) {
      jobs += view.grid.padding_jobs();
    }
  });
  return jobs;
}

/// One worker's share of zeroing the padding of every scale layout that the stages write.
template <class Stages>
ROWFUSE_HOST_DEVICE void zero_padding(const Stages& stages, Index worker, Index workers) {
  for_each_view(stages, [&]([[maybe_unused]] const auto& view) {
    if constexpr (is_group_output<::cuda::std::decay_t<decltype(view)>>) {
      view.grid.for_each_padding(worker, workers, [&](unsigned i) { view.buffer.data()[i] = {}; });
    }
  });
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

// What a launch prefetches into L2. Pure host functions; the constants were measured on an H100.
#pragma once

#include <algorithm>
#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../engine/layout.cuh"
#include "../engine/shared_scales.cuh"
#include "../engine/stage_cursors.cuh"
#include "grid.cuh"
#include "kernel_facts.cuh"
#include "work.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// How far ahead of itself a team prefetches, which keeps memory busy while it reduces. At four
/// times this distance, lines are evicted before they are used.
inline constexpr Index look_ahead_bytes_per_l2_megabyte = Index{40} << 10;
inline constexpr Index max_look_ahead_bytes = Index{2} << 20;
/// The more bytes a multiprocessor's own loads have in flight, the less a team needs to look ahead:
/// the full distance up to the first of these, and not at all from the second.
inline constexpr Index few_bytes_per_sm = Index{48} << 10;
inline constexpr Index saturating_bytes_per_sm = Index{112} << 10;
/// Teams that do not reduce never hold their loads back, and saturate sooner.
inline constexpr Index saturating_bytes_of_segments = Index{80} << 10;

constexpr Index look_ahead_distance(KernelFacts facts) {
  return std::min(facts.l2_megabytes * look_ahead_bytes_per_l2_megabyte, max_look_ahead_bytes);
}

/// In teams; 0 turns it off.
struct Prefetch {
  unsigned early;  // How many fetch their input into L2 while the previous kernel finishes.
  unsigned look_ahead;
};

constexpr Prefetch plan_prefetch(const Grid& grid, ColumnCost column, KernelFacts facts,
                                 bool dependent) {
  constexpr Index registers_per_sm = 65536;
  constexpr Index threads_per_sm = 2048;
  const Index team_bytes = column.bytes_read(grid.cols_per_team);
  const Index distance = look_ahead_distance(facts);
  const Index resident_threads =
      std::min(registers_per_sm / round_up(facts.registers, 8), threads_per_sm);
  const Index resident_teams = resident_threads / grid.block_size() * grid.teams_per_block;
  const Index saturating = grid.whole_rows ? saturating_bytes_per_sm : saturating_bytes_of_segments;
  const Index range = saturating - few_bytes_per_sm;
  const Index room =
      std::clamp<Index>(saturating - resident_teams * team_bytes / grid.parts, 0, range);
  const Index early = std::min(divide_up(2 * distance, team_bytes), grid.teams);
  return {static_cast<unsigned>(dependent ? early : 0),
          static_cast<unsigned>(distance * room / range / team_bytes)};
}

/// In teams, where `at_once` of them take a round of rows. L2 has no room for all of the next.
constexpr Index look_ahead_in_rounds(Index at_once, bool cooperative) {
  return cooperative ? at_once / 2 : at_once * 3 / 10;
}

/// For a kernel that has the loads of `at_once` rows in flight: how many more it prefetches. Where
/// those keep memory busy, any more are up to 25% slower.
constexpr Index rows_ahead_of_round(Index at_once, Index cols, ColumnCost column,
                                    KernelFacts facts) {
  const Index enough = 2 * look_ahead_distance(facts) / column.bytes_read(cols);
  return at_once >= enough ? 0 : enough * 9 / 8 - at_once;
}

/// For a kernel that takes strips of squares: whole strips.
constexpr Index rows_ahead_of_strip(Index cols, ColumnCost column, KernelFacts facts) {
  return look_ahead_distance(facts) / column.bytes_read(cols) / block_side * block_side;
}

/// The elements from any row to the one about `rows` further on.
template <class T>
ROWFUSE_HOST_DEVICE Index row_distance(const Matrix<T>& view, Index rows) {
  const Axis inner = view.inner();
  const Axis outer = view.outer();
  if (outer.count == 1) return rows * inner.stride;
  if (rows >= inner.count) return rows / inner.count * outer.stride;
  // Near the end of the inner axis this is off, which must not lead out of the view's extent.
  return outer.stride >= inner.count * inner.stride ? rows * inner.stride : 0;
}

/// The first `teams` look ahead by `rows` or, if that is 0, by `cols`. The distance is in bytes for
/// each matrix, so that a thread only adds.
template <class Stages>
ROWFUSE_HOST_DEVICE LookAhead look_ahead_by(const Stages& stages, Index teams, Index rows,
                                            Index cols) {
  if (teams <= 0) return {};
  LookAhead ahead{teams, rows, {}};
  int count = 0;
  for_each_item(stages, [&](const auto& stage) {
    if (::cuda::std::decay_t<decltype(stage)>::indexed) return;
    for_each_item(stage.operands(), [&]([[maybe_unused]] const auto& view) {
      using View = ::cuda::std::decay_t<decltype(view)>;
      if constexpr (is_matrix<View>) {
        const Index elements = rows > 0 ? row_distance(view, rows) : cols;
        const Index bytes = elements * storage_bits<typename View::value_type> / 8;
        if (count < LookAhead::max_matrices) ahead.bytes[count++] = bytes;
      }
    });
  });
  return ahead;
}

/// For a kernel whose teams are its `rows` rows.
template <class Stages>
LookAhead look_ahead_by_rows(const Stages& stages, Index rows, Index ahead) {
  return look_ahead_by(stages, ahead == 0 ? 0 : rows - ahead, ahead, 0);
}

/// A distance in teams: whole rows or, if a row is longer, along the row.
template <class Stages>
LookAhead plan_look_ahead(const Stages& stages, const Grid& grid, Index teams) {
  if (teams == 0 || teams >= grid.teams) return {};
  const Index per_row = grid.segments_per_row;
  const Index team_rows = runs_in_squares<Stages> ? block_side : 1;
  const Index team_cols = segment_cols<Stages>(grid);
  const Index rows = per_row == 1 ? teams : teams / per_row;
  if (rows > 0) teams = rows * per_row;
  // The last teams may be cut short, so nothing looks ahead to them.
  const Index limit = grid.teams - teams -
                      (runs_in_squares<Stages> ? per_row
                       : grid.whole_rows       ? 0
                                               : 1);
  return look_ahead_by(stages, limit, rows * team_rows, teams * team_cols);
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

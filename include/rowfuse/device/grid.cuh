// The shape of a launch: the tuning that does not change results. Pure host functions.
// The constants were measured on an H100.
#pragma once

#include <algorithm>

#include "../collective/block_teams.cuh"
#include "../collective/cluster_team.cuh"
#include "../core/config.cuh"
#include "../engine/layout.cuh"
#include "kernel_facts.cuh"
#include "plan.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// The GPU starts a block about every 1.2 ns; with fewer columns a block, that is the bottleneck.
inline constexpr Index min_cols_per_block = 2048;
inline constexpr int max_threads_of_shared_block = 2 * SharingTeam::max_size;
/// The longest part of a row that one team takes when no stage reduces.
inline constexpr Index max_segment = 4096;
/// A dependent launch of fewer blocks or clusters takes up to 0.2 us longer, so idle ones are
/// added.
inline constexpr Index min_launch_size = 8;

/// A row that costs more than this, in bytes moved, is held up by its one multiprocessor for longer
/// than a cluster takes to exchange states.
inline constexpr Index min_cost_to_spread = Index{40} << 10;
/// What each reduction after the first adds to a column's cost.
inline constexpr Index cost_of_reduction = 2;
/// Costly rows gain from two blocks each until there are this many rows a multiprocessor.
inline constexpr Index max_waves_to_spread = 4;

/// How far ahead of itself a team prefetches, which keeps memory busy while it reduces. At four
/// times this distance, lines are evicted before they are used.
inline constexpr Index look_ahead_bytes_per_l2_megabyte = Index{40} << 10;
inline constexpr Index max_look_ahead_bytes = Index{2} << 20;
/// The more bytes a multiprocessor's own loads have in flight, the less a team needs to look ahead:
/// the full distance up to the first of these, and not at all from the second.
inline constexpr Index few_bytes_per_sm = Index{48} << 10;
inline constexpr Index saturating_bytes_per_sm = Index{112} << 10;

/// A team takes a row or, if no stage reduces, one segment of a row.
struct Grid {
  int team_size;
  int teams_per_block;
  Index segments_per_row;
  Index cols_per_team;
  Index teams;

  [[nodiscard]] constexpr int block_size() const { return team_size * teams_per_block; }
  [[nodiscard]] constexpr Index blocks() const { return divide_up(teams, teams_per_block); }
};

constexpr Grid make_grid(Index rows, Index cols, const Plan& plan, Index segments_per_row) {
  const int size = plan.threads_per_row;
  const Index cols_per_team = divide_up(cols, segments_per_row);
  const int most = std::min(max_threads_of_shared_block / size,
                            size > warp_size ? max_warps_teams_per_block : max_team_size);
  int teams = size < warp_size ? warp_size / size : 1;
  while (plan.packs_per_thread == small_tile && teams * cols_per_team < min_cols_per_block &&
         2 * teams <= most) {
    teams *= 2;
  }
  return {size, teams, segments_per_row, cols_per_team, rows * segments_per_row};
}

constexpr Grid grid_of_rows(Index rows, Index cols, const Plan& plan) {
  return make_grid(rows, cols, plan, 1);
}

constexpr Grid grid_of_segments(Index rows, Index cols) {
  const Plan plan = plan_for(divide_up(cols, std::max<Index>(divide_up(cols, max_segment), 1)));
  return make_grid(rows, cols, plan, std::max<Index>(divide_up(cols, plan.capacity()), 1));
}

/// How many blocks share each row's warps. The row keeps its plan, and so its bits.
constexpr int cluster_size_for(const Grid& grid, ColumnCost column, int multiprocessors) {
  const Index cost =
      grid.cols_per_team * (column.bytes_moved + (column.reductions - 1) * cost_of_reduction);
  const int most =
      cost > min_cost_to_spread ? std::min(grid.team_size / warp_size, max_cluster_size) : 1;
  int size = 1;
  while (2 * size <= most && grid.teams * 2 * size <= multiprocessors) size *= 2;
  const bool few_waves = grid.teams <= max_waves_to_spread * multiprocessors;
  return size == 1 && most > 1 && cost > 2 * min_cost_to_spread && few_waves ? 2 : size;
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
  const Index team_bytes = std::max<Index>(grid.cols_per_team * column.bytes_read, 1);
  const Index distance =
      std::min(facts.l2_megabytes * look_ahead_bytes_per_l2_megabyte, max_look_ahead_bytes);
  const Index resident_threads =
      std::min(registers_per_sm / (divide_up(facts.registers, 8) * 8), threads_per_sm);
  const Index resident_teams = resident_threads / grid.block_size() * grid.teams_per_block;
  constexpr Index range = saturating_bytes_per_sm - few_bytes_per_sm;
  const Index room =
      std::clamp<Index>(saturating_bytes_per_sm - resident_teams * team_bytes, 0, range);
  const Index early = std::min(divide_up(2 * distance, team_bytes), grid.teams);
  return {static_cast<unsigned>(dependent ? early : 0),
          static_cast<unsigned>(distance * room / range / team_bytes)};
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

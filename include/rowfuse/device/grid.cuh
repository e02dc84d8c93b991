// The shape of a launch: the tuning that does not change results. Pure host functions.
// The constants were measured on an H100.
#pragma once

#include <algorithm>

#include "../collective/block_teams.cuh"
#include "../collective/cluster_team.cuh"
#include "../core/config.cuh"
#include "../engine/layout.cuh"
#include "plan.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// The GPU starts a block about every 1.2 ns; with fewer columns a block, that is the bottleneck.
inline constexpr Index min_cols_per_block = 2048;
/// The longest part of a row that one team takes when no stage reduces.
inline constexpr Index max_segment = 4096;
/// A small input then waits for each thread's instructions in turn, so it is cut finer.
inline constexpr Index max_values_for_single_packs = Index{1} << 18;
inline constexpr Index tiny_segment = 1024;
inline constexpr Index min_values_for_large_tiles = Index{1} << 22;
/// The idle blocks that are added, at most, to zero the padding of scales.
inline constexpr Index max_padding_blocks = 256;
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

/// A team takes a row or, if no stage reduces, one segment of a row.
struct Grid {
  int team_size;
  int teams_per_block;
  Index segments_per_row;
  Index cols_per_team;
  Index teams;
  int packs;
  int parts = 1;
  /// False for segments.
  bool whole_rows = true;
  Index padding_jobs = 0;

  [[nodiscard]] constexpr int block_size() const { return team_size * teams_per_block; }
  [[nodiscard]] constexpr Index blocks() const { return divide_up(teams, teams_per_block); }
};

constexpr Grid make_grid(Index rows, Index cols, const Plan& plan, Index segments_per_row,
                         bool can_share) {
  const int size = plan.threads_per_row;
  const Index cols_per_team = divide_up(cols, segments_per_row);
  const int most = std::min(max_threads_of_shared_block / size,
                            size > warp_size ? max_warps_teams_per_block : max_team_size);
  int teams = size < warp_size ? warp_size / size : 1;
  while (can_share && teams * cols_per_team < min_cols_per_block && 2 * teams <= most) teams *= 2;
  return {size,
          teams,
          segments_per_row,
          cols_per_team,
          rows * segments_per_row,
          plan.packs_per_thread,
          plan.parts};
}

constexpr Grid grid_of_rows(Index rows, Index cols, const Plan& plan) {
  return make_grid(rows, cols, plan, 1, plan.packs_per_thread == small_tile);
}

/// Whether a large input is held up by instructions, so that four packs should share a thread's
/// fixed work.
constexpr bool gains_from_large_tiles(ColumnCost column) {
  return column.bits_moved < 24 && 2 * column.bits_read > column.bits_moved;
}

constexpr Grid grid_of_segments(Index rows, Index cols, ColumnCost column, bool aligned) {
  const Index values = rows * cols;
  const bool tiny = aligned && values <= max_values_for_single_packs;
  const Index width =
      divide_up(cols, std::max<Index>(divide_up(cols, tiny ? tiny_segment : max_segment), 1));
  const bool large = aligned && gains_from_large_tiles(column) &&
                     values >= min_values_for_large_tiles &&
                     width > Index{small_tile} * warp_size * pack_size;
  const int packs = tiny ? 1 : large ? large_tile : small_tile;
  const Plan plan{Residence::registers,
                  static_cast<int>(team_size_for(divide_up(width, Index{packs} * pack_size))),
                  packs};
  const Index segments = std::max<Index>(divide_up(cols, plan.capacity()), 1);
  Grid grid = make_grid(rows, cols, plan, segments, /*can_share=*/segments == 1);
  grid.whole_rows = false;
  return grid;
}

/// For jobs of up to a few thousand values, such as resetting the scales of blocks.
inline constexpr Grid small_grid{128, 1, 1, 1, min_launch_size, small_tile};

/// A team takes a square of the matrix.
constexpr Grid grid_of_squares(Index rows, Index cols) {
  const Index per_row = std::max<Index>(divide_up(cols, block_side), 1);
  return {
      block_side * SquareTeam::lanes_per_row, 1,         per_row, Index{block_side} * block_side,
      divide_up(rows, block_side) * per_row,  large_tile};
}

/// Groups are reduced by pairs of lanes. Two lanes sum a row of one lane in the same order.
constexpr Grid with_paired_lanes(Grid grid) {
  if (grid.team_size == 1) {
    grid.team_size = 2;
    grid.teams_per_block /= 2;
  }
  return grid;
}

/// How many blocks share each row's warps. The row keeps its plan, and so its bits.
constexpr int cluster_size_for(const Grid& grid, ColumnCost column, int multiprocessors) {
  const Index cost =
      grid.cols_per_team * (column.bits_moved / 8 + (column.reductions - 1) * cost_of_reduction);
  const int most =
      cost > min_cost_to_spread ? std::min(grid.team_size / warp_size, portable_cluster_size) : 1;
  int size = 1;
  while (2 * size <= most && grid.teams * 2 * size <= multiprocessors) size *= 2;
  const bool few_waves = grid.teams <= max_waves_to_spread * multiprocessors;
  return size == 1 && most > 1 && cost > 2 * min_cost_to_spread && few_waves ? 2 : size;
}

/// The rows that a cooperative launch takes at a time.
struct Wave {
  int blocks_per_row;
  int rows;
  /// Whether L2 holds this wave, its output and the next.
  bool cached;
};

/// As few rows as fill the device, so that each sweep finds them in L2. If it cannot, or if L2
/// holds all rows, a block rather takes many parts, which share its fixed work.
constexpr Wave wave_of(const Grid& grid, ColumnCost column, int resident_blocks, Index l2_bytes) {
  constexpr int min_blocks_per_row = 8;
  const int blocks = std::min(resident_blocks, Mailboxes::max_blocks);
  const Index row_bytes = grid.cols_per_team * column.bits_read / 8;
  int per_row = grid.parts;
  while (per_row > blocks && per_row > 1) per_row /= 2;
  const bool cached = blocks / per_row * row_bytes <= l2_bytes / 4;
  if (!cached || grid.teams * row_bytes <= l2_bytes / 5 * 2) {
    while (per_row > min_blocks_per_row && per_row * grid.teams > blocks) per_row /= 2;
  }
  const Index waves = divide_up(grid.teams, std::max(blocks / per_row, 1));
  return {per_row, static_cast<int>(divide_up(grid.teams, waves)), cached};
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

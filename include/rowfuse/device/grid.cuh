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
/// With two packs each, these hold the largest group.
inline constexpr int min_segment_lanes = 8;
/// A small input then waits for each thread's instructions in turn, so it is cut finer.
inline constexpr Index max_values_for_single_packs = Index{1} << 18;
inline constexpr Index tiny_segment = 1024;
/// Packs that move element by element keep a multiprocessor busy, so they go to about all of them.
inline constexpr Index blocks_of_single_elements = max_values_for_single_packs / min_cols_per_block;
inline constexpr Index min_values_for_large_tiles = Index{1} << 22;
/// The idle blocks that are added, at most, to zero the padding of scales.
inline constexpr Index max_padding_blocks = 256;
/// A dependent launch of fewer blocks or clusters takes up to 0.2 us longer, so idle ones are
/// added.
inline constexpr Index min_launch_size = 8;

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
  /// If not 0, each team is one thread that takes so many short rows.
  int short_rows = 0;
  /// As in `PartStarts`.
  int cuts = 0;

  [[nodiscard]] constexpr int block_size() const { return team_size * teams_per_block; }
  [[nodiscard]] constexpr Index blocks() const { return divide_up(teams, teams_per_block); }
};

/// Teams share a block until it has `cols_per_block`, or is full.
constexpr Grid make_grid(Index rows, Index cols, const Plan& plan, Index segments_per_row,
                         Index cols_per_block) {
  const int size = plan.threads_per_row;
  const Index cols_per_team = divide_up(cols, segments_per_row);
  const int most = std::min(max_threads_of_shared_block / size,
                            size > warp_size ? max_warps_teams_per_block : max_team_size);
  int teams = size < warp_size ? warp_size / size : 1;
  while (teams * cols_per_team < cols_per_block && 2 * teams <= most) teams *= 2;
  return {size,
          teams,
          segments_per_row,
          cols_per_team,
          rows * segments_per_row,
          plan.packs_per_thread,
          plan.parts};
}

constexpr Grid grid_of_rows(Index rows, Index cols, const Plan& plan, bool aligned) {
  // Warps that shift their packs have no instructions to spare for a barrier of their own.
  const bool can_share =
      plan.packs_per_thread == small_tile && (aligned || plan.threads_per_row <= warp_size);
  return make_grid(rows, cols, plan, 1, can_share ? min_cols_per_block : 0);
}

/// Whether a large input is held up by instructions, so that four packs should share a thread's
/// fixed work.
constexpr bool gains_from_large_tiles(ColumnCost column) {
  return column.bits_moved < 24 && 2 * column.bits_read > column.bits_moved;
}

/// Smaller teams leave fewer lanes idle past the end of a row, but cover shorter runs of it.
constexpr Plan with_fewer_idle_lanes(Plan plan, Index cols, int most_packs) {
  const auto cost = [&](const Plan& of) {
    return round_up(cols, of.capacity()) * (of.packs_per_thread == large_tile ? 5 : 6);
  };
  Index least = cost(plan) * 6 / 7;
  for (int packs = most_packs; packs >= small_tile; packs /= 2) {
    for (int lanes = warp_size; lanes >= min_segment_lanes; lanes /= 2) {
      const Plan smaller{Residence::registers, lanes, packs};
      if (cost(smaller) >= least) continue;
      plan = smaller;
      least = cost(smaller);
    }
  }
  return plan;
}

/// Teams that raise a shared scale or an amax stay large, because each may take an atomic.
constexpr Grid grid_of_segments(Index rows, Index cols, ColumnCost column, bool aligned,
                                bool raises) {
  const Index values = rows * cols;
  const bool tiny = values <= max_values_for_single_packs;
  const Index width =
      divide_up(cols, std::max<Index>(divide_up(cols, tiny ? tiny_segment : max_segment), 1));
  const bool large =
      aligned && gains_from_large_tiles(column) && values >= min_values_for_large_tiles;
  const bool wide = width > Index{small_tile} * warp_size * pack_size;
  const int packs = tiny ? 1 : large && wide ? large_tile : small_tile;
  Plan plan{Residence::registers,
            static_cast<int>(team_size_for(divide_up(width, Index{packs} * pack_size))), packs};
  if (aligned && !tiny && !raises && cols > 0)
    plan = with_fewer_idle_lanes(plan, cols, large ? large_tile : small_tile);
  const Index segments = std::max<Index>(divide_up(cols, plan.capacity()), 1);
  const bool can_share = segments == 1 || plan.threads_per_row <= warp_size;
  const Index cols_per_block =
      tiny && !aligned ? values / blocks_of_single_elements : min_cols_per_block;
  Grid grid = make_grid(rows, cols, plan, segments, can_share ? cols_per_block : 0);
  grid.whole_rows = false;
  return grid;
}

/// For jobs of up to a few thousand values, such as resetting the scales of blocks.
inline constexpr Grid small_grid{128, 1, 1, 1, min_launch_size, small_tile};

/// A team takes a square of the matrix.
constexpr Grid grid_of_squares(Index rows, Index cols) {
  const Index per_row = std::max<Index>(divide_up(cols, block_side), 1);
  const Index threads = std::min<Index>(rows, block_side) * SquareTeam::lanes_per_row;
  return {static_cast<int>(round_up(threads, warp_size)),
          1,
          per_row,
          threads / SquareTeam::lanes_per_row * block_side,
          divide_up(rows, block_side) * per_row,
          large_tile};
}

/// Two lanes sum a row of one lane in the same order.
constexpr Grid with_paired_lanes(Grid grid) {
  if (grid.team_size == 1) {
    grid.team_size = 2;
    grid.teams_per_block /= 2;
  }
  return grid;
}

/// Whether 64 registers serve a thread, so that a multiprocessor takes two of the largest blocks.
constexpr bool is_light(ColumnCost column) { return column.bits_held <= 48; }

/// A row this short costs a thread far less than the general code does.
inline constexpr int max_short_cols = 4;

/// Where there are rows enough to fill the device, each thread takes several.
constexpr Grid with_short_rows(Grid grid) {
  constexpr Index threads_to_fill = Index{1} << 19;
  if (grid.packs > 1 && grid.team_size == 1 && grid.cols_per_team <= max_short_cols) {
    grid.short_rows = static_cast<int>(std::clamp<Index>(grid.teams / threads_to_fill, 1, 8));
    grid.teams = divide_up(grid.teams, grid.short_rows);
  }
  return grid;
}

/// Whether clusters should go on to further rows, for which they find their weights in L1. Else
/// those keep L2 busier than the values do. With fewer weights, staying is up to 30% slower.
constexpr bool gains_from_staying(const Grid& grid, ColumnCost column) {
  const Index weights_per_value = column.bits_held / std::max<Index>(column.bits_read, 1) - 1;
  return is_light(column) && grid.parts > 1 && grid.parts * weights_per_value >= 8;
}

/// As few teams as take the least rounds, if `most` run at once.
constexpr Index teams_at_once(Index teams, Index most) {
  return divide_up(teams, divide_up(teams, std::max<Index>(most, 1)));
}

/// The teams of a block that sums over rows: whole warps, and as few as take the least rounds.
constexpr int summing_teams(Index rows, int team_size, int blocks) {
  const Index teams = teams_at_once(divide_up(rows, blocks), max_team_size / team_size);
  return static_cast<int>(round_up(teams, divide_up(warp_size, team_size)));
}

/// The blocks that a cooperative launch may have.
constexpr int cooperative_blocks(int resident_blocks) {
  return std::min(resident_blocks, Mailboxes::max_blocks);
}

/// The blocks for each row of a cooperative launch that rereads. Where rows are many, a block takes
/// many parts, which share its fixed work.
constexpr int blocks_per_reread_row(const Grid& grid, int resident_blocks) {
  constexpr int min_blocks_per_row = 32;
  int blocks = grid.parts;
  while (blocks > 1 && (blocks > resident_blocks ||
                        (blocks > min_blocks_per_row && blocks * grid.teams > resident_blocks)))
    blocks /= 2;
  return blocks;
}

/// A large input whose groups are quantized after a norm is held up by instructions. Four packs a
/// thread halve the fixed work, unless they leave more lanes idle. The rows keep their bits.
constexpr Grid doubled_if_it_pays(Grid grid, ColumnCost column) {
  const Index threads = round_up(grid.team_size / 2, warp_size);
  if (grid.packs == small_tile && column.bits_read <= 16 &&
      grid.cols_per_team >= min_cols_per_block &&
      grid.teams * grid.cols_per_team >= min_values_for_large_tiles / 2 &&
      2 * threads <= grid.team_size + grid.team_size / 7) {
    grid.team_size = static_cast<int>(threads);
    grid.packs = large_tile;
  }
  return grid;
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

// How a few rows are spread over more threads and blocks than their plan has, without changing a
// bit. Pure host functions; the constants were measured on an H100.
#pragma once

#include <algorithm>

#include "../collective/cluster_team.cuh"
#include "../core/config.cuh"
#include "../engine/layout.cuh"
#include "grid.cuh"
#include "plan.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// A row that costs more than this, in bytes moved and further statistics, is held up by its one
/// multiprocessor for longer than a cluster takes to exchange states.
inline constexpr Index min_cost_to_spread = Index{40} << 10;
/// Costly rows gain from two blocks each until there are this many rows a multiprocessor.
inline constexpr Index max_waves_to_spread = 4;

/// How many blocks share each row's warps.
constexpr int cluster_size_for(const Grid& grid, ColumnCost column, int multiprocessors) {
  const Index cost = grid.cols_per_team * (column.bits_moved / 8 + column.statistics - 1);
  const int most =
      cost > min_cost_to_spread ? std::min(grid.team_size / warp_size, portable_cluster_size) : 1;
  int size = 1;
  while (2 * size <= most && grid.teams * 2 * size <= multiprocessors) size *= 2;
  const bool few_waves = grid.teams <= max_waves_to_spread * multiprocessors;
  return size == 1 && most > 1 && cost > 2 * min_cost_to_spread && few_waves ? 2 : size;
}

/// A few rows that are read again wait for their blocks' instructions, so their parts are halved
/// while there are multiprocessors for more.
constexpr Grid with_cut_parts(Grid grid, int most_parts, int multiprocessors) {
  constexpr int min_threads = 2 * warp_size;
  const Plan whole{Residence::registers, grid.team_size, large_tile, grid.parts};
  const bool can_cut = grid.packs == large_tile && grid.team_size > max_team_size / 2 &&
                       grid.cols_per_team <= whole.capacity();
  while (can_cut && grid.team_size > min_threads && 2 * grid.parts <= most_parts &&
         2 * grid.teams * grid.parts <= multiprocessors) {
    grid.parts *= 2;
    grid.team_size = max_team_size >> ++grid.cuts;
  }
  return grid;
}

/// Misaligned rows of a small input wait for each thread's instructions. Beyond this size, moving
/// them element by element takes longer still.
constexpr bool gains_from_single_packs(const Grid& grid, const Plan& plan, ColumnCost column) {
  constexpr Index min_bits_of_value = 48;
  const Index most_values = max_values_for_single_packs * min_bits_of_value /
                            std::max(column.bits_moved, min_bits_of_value);
  // Four packs would be read again.
  return plan.residence == Residence::registers && plan.parts == 1 &&
         grid.teams * grid.cols_per_team <= most_values * grid.packs / small_tile;
}

/// A thread for each pack, with a block for each part. A costly row takes a cluster, or else stays
/// as it is.
constexpr Grid with_single_packs(const Grid& grid, ColumnCost column, int most_threads,
                                 bool has_clusters) {
  constexpr Index max_bits_of_block = Index{48} << 10;
  const int threads = grid.team_size * grid.packs;
  Plan single{Residence::registers, threads, 1};
  if (threads > most_threads || grid.cols_per_team * column.bits_moved > max_bits_of_block) {
    if (!has_clusters || threads <= warp_size * grid.packs) return grid;
    single.threads_per_row = warp_size * grid.packs;
    while (single.threads_per_row * portable_cluster_size < threads) single.threads_per_row *= 2;
    single.parts = static_cast<int>(divide_up(threads, single.threads_per_row));
  }
  const Index values = grid.teams * grid.cols_per_team;
  return make_grid(grid.teams, grid.cols_per_team, single, 1,
                   single.threads_per_row <= warp_size ? values / blocks_of_single_elements : 0);
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

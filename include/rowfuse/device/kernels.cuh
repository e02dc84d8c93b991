// The kernels. They are static, as is everything that leads to them or hands them to the runtime,
// so that each translation unit runs the code built with its own architectures and flags, and each
// shared library uses its own copy of the runtime.
#pragma once

#include "../collective/block_teams.cuh"
#include "../collective/cluster_team.cuh"
#include "../collective/dependent_launch.cuh"
#include "../collective/parts_team.cuh"
#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../core/views.cuh"
#include "../engine/layout.cuh"
#include "../engine/register_row.cuh"
#include "../engine/reread_row.cuh"
#include "../engine/shared_scales.cuh"
#include "../engine/stage_cursors.cuh"
#include "../engine/tile.cuh"
#include "grid.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

struct Work {
  Index teams;
  Index rows;
  RowWidth width;
  unsigned segments_per_row;
  IndexDivisor by_segments;
  /// Of a row's last segment.
  int last_cols;
  unsigned early_teams;
  /// The parts that each block reads.
  int own_parts;
  bool pads;
  bool measuring;
  bool doubled;
  /// The launch only clears `boxes`, for the next.
  bool clears;
  Index part_cols;
  /// Set if the blocks of a row are no cluster. The grid then takes a few rows at a time.
  Mailboxes* boxes;
  LookAhead look_ahead;
};
static_assert(sizeof(Work) <= 128, "nvcc reads a larger parameter late, which costs registers");

template <class Stages>
ROWFUSE_DEVICE bool is_measuring(const Work& work) {
  return takes_two_passes<Stages> && work.measuring;
}

/// The part of the matrix that one team takes.
struct Share {
  Index row;
  Index first_col;
  int cols;
};

template <class Tile, class Stages, class Team>
ROWFUSE_DEVICE Share share_of(const Work& work, [[maybe_unused]] const Team& team, Index index) {
  // Each pass then starts with what the one before it has left in L2.
  if (is_measuring<Stages>(work)) index = work.teams - 1 - index;
  if (any_reduces<Stages> || (!Team::holds_square && work.segments_per_row == 1)) {
    return {index, 0, static_cast<int>(work.width.cols)};
  }
  const int capacity =
      Team::holds_square ? block_side : Tile::capacity(static_cast<int>(blockDim.x));
  const Index row = work.by_segments.divide(static_cast<unsigned>(index));
  const auto segment = static_cast<unsigned>(index - row * work.segments_per_row);
  const Index first_col = Index{segment} * static_cast<unsigned>(capacity);
  const int cols = segment + 1 == work.segments_per_row ? work.last_cols : capacity;
  if constexpr (Team::holds_square) {
    const Index own = row * block_side + team.row();
    return {own < work.rows ? own : work.rows - 1, first_col, own < work.rows ? cols : 0};
  } else {
    return {row, first_col, cols};
  }
}

/// Spreads a job over all threads of the grid, the last first: they are the likeliest to be idle.
template <class Job>
ROWFUSE_DEVICE void share_over_grid(Job job) {
  const unsigned block_size = blockDim.x * blockDim.y;
  const Index workers = Index{gridDim.x} * gridDim.y * gridDim.z * block_size;
  const Index block = cluster_index() * gridDim.x + blockIdx.x;
  job(workers - 1 - (block * block_size + Index{threadIdx.y} * blockDim.x + threadIdx.x), workers);
}

template <class Stages>
ROWFUSE_DEVICE void write_padding(const Stages& stages, const Work& work) {
  if (!work.pads) return;
  share_over_grid([&](Index worker, Index workers) { zero_padding(stages, worker, workers); });
}

/// Releasing only after the wait keeps a chain from running ahead by more than one kernel, which
/// would crowd the blocks of later kernels onto few multiprocessors. The three kernels of a
/// two-pass call do release first: on small inputs, each is over before the next could start.
ROWFUSE_DEVICE void take_turn() {
  wait_for_previous_kernel();
  release_next_kernel();
}

/// The second launch bound. At 0, ptxas rounds the registers down to fit one more block, spilling
/// if it must. Large blocks need that, because one more is twice as many, and a single row that
/// holds little runs sooner for it.
template <class Tile, class Team, class Stages>
inline constexpr int min_blocks = 1;
template <class Stages>
inline constexpr int min_blocks<Tile<small_tile, true>, BlockTeam, Stages> = 0;
template <class Stages>
inline constexpr int min_blocks<Tile<small_tile, true>, HalfBlockTeam, Stages> =
    column_cost<Stages>.bits_held <= 48 && !any_grouped<Stages> ? 0 : 1;

template <class Stages>
inline constexpr int min_blocks<Tile<small_tile, true>, LaneTeam, Stages> =
    any_keeps_row<Stages> ? 0 : 1;
template <class Tile, class Warps, class Stages>
inline constexpr int min_blocks<Tile, EitherTeam<Warps>, Stages> = 0;
// A block that waits for its cluster needs another beside it, even at the price of a few spills.
template <bool Aligned, class Stages>
inline constexpr int min_blocks<Tile<large_tile, Aligned>, WideTeam, Stages> =
    column_cost<Stages>.bits_held <= 48 ? 2 : 1;
template <class Tile, class Stages>
inline constexpr int min_blocks<Tile, SquareTeam, Stages> = 2;

template <class Tile, class Team, class Stages>
static __global__ void __launch_bounds__(max_team_size, (min_blocks<Tile, Team, Stages>))
    register_kernel(const __grid_constant__ Stages stages, const Work work) {
  if (takes_two_passes<Stages>) release_next_kernel();
  Team team;
  const Index index = team.index();
  const Share share = share_of<Tile, Stages>(work, team, index);
  const Tile tile(share.cols, team.thread(), team.lanes());
  const auto cursors =
      cursors_at(stages, {share.row, share.first_col + tile.first_col(), work.width.cols});
  keep_computed(cursors);

  if (index < work.early_teams) prefetch_operands(cursors, tile, /*weights=*/index == 0);
  if (index < work.look_ahead.teams) prefetch_ahead(cursors, tile, work.look_ahead);

  take_turn();
  write_padding(stages, work);
  if (index >= work.teams) return;
  typename Tile::Values values{};
  const RowPass<Team> pass{team, work.width, is_measuring<Stages>(work), work.doubled};
  run_in_registers(stages, cursors, pass, tile, values);
}

/// The blocks of a row go on to further rows, for which they find their weights in L1.
template <class Tile, class Stages>
static __global__ void __launch_bounds__(max_team_size, (min_blocks<Tile, WideTeam, Stages>))
    wide_kernel(const __grid_constant__ Stages stages, const Work work) {
  if (takes_two_passes<Stages>) release_next_kernel();
  WideTeam team(work.boxes);
  const Tile tile(static_cast<int>(work.width.cols), team.thread(), warp_size);
  const auto cursors_of_row = [&](Index index) {
    return cursors_at(
        stages, {share_of<Tile, Stages>(work, team, index).row, tile.first_col(), work.width.cols});
  };
  auto index = static_cast<unsigned>(team.index());
  if (index < work.early_teams)
    prefetch_operands(cursors_of_row(index), tile, /*weights=*/index == 0);
  take_turn();
  write_padding(stages, work);
  ROWFUSE_NO_UNROLL
  for (; index < work.teams; index += gridDim.y * gridDim.z) {
    const auto cursors = cursors_of_row(index);
    const auto fetched = fetch_operands(open_operands(cursors), tile, 0);
    if (index < work.look_ahead.teams) prefetch_ahead(cursors, tile, work.look_ahead);
    typename Tile::Values values{};
    run_fetched(stages, fetched, RowPass<WideTeam>{team, work.width, is_measuring<Stages>(work)},
                tile, values);
  }
}

template <class Tile, class Stages>
static __global__ void __launch_bounds__(max_team_size, (min_blocks<Tile, WideTeam, Stages>))
    reread_kernel(const __grid_constant__ Stages stages, const Work work) {
  if (takes_two_passes<Stages> || work.clears) release_next_kernel();
  PartsTeam team(work.own_parts, work.boxes);
  using Row = RereadRow<Tile, Stages, PartsTeam>;
  const auto row_of = [&](Index index) { return share_of<Tile, Stages>(work, team, index).row; };
  auto index = static_cast<unsigned>(team.index());
  if (index < (Tile::aligned ? work.early_teams : work.teams))
    Row::prefetch(stages, team, row_of(index), work.width, work.part_cols);
  take_turn();
  if (work.clears) {
    share_over_grid([&](Index worker, Index workers) { work.boxes->clear(worker, workers); });
    return;
  }
  write_padding(stages, work);
  const RowPass<PartsTeam> pass{team, work.width, is_measuring<Stages>(work)};
  for (; index < work.teams; index += gridDim.y * gridDim.z)
    Row(stages, pass, row_of(index), work.part_cols).run();
}

template <class Stages>
static __global__ void reset_kernel(const __grid_constant__ Stages stages) {
  release_next_kernel();
  wait_for_previous_kernel();
  share_over_grid(
      [&](Index worker, Index workers) { reset_shared_scales(stages, worker, workers); });
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

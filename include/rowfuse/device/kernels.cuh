// The kernels. They are static, as is everything that leads to them or hands them to the runtime,
// so that each translation unit runs the code built with its own architectures and flags, and each
// shared library uses its own copy of the runtime.
#pragma once

#include "../collective/block_teams.cuh"
#include "../collective/cluster_team.cuh"
#include "../collective/dependent_launch.cuh"
#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../core/views.cuh"
#include "../engine/cursors.cuh"
#include "../engine/layout.cuh"
#include "../engine/register_row.cuh"
#include "../engine/reread_row.cuh"
#include "../engine/tile.cuh"
#include "grid.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

struct Work {
  Index teams;
  RowWidth width;
  Prefetch prefetch;
  unsigned segments_per_row;
  IndexDivisor by_segments;
};

/// The part of the matrix that one team takes.
struct Share {
  Index row;
  Index first_col;
  int cols;
};

template <class Tile, bool WholeRows>
ROWFUSE_DEVICE Share share_of(const Work& work, Index team) {
  if (WholeRows || work.segments_per_row == 1) return {team, 0, static_cast<int>(work.width.cols)};
  const int capacity = Tile::capacity(static_cast<int>(blockDim.x));
  const Index row = work.by_segments.divide(static_cast<unsigned>(team));
  const Index first_col = (team - row * work.segments_per_row) * capacity;
  const Index left = work.width.cols - first_col;
  return {row, first_col, left < capacity ? static_cast<int>(left) : capacity};
}

/// Releasing only after the wait keeps a chain from running ahead by more than one kernel, which
/// would crowd the blocks of later kernels onto few multiprocessors.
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
    operand_bytes<Stages> <= 6 ? 0 : 1;

template <class Tile, class Team, class Stages>
static __global__ void __launch_bounds__(max_team_size, (min_blocks<Tile, Team, Stages>))
    register_kernel(const __grid_constant__ Stages stages, const Work work) {
  Team team;
  const Index index = team.index();
  const Share share = share_of<Tile, any_reduces<Stages>>(work, index);
  const Tile tile(share.cols, team.thread(), team.lanes());
  const auto cursors = cursors_at(stages, share.row, share.first_col + tile.first_col());
  keep_computed(cursors);

  if (index < work.prefetch.early) prefetch_operands(cursors, tile, /*weights=*/index == 0);
  if (work.prefetch.look_ahead > 0 && index + work.prefetch.look_ahead < work.teams) {
    const Share later = share_of<Tile, any_reduces<Stages>>(work, index + work.prefetch.look_ahead);
    prefetch_operands(cursors_at(stages, later.row, later.first_col + tile.first_col()),
                      Tile(later.cols, team.thread(), team.lanes()), /*weights=*/false);
  }

  take_turn();
  if (index >= work.teams) return;
  typename Tile::Values values{};
  run_in_registers(stages, cursors, team, share.row, work.width, tile, values);
}

template <class Tile, class Stages>
static __global__ void __launch_bounds__(max_team_size, 1)
    reread_kernel(const __grid_constant__ Stages stages, const Work work) {
  BlockTeam team;
  take_turn();
  const Index row = team.index();
  if (row < work.teams) RereadRow<Tile, Stages, BlockTeam>(stages, team, row, work.width).run();
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

// The kernels. They are static, as is everything that leads to them or hands them to the runtime,
// so that each translation unit runs the code built with its own architectures and flags, and each
// shared library uses its own copy of the runtime.
#pragma once

#include "../collective/block_teams.cuh"
#include "../collective/cluster_team.cuh"
#include "../collective/dependent_launch.cuh"
#include "../collective/pack_team.cuh"
#include "../collective/parts_team.cuh"
#include "../collective/tensor_team.cuh"
#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../core/views.cuh"
#include "../engine/element_tile.cuh"
#include "../engine/layout.cuh"
#include "../engine/register_row.cuh"
#include "../engine/reread_row.cuh"
#include "../engine/shared_scales.cuh"
#include "../engine/stage_cursors.cuh"
#include "../engine/tile.cuh"
#include "grid.cuh"
#include "short_rows.cuh"
#include "work.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// The second launch bound. At 0, ptxas rounds the registers down to fit one more block, spilling
/// if it must. Large blocks need that, because one more is twice as many, and a single row that
/// holds little runs sooner for it.
template <class Tile, class Team, class Stages>
inline constexpr int min_blocks = 1;
template <class Stages>
inline constexpr int min_blocks<Tile<small_tile, true>, BlockTeam, Stages> = 0;
template <class Stages>
inline constexpr int min_blocks<Tile<small_tile, true>, HalfBlockTeam, Stages> =
    is_light(column_cost<Stages>) && !any_grouped<Stages> ? 0 : 1;

template <class Stages>
inline constexpr int min_blocks<Tile<small_tile, true>, LaneTeam, Stages> =
    any_keeps_row<Stages> ? 0 : 1;
template <class Tile, class Stages>
inline constexpr int min_blocks<Tile, AnyTeam, Stages> = 0;
template <class Tile, class Stages>
inline constexpr int min_blocks<Tile, AnyLeanTeam, Stages> = is_light(column_cost<Stages>) ? 2 : 0;
// A block that waits for its cluster needs another beside it, even at the price of a few spills.
template <bool Aligned, class Stages>
inline constexpr int min_blocks<Tile<large_tile, Aligned>, WideTeam, Stages> =
    is_light(column_cost<Stages>) ? 2 : 1;
// With a weight and a bias, doubled rows of 16 bits gain from more warps.
template <class Stages>
inline constexpr int min_blocks<Tile<large_tile, true>, LeanBlockTeam, Stages> =
    any_grouped<Stages> && column_cost<Stages>.bits_read == 16 &&
            column_cost<Stages>.bits_held == 48
        ? 2
        : 1;
template <class Tile, class Stages>
inline constexpr int min_blocks<Tile, SquareTeam, Stages> = 2;

/// The first launch bound. Two blocks of 576 threads have 56 registers, which is all that shifted
/// rows of a light norm need. Given 64, ptxas takes them, and fewer blocks fit.
template <class Team, class Stages>
inline constexpr int max_threads = max_team_size;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900
template <class Stages>
inline constexpr int max_threads<AnyLeanTeam, Stages> =
    is_light(column_cost<Stages>) && column_cost<Stages>.statistics == 1 ? 576 : max_team_size;
#endif

/// Four packs of floats leave little of the 64 registers that a thread then has.
template <class Tile, class Team, class Stages>
inline constexpr bool saves_registers =
    Tile::packs == large_tile && min_blocks<Tile, Team, Stages> == 2;

template <class Tile, class Stages, class Team>
ROWFUSE_DEVICE void run_share(const Stages& stages, const Work& work, Team& team) {
  if (takes_two_passes<Stages> && !Team::holds_scope) release_next_kernel();
  const Index index = team.index();
  const Share share = share_of<Tile, Stages>(work, team, index);
  const Tile tile(share.cols, team.thread(), team.lanes());
  const auto cursors =
      cursors_at(stages, {share.row, share.first_col + tile.first_col(), work.width.cols});
  keep_computed(cursors);

  if (index < work.early_teams) prefetch_operands(cursors, tile, /*weights=*/index == 0);
  if (index < work.look_ahead.teams) prefetch_ahead(cursors, tile, work.look_ahead);

  take_turn();
  write_padding(stages, work.pads);
  // The idle segments of a tensor take part in its reduction.
  if (index >= work.teams && !::cuda::std::is_same_v<Team, TensorTeam>) return;
  // A shifting warp past the row's end would spend as many instructions as any other.
  if (Tile::shifts && !any_reduces<Stages> && measuring_stages<Stages> == 0 &&
      !any_records_peak<Stages> &&
      Tile::capacity(team.thread() / warp_size * warp_size) >= share.cols)
    return;
  typename Tile::Values values{};
  const RowPass<Team> pass{team, work.width,   is_measuring<Stages>(work),
                           {},   work.doubled, saves_registers<Tile, Team, Stages>};
  run_in_registers(stages, cursors, pass, tile, values);
}

template <class Tile, class Team, class Stages>
static __global__ void __launch_bounds__((max_threads<Team, Stages>),
                                         (min_blocks<Tile, Team, Stages>))
    register_kernel(const __grid_constant__ Stages stages, const Work work) {
  if constexpr (Tile::shifts && can_take_short_rows<Stages>) {
    if (work.short_rows > 0) {
      run_short_rows(stages, work);
      return;
    }
  }
  if constexpr (Tile::shifts && any_reduces<Stages>) {
    if (work.plan_packs > 0) {
      PackTeam team(work.plan_packs);
      run_share<ElementTile>(stages, work, team);
      return;
    }
  }
  Team team;
  run_share<Tile>(stages, work, team);
}

/// The blocks of a row go on to further rows, for which they find their weights in L1.
template <class Tile, class Stages>
static __global__ void __launch_bounds__(max_team_size, (min_blocks<Tile, WideTeam, Stages>))
    wide_kernel(const __grid_constant__ Stages stages, const Work work) {
  if (takes_two_passes<Stages>) release_next_kernel();
  WideTeam team(work.boxes);
  const auto own_tile = [&] {
    return Tile(static_cast<int>(work.width.cols), team.thread(), warp_size);
  };
  const auto cursors_of_row = [&](Index index, const Tile& tile) {
    return cursors_at(
        stages, {share_of<Tile, Stages>(work, team, index).row, tile.first_col(), work.width.cols});
  };
  auto index = static_cast<unsigned>(team.index());
  if (index < work.early_teams) {
    const Tile tile = own_tile();
    prefetch_operands(cursors_of_row(index, tile), tile, /*weights=*/index == 0);
  }
  take_turn();
  write_padding(stages, work.pads);
  const RowPass<WideTeam> pass{team, work.width,        is_measuring<Stages>(work),
                               {},   /*doubled=*/false, saves_registers<Tile, WideTeam, Stages>};
  ROWFUSE_NO_UNROLL
  for (; index < work.teams; index += gridDim.y * gridDim.z) {
    const Tile tile = own_tile();
    const auto cursors = cursors_of_row(index, tile);
    const auto fetched = fetch_operands(open_operands(cursors), tile, 0);
    if (index < work.look_ahead.teams) prefetch_ahead(cursors, tile, work.look_ahead);
    typename Tile::Values values{};
    run_fetched(stages, fetched, pass, tile, values);
  }
}

template <class Tile, class Stages>
static __global__ void __launch_bounds__(max_team_size, (min_blocks<Tile, WideTeam, Stages>))
    reread_kernel(const __grid_constant__ Stages stages, const Work work) {
  if (takes_two_passes<Stages> || work.clears) release_next_kernel();
  PartsTeam team(work.own_parts, work.boxes);
  using Row = RereadRow<Tile, Stages, RowPass<PartsTeam>>;
  const auto row_of = [&](Index index) { return share_of<Tile, Stages>(work, team, index).row; };
  auto index = static_cast<unsigned>(team.index());
  if (index < (Tile::aligned ? work.early_teams : work.teams))
    Row::prefetch(stages, team, row_of(index), work.width, {work.part_cols, work.cuts});
  take_turn();
  if (work.clears) {
    share_over_grid([&](Index worker, Index workers) { work.boxes->clear(worker, workers); });
    return;
  }
  write_padding(stages, work.pads);
  const RowPass<PartsTeam> pass{team, work.width, is_measuring<Stages>(work)};
  for (; index < work.teams; index += gridDim.y * gridDim.z)
    Row(stages, pass, row_of(index), {work.part_cols, work.cuts}).run();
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

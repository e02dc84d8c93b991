// The kernel of pipelines with a transposed output. The blocks along x share a strip of rows. They
// take the rows' statistics first, if a stage reduces, and then run the stages square by square,
// finding the input in L2.
#pragma once

#include <cuda/ptx>

#include "../collective/cluster_team.cuh"
#include "../collective/strip_teams.cuh"
#include "../core/config.cuh"
#include "../engine/reread_row.cuh"
#include "../engine/square.cuh"
#include "../engine/turned_row.cuh"
#include "plan.cuh"
#include "work.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

struct StripWork {
  Index rows;
  RowWidth width;
  Plan plan;
  Index part_cols;
  bool measuring;
  bool pads;
  /// Its teams are rows.
  LookAhead look_ahead;
};

inline constexpr int rows_at_once = max_team_size / SquareRowTeam::width;
inline constexpr int turns_per_square = block_side / rows_at_once;

ROWFUSE_DEVICE void synchronize_strip() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  ::cuda::ptx::barrier_cluster_arrive();
  ::cuda::ptx::barrier_cluster_wait();
#else
  __syncthreads();
#endif
}

/// What block `block` of the strip has at this place in its shared memory.
template <class T>
ROWFUSE_DEVICE T of_strip_block(const T* local, [[maybe_unused]] unsigned block) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  local = static_cast<const T*>(__cluster_map_shared_rank(local, block));
#endif
  return *local;
}

/// Calls `visit(row, its place in the strip)` for this warp's rows, which the blocks take in turn.
template <class Visit>
ROWFUSE_DEVICE void for_rows_of_warp(const StripWork& work, Index first_row, Visit visit) {
  const unsigned warp = __shfl_sync(whole_warp, threadIdx.y, 0) * SquareRowTeam::width / warp_size;
  ROWFUSE_NO_UNROLL
  for (unsigned i = warp * gridDim.x + blockIdx.x; i < block_side && first_row + i < work.rows;
       i += max_team_warps * gridDim.x)
    visit(first_row + i, i);
}

/// Starts to bring this warp's rows into L2, a line for each lane at a time.
template <class Stages>
ROWFUSE_DEVICE void prefetch_rows(const Stages& stages, const StripWork& work, Index first_row) {
  constexpr int step = 32;
  for_rows_of_warp(work, first_row, [&](Index row, unsigned /*place*/) {
    ROWFUSE_NO_UNROLL
    for (int col = SerialWarpTeam::lane() * step; col < work.width.cols; col += warp_size * step) {
      prefetch_operands(cursors_at(stages, {row, col, work.width.cols}), Tile<1, true>(1, 0, 1),
                        /*weights=*/false);
    }
  });
}

/// The states of the stages, for each of this thread's rows. `scratch` is free again on return.
template <class PlanTile, class Stages>
ROWFUSE_DEVICE auto reduce_strip(const Stages& stages, const StripWork& work, Index first_row,
                                 [[maybe_unused]] void* scratch) {
  SerialWarpTeam team(work.plan.threads_per_row, work.plan.parts);
  const RowPass<SerialWarpTeam> pass{team, work.width, work.measuring};
  const auto states_of = [&](Index row) {
    return RereadRow<PlanTile, Stages, decltype(pass)>(stages, pass, row, work.part_cols).reduce();
  };
  using States = decltype(states_of(0));
  if constexpr (any_reduces<Stages>) {
    static_assert(sizeof(States) <= block_side,
                  "rowfuse: before a transposed output, rules return up to 100 bytes in all");
    auto* const shared = static_cast<States*>(scratch);
    for_rows_of_warp(work, first_row, [&](Index row, unsigned place) {
      const States states = states_of(row);
      if (team.leads()) new (shared + place) States(states);
    });
    synchronize_strip();
    const auto of_place = [&](unsigned place) {
      return of_strip_block(shared + place, place & (gridDim.x - 1));
    };
    const auto own = tuple_of(of_place(threadIdx.y), of_place(threadIdx.y + rows_at_once));
    synchronize_strip();
    return own;
  } else {
    return Tuple<States, States>{};
  }
}

/// `PlanTile` is a thread's tile in the plan of the row's reductions.
template <class PlanTile, class Stages>
static __global__ void __launch_bounds__(max_team_size, 2)
    strip_kernel(const __grid_constant__ Stages stages, const StripWork work) {
  using Tile = Tile<small_tile, PlanTile::aligned>;
  using T = TurnedElement<Stages>;
  static_assert(turns_per_square == 2);
  extern __shared__ uint4 strip_memory[];
  auto& square = *reinterpret_cast<Square<T>*>(strip_memory);
  SquareRowTeam team;
  const Index cols = work.width.cols;
  const bool measuring = takes_two_passes<Stages> && work.measuring;
  const Index first_row = cluster_index() * block_side;
  const auto tile_of = [&](Index left) {
    return Tile(static_cast<int>(min(left, Index{block_side})), threadIdx.x, team.lanes());
  };
  const auto own_row = [&](int turn) { return first_row + turn * rows_at_once + threadIdx.y; };
  const auto cursors_of_turn = [&](int turn, Index col) {
    return cursors_at(stages, {own_row(turn), col + threadIdx.x * pack_size, cols},
                      own_row(turn) < work.rows);
  };

  Index col = Index{blockIdx.x} * block_side;
  if constexpr (any_reduces<Stages>) {
    prefetch_rows(stages, work, first_row);
  } else {
    ROWFUSE_UNROLL
    for (int turn = 0; turn < turns_per_square; ++turn) {
      const Tile tile = tile_of(cols - col).only_if(own_row(turn) < work.rows);
      prefetch_operands(cursors_of_turn(turn, col), tile, /*weights=*/own_row(turn) == 0);
      if (own_row(turn) < work.look_ahead.teams)
        prefetch_ahead(cursors_of_turn(turn, col), tile, work.look_ahead);
    }
  }
  take_turn();
  write_padding(stages, work.pads);
  write_padding(tuple_of(transposer_of(stages).turned), work.pads);
  if (first_row >= work.rows) return;

  const auto states = reduce_strip<PlanTile>(stages, work, first_row, strip_memory);
  const RowPass<SquareRowTeam, Squares<T, true>> pass{team,  work.width, measuring,
                                                      false, false,      {&square}};
  ROWFUSE_NO_UNROLL
  for (; col < cols; col += Index{gridDim.x} * block_side) {
    const Tile tile = tile_of(cols - col);
    const auto upper = fetch_operands(open_operands(cursors_of_turn(0, col)), tile, 0);
    const auto lower = fetch_operands(open_operands(cursors_of_turn(1, col)), tile, 0);
    typename Tile::Values values{};
    replay_stages<true>(stages, item<0>(states), upper, pass, tile, values);
    if (first_row + rows_at_once < work.rows)
      replay_stages<true>(stages, item<1>(states), lower, pass, tile, values);
    if (measuring) continue;
    __syncthreads();
    const Tile down = tile_of(work.rows - first_row);
    ROWFUSE_UNROLL
    for (int turn = 0; turn < turns_per_square; ++turn) {
      const Index own_col = col + turn * rows_at_once + threadIdx.y;
      write_turned(stages, square, {own_col, first_row + down.first_col(), work.rows},
                   own_col < cols, team, down);
    }
    if (!any_reduces<Stages>) break;
    __syncthreads();
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

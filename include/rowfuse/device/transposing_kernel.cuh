// The kernel of pipelines with a transposed output. A block takes a square of the matrix.
#pragma once

#include "../collective/block_teams.cuh"
#include "../collective/cluster_team.cuh"
#include "../core/config.cuh"
#include "../engine/recorded_states.cuh"
#include "../engine/square.cuh"
#include "../engine/turned_row.cuh"
#include "plan.cuh"
#include "work.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

struct TransposeWork {
  Index rows;
  RowWidth width;
  /// Of the stages that reduce.
  const StateRecord* records;
  bool measuring;
  /// From the last rows to the first, to start with what the kernel before has left in L2.
  bool backwards;
  /// Whether the transposed output has aligned packs, which takes a multiple of 8 rows.
  bool turns_aligned;
  bool pads;
  /// Its teams are rows.
  LookAhead look_ahead;
};

/// A block takes the rows of its square, and then the columns. A small input waits for each
/// thread's instructions in turn, so it has small squares, and one pack a thread.
template <class Tile>
struct SquareShape {
  using Team = SquareRowTeam<Tile::packs == 1 ? 4 : 8>;
  static constexpr int side = Tile::capacity(Team::width);
  static constexpr int turns = Tile::packs;
  static constexpr int rows_per_turn = side / turns;
  static constexpr int threads = Team::width * rows_per_turn;
};
static_assert(SquareShape<Tile<small_tile, true>>::side == block_side);

/// Waits until the square is whole. That barrier also serves its amax.
template <class Shape, class S>
ROWFUSE_DEVICE void finish_square([[maybe_unused]] const S& stage,
                                  [[maybe_unused]] const typename Shape::Team& team) {
  if constexpr (leaves_peak_to_square<S>) {
    constexpr int warps = Shape::threads / warp_size;
    __shared__ float peaks[warps];
    const unsigned thread = threadIdx.y * Shape::Team::width + threadIdx.x;
    const float of_warp = merge_warp(team.peak, AbsMax{});
    if (thread % warp_size == 0) peaks[thread / warp_size] = of_warp;
    __syncthreads();
    if (thread >= warp_size) return;
    const float peak = merge_warp(peaks[thread % warps], AbsMax{});
    if (thread == 0 && exact::to_bits(peak) > 0) raise_scale(amax_of(stage), peak);
  } else {
    __syncthreads();
  }
}

/// A plain copy has so little to do that it needs all the warps that a multiprocessor can hold.
template <class Stages>
inline constexpr int min_transposing_blocks = 2;
#if defined(__CUDA_ARCH__) && \
    (__CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000)
template <class T, class Target>
inline constexpr int min_transposing_blocks<Tuple<CopyTurned<T, Target>>> = sizeof(T) == 1 ? 4 : 2;
#endif

/// The squares of a strip of rows lie along x.
template <class Tile, class Stages>
static __global__ void __launch_bounds__(SquareShape<Tile>::threads, min_transposing_blocks<Stages>)
    transposing_kernel(const __grid_constant__ Stages stages, const TransposeWork work) {
  using T = TurnedElement<Stages>;
  using Shape = SquareShape<Tile>;
  extern __shared__ uint4 square_memory[];
  auto& square = *reinterpret_cast<Square<T, Shape::side>*>(square_memory);
  typename Shape::Team team;
  const Index strip =
      work.backwards ? gridDim.y * gridDim.z - 1 - cluster_index() : cluster_index();
  const Index first_row = strip * Shape::side;
  const Index first_col = Index{blockIdx.x} * Shape::side;
  const auto tile_of = [&](Index left) {
    return Tile(static_cast<int>(min(left, Index{Shape::side})), threadIdx.x, team.lanes());
  };
  const Tile tile = tile_of(work.width.cols - first_col);
  const auto start_turn = [&](Index row) {
    const auto cursors =
        cursors_at(stages, {row, first_col + tile.first_col(), work.width.cols}, row < work.rows);
    if (row < work.rows) prefetch_operands(cursors, tile, /*weights=*/row == 0);
    if (row < work.look_ahead.teams) prefetch_ahead(cursors, tile, work.look_ahead);
    return cursors;
  };
  const Index row = first_row + threadIdx.y;
  const Index last_row = row + (Shape::turns - 1) * Shape::rows_per_turn;
  const auto upper = start_turn(row);
  [[maybe_unused]] const auto lower = Shape::turns > 1 ? start_turn(last_row) : upper;
  take_turn();
  write_padding(stages, work.pads);
  write_padding(tuple_of(transposer_of(stages).turned), work.pads);
  if (first_row >= work.rows) return;

  const RowPass<typename Shape::Team, Squares<T, true, Shape::side>> pass{
      team, work.width, is_measuring<Stages>(work), {&square}};
  const auto fetch = [&](const auto& cursors, Index of_row) {
    return tuple_of(fetch_operands(open_operands(cursors), tile, 0),
                    read_records(static_cast<const StatesOf<Stages>*>(nullptr),
                                 work.records + min(of_row, work.rows - 1), work.rows));
  };
  const auto run = [&](const auto& fetched) {
    typename Tile::Values values{};
    replay_stages<true>(stages, item<1>(fetched), item<0>(fetched), pass, tile, values);
  };
  const auto first = fetch(upper, row);
  if constexpr (Shape::turns > 1) {
    const auto second = fetch(lower, last_row);
    run(first);
    if (first_row + Shape::rows_per_turn < work.rows) run(second);
  } else {
    run(first);
  }
  if (pass.measuring) return;

  finish_square<Shape>(transposer_of(stages), team);
  const auto write_down = [&](const auto& down) {
    ROWFUSE_UNROLL
    for (int turn = 0; turn < Shape::turns; ++turn) {
      const Index col = first_col + Index{turn} * Shape::rows_per_turn + threadIdx.y;
      write_turned(stages, square, {col, first_row + down.first_col(), work.rows},
                   col < work.width.cols, team, down);
    }
  };
  const Tile down = tile_of(work.rows - first_row);
  if (!Tile::aligned || work.turns_aligned) {
    write_down(down);
  } else if constexpr (Tile::aligned) {
    write_down(detail::Tile<Tile::packs, false>(down));
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

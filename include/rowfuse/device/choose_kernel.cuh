// Which kernel serves a launch. A pipeline that reduces has ten, and any other up to six. One
// that takes two passes runs the same kernel twice, after a small one that resets its scales,
// unless launch_tensor.cuh can take it.
#pragma once

#include <type_traits>

#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../engine/element_tile.cuh"
#include "enqueue.cuh"
#include "grid.cuh"
#include "kernel_facts.cuh"
#include "kernels.cuh"
#include "placement.cuh"
#include "plan.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class Tile, class Team, class Stages>
static Kernel* in_registers() {
  static Kernel kernel{register_kernel<Tile, Team, Stages>,
                       std::is_base_of_v<ClusterLayout<Team>, Team>, Tile::shifts};
  return &kernel;
}

/// The kernel of misaligned rows, launched for its PackTeams.
template <class Stages>
static Kernel* of_single_packs() {
  static Kernel kernel{register_kernel<Tile<small_tile, false>, AnyLeanTeam, Stages>, true, true};
  return &kernel;
}

template <class Stages>
static Kernel* wide() {
  static Kernel kernel{wide_kernel<Tile<large_tile, true>, Stages>, true};
  return &kernel;
}

/// A call of two passes has its tenth kernel already, and so goes without the aligned one.
template <bool Aligned, class Stages>
static Kernel* rereading() {
  constexpr bool aligned = Aligned && !takes_two_passes<Stages>;
  static Kernel kernel{reread_kernel<Tile<large_tile, aligned>, Stages>, true, !aligned};
  return &kernel;
}

/// Calls `pass(measuring)` for each pass, after a small kernel that resets the scales if two.
template <class Stages, class Pass>
static Status launch_passes([[maybe_unused]] const Stages& stages,
                            [[maybe_unused]] const LaunchOptions& options, Pass pass) {
  if constexpr (takes_two_passes<Stages>) {
    static Kernel reset{reset_kernel<Stages>};
    cudaError_t error = launch_plain(reset, &stages, small_grid, options);
    if (error == cudaSuccess) error = pass(true);
    if (error != cudaSuccess) return launch_status(error);
  }
  return launch_status(pass(false));
}

template <class Stages>
static Kernels kernels_of_segments(const Grid& grid, bool aligned) {
  if (!aligned) {
    return {grid.packs == 1 ? in_registers<ElementTile, AnyTeam, Stages>()
                            : in_registers<Tile<small_tile, false>, AnyTeam, Stages>()};
  }
  if constexpr (gains_from_large_tiles(column_cost<Stages>)) {
    if (grid.packs == large_tile) return {in_registers<Tile<large_tile, true>, AnyTeam, Stages>()};
  }
  return {grid.packs == 1 ? in_registers<Tile<1, true>, AnyTeam, Stages>()
                          : in_registers<Tile<small_tile, true>, AnyTeam, Stages>()};
}

/// For rows that take more than a warp, or four packs.
template <class Stages>
static Kernels kernels_of_wide_rows(const Plan& plan, const Grid& grid, bool aligned) {
  Kernel* const block = in_registers<Tile<large_tile, true>, LeanBlockTeam, Stages>();
  if (plan.packs_per_thread == large_tile) {
    Kernel* const reread = aligned ? rereading<true, Stages>() : rereading<false, Stages>();
    // Rereading a row that fits sums it in the same order.
    if (!aligned || plan.residence == Residence::reread) return {reread, reread};
    return {plan.parts > 1 ? reread : block, wide<Stages>()};
  }
  if (grid.packs == large_tile) return {block};
  if (grid.teams_per_block > 1)
    return {in_registers<Tile<small_tile, true>, SharingTeam, Stages>()};
  return {plan.threads_per_row <= HalfBlockTeam::max_size
              ? in_registers<Tile<small_tile, true>, HalfBlockTeam, Stages>()
              : in_registers<Tile<small_tile, true>, BlockTeam, Stages>(),
          in_registers<Tile<small_tile, true>, ClusterTeam, Stages>()};
}

template <class Stages>
static Kernels choose_kernels([[maybe_unused]] const Plan& plan, [[maybe_unused]] const Grid& grid,
                              bool aligned) {
  if constexpr (runs_in_squares<Stages>) {
    return {aligned ? in_registers<Tile<large_tile, true>, SquareTeam, Stages>()
                    : in_registers<Tile<large_tile, false>, SquareTeam, Stages>()};
  } else if constexpr (any_reduces<Stages>) {
    if (grid.packs == 1) return {of_single_packs<Stages>(), of_single_packs<Stages>()};
    const bool small = plan.packs_per_thread == small_tile;
    if (small && !aligned) return {in_registers<Tile<small_tile, false>, AnyLeanTeam, Stages>()};
    if constexpr (!any_keeps_row<Stages>) {
      if (!small || plan.threads_per_row > warp_size)
        return kernels_of_wide_rows<Stages>(plan, grid, aligned);
    }
    return {in_registers<Tile<small_tile, true>, LaneTeam, Stages>()};
  } else {
    return kernels_of_segments<Stages>(grid, aligned);
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

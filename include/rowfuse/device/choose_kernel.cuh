// Which kernel serves a launch. A pipeline that reduces has nine, and any other up to four. One
// that takes two passes runs the same kernel twice, after a small one that resets its scales.
#pragma once

#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "grid.cuh"
#include "kernel_facts.cuh"
#include "kernels.cuh"
#include "plan.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <int Packs, bool Aligned, class Team, class Stages>
static Kernel* in_registers() {
  static Kernel kernel{
      reinterpret_cast<const void*>(register_kernel<Tile<Packs, Aligned>, Team, Stages>)};
  return &kernel;
}

template <class Stages>
static Kernel* rereading() {
  static Kernel kernel{
      reinterpret_cast<const void*>(reread_kernel<Tile<large_tile, false>, Stages>)};
  return &kernel;
}

template <class Stages>
static Kernel* resetting() {
  static Kernel kernel{reinterpret_cast<const void*>(reset_kernel<Stages>)};
  return &kernel;
}

/// A kernel, and its twin that spreads each row over a cluster, if it has one.
struct Kernels {
  Kernel* plain;
  Kernel* spread = nullptr;
};

template <int Packs, class Team, class Stages>
static Kernels with_cluster_twin() {
  return {in_registers<Packs, true, Team, Stages>(),
          in_registers<Packs, true, ClusterTeam, Stages>()};
}

template <class Stages>
static Kernels choose_kernels([[maybe_unused]] const Plan& plan, [[maybe_unused]] const Grid& grid,
                              bool aligned) {
  if constexpr (runs_in_squares<Stages>) {
    return {aligned ? in_registers<large_tile, true, SquareTeam, Stages>()
                    : in_registers<large_tile, false, SquareTeam, Stages>()};
  } else if constexpr (any_reduces<Stages>) {
    if (plan.packs_per_thread == large_tile) {
      // Rereading a row that fits sums it in the same order.
      if (!aligned || plan.residence == Residence::reread) return {rereading<Stages>()};
      return with_cluster_twin<large_tile, BlockTeam, Stages>();
    }
    if (aligned) {
      if (plan.threads_per_row <= warp_size)
        return {in_registers<small_tile, true, LaneTeam, Stages>()};
      if (grid.teams_per_block > 1) return {in_registers<small_tile, true, SharingTeam, Stages>()};
      return plan.threads_per_row <= HalfBlockTeam::max_size
                 ? with_cluster_twin<small_tile, HalfBlockTeam, Stages>()
                 : with_cluster_twin<small_tile, BlockTeam, Stages>();
    }
    return {in_registers<small_tile, false, AnyTeam, Stages>()};
  } else {
    if (!aligned) return {in_registers<small_tile, false, AnyTeam, Stages>()};
    if constexpr (gains_from_large_tiles(column_cost<Stages>)) {
      if (grid.packs == large_tile) return {in_registers<large_tile, true, AnyTeam, Stages>()};
    }
    return {grid.packs == 1 ? in_registers<1, true, AnyTeam, Stages>()
                            : in_registers<small_tile, true, AnyTeam, Stages>()};
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

// Quantizes a small tensor by its own peak in one kernel, whose cluster holds all of it.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <optional>

#include "../collective/tensor_team.cuh"
#include "../core/config.cuh"
#include "choose_kernel.cuh"
#include "enqueue.cuh"
#include "residency.cuh"
#include "work.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// For aligned packs. Gives nothing if no cluster can hold the tensor.
template <class Stages>
static std::optional<cudaError_t> launch_whole_tensor(const Stages& stages, Index rows, Index cols,
                                                      const Plan& plan,
                                                      const LaunchOptions& options) {
  using Own = Tile<small_tile, true>;
  constexpr int lanes = TensorTeam::lanes_per_segment;
  static_assert(Own::capacity(lanes) == block_side, "share_of cuts a row as for squares");
  const Index per_row = std::max<Index>(divide_up(cols, block_side), 1);
  Grid segments{lanes, 1, per_row, block_side, rows * per_row, small_tile};
  if (segments.teams > portable_cluster_size * max_team_size / lanes) return {};

  Kernel& kernel = *in_registers<Own, TensorTeam, Stages>();
  KernelFacts facts{};
  bool clusters = false;
  if (const cudaError_t error = has_portable_clusters(kernel, options.stream, facts, clusters);
      error != cudaSuccess)
    return error;
  if (!clusters) return {};

  segments.padding_jobs = padding_jobs(stages);
  Work work = work_of<Stages>(rows, cols, plan, segments);
  work.early_teams = static_cast<unsigned>(segments.teams);
  Grid cluster = segments;
  cluster.team_size =
      static_cast<int>(round_up(segments.teams * lanes, Index{portable_cluster_size} * warp_size));
  cluster.teams = 1;
  void* arguments[] = {const_cast<Stages*>(&stages), &work};
  return enqueue(kernel, arguments, shape_of(kernel, cluster, portable_cluster_size),
                 is_dependent(options, facts), options.stream);
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

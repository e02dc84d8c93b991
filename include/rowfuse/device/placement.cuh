// Which of a launch's kernels runs on the current device, and on how many blocks.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>

#include "../core/config.cuh"
#include "../engine/layout.cuh"
#include "enqueue.cuh"
#include "few_rows.cuh"
#include "grid.cuh"
#include "kernel_facts.cuh"
#include "residency.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// A kernel, and one that spreads each row over blocks, if there is one. They are the same if it
/// takes any number of blocks. Else, for a row of several parts, the plain one rereads and can take
/// fewer blocks.
struct Kernels {
  Kernel* plain;
  Kernel* spread = nullptr;
};

struct Placement {
  Kernel* kernel;
  KernelFacts facts;
  int blocks_per_team;
  /// If fewer than all, each goes on to further rows.
  Index teams_at_once;
  LaunchShape shape;
};

/// `with_cut_parts`, as far as the stream has clusters.
static inline cudaError_t cut_parts(Kernel& kernel, cudaStream_t stream, Grid& grid) {
  KernelFacts facts{};
  if (const cudaError_t error = get_facts(kernel, facts); error != cudaSuccess) return error;
  int parts = with_cut_parts(grid, max_cluster_size, facts.multiprocessors).parts;
  if (parts == grid.parts) return cudaSuccess;
  const cudaError_t error = fit_cluster(kernel, facts, stream, parts);
  grid = with_cut_parts(grid, parts, facts.multiprocessors);
  return error;
}

/// A cluster for each team, if the device has them and the rows gain.
static inline cudaError_t choose_cluster_size(Kernels kernels, const Grid& grid, ColumnCost column,
                                              cudaStream_t stream, Placement& place) {
  place.kernel = kernels.plain;
  place.blocks_per_team = 1;
  cudaError_t error = get_facts(*kernels.plain, place.facts);
  if (error != cudaSuccess || kernels.spread == nullptr || !place.facts.has_sm90_features())
    return error;
  const int wanted = grid.parts > 1 || kernels.spread == kernels.plain
                         ? grid.parts
                         : cluster_size_for(grid, column, place.facts.multiprocessors);
  if (wanted == 1) return error;

  KernelFacts facts{};
  error = get_facts(*kernels.spread, facts);
  int size = wanted;
  if (error == cudaSuccess) error = fit_cluster(*kernels.spread, facts, stream, size);
  place.blocks_per_team = size;
  if (size > 1 && (size == wanted || grid.parts == 1)) {
    place.kernel = kernels.spread;
    place.facts = facts;
  }
  return error;
}

/// For a launch whose blocks need not all run at once.
static inline cudaError_t place_freely(Kernels kernels, Grid grid, ColumnCost column,
                                       cudaStream_t stream, Placement& place) {
  cudaError_t error = choose_cluster_size(kernels, grid, column, stream, place);
  const bool stays = place.kernel != kernels.plain && gains_from_staying(grid, column);
  if (error == cudaSuccess && stays &&
      grid.teams * grid.parts > 2 * Index{place.facts.multiprocessors}) {
    int clusters = 0;
    error = count_resident_clusters(*place.kernel, shape_of(*place.kernel, grid, grid.parts),
                                    stream, clusters);
    grid.teams = teams_at_once(grid.teams, clusters);
  }
  place.teams_at_once = grid.teams;
  place.shape = shape_of(*place.kernel, grid, place.blocks_per_team);
  return error;
}

/// A few rows at a time over all multiprocessors. They stay in registers if two fit there, so that
/// one has work while the other waits for its sums.
static inline cudaError_t place_over_device(Kernels kernels, const Grid& grid, cudaStream_t stream,
                                            Placement& place) {
  int blocks = 0;
  for (Kernel* const kernel : {kernels.spread, kernels.plain}) {
    place.kernel = kernel;
    cudaError_t error = get_facts(*kernel, place.facts);
    if (error == cudaSuccess) {
      error = cudaOccupancyMaxActiveBlocksPerMultiprocessor(
          &blocks, kernel->function, grid.team_size, kernel->shared_bytes(grid.team_size));
    }
    // This comes second, by when the runtime has given the thread a context.
    int multiprocessors = 0;
    if (error == cudaSuccess) error = count_multiprocessors(stream, multiprocessors);
    if (error != cudaSuccess) return error;
    blocks =
        cooperative_blocks(blocks * std::min<int>(multiprocessors, place.facts.multiprocessors));
    if (grid.parts * std::min<Index>(grid.teams, 2) <= blocks) break;
  }
  place.blocks_per_team =
      place.kernel == kernels.plain ? blocks_per_reread_row(grid, blocks) : grid.parts;
  place.teams_at_once = teams_at_once(grid.teams, blocks / place.blocks_per_team);
  place.shape = {dim3(place.blocks_per_team, static_cast<unsigned>(place.teams_at_once)),
                 dim3(grid.team_size), Together::all};
  return cudaSuccess;
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

// Runs a pipeline on the GPU.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>

#include "../core/config.cuh"
#include "../core/pipeline.cuh"
#include "../core/status.cuh"
#include "../engine/layout.cuh"
#include "choose_kernel.cuh"
#include "grid.cuh"
#include "kernel_facts.cuh"
#include "kernels.cuh"
#include "options.cuh"
#include "plan.cuh"
#include "prefetch_plan.cuh"
#include "prepare.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

inline dim3 grid_shape(const Grid& grid, Index block_size, int cluster_size) {
  constexpr Index max_height = 65535;
  const Index idle =
      grid.padding_jobs == 0
          ? 0
          : std::min(divide_up(grid.padding_jobs, block_size), max_padding_blocks) / cluster_size;
  const Index count = std::max(grid.blocks() + idle, min_launch_size);
  if (cluster_size == 1) return {static_cast<unsigned>(count)};
  const Index depth = divide_up(count, max_height);
  return {static_cast<unsigned>(cluster_size), static_cast<unsigned>(divide_up(count, depth)),
          static_cast<unsigned>(depth)};
}

/// The kernel that a launch takes, and the blocks that share each team's work.
struct Choice {
  Kernel* kernel;
  KernelFacts facts;
  int cluster_size;
};

static inline cudaError_t choose(Kernels kernels, const Grid& grid, ColumnCost column,
                                 Choice& choice) {
  choice = {kernels.plain, {}, 1};
  cudaError_t error = get_facts(*kernels.plain, choice.facts);
  if (error != cudaSuccess || kernels.spread == nullptr || !choice.facts.has_sm90_features())
    return error;
  const int wanted = grid.parts > 1 || kernels.rereads
                         ? grid.parts
                         : cluster_size_for(grid, column, choice.facts.multiprocessors);
  if (wanted == 1) return error;

  KernelFacts facts{};
  error = get_facts(*kernels.spread, facts);
  int size = std::min(wanted, max_cluster_size);
  while (size > facts.cluster_size && size > 1) size /= 2;
  const bool fits = size == wanted || grid.parts == 1;
  // With parts, the plain kernel rereads.
  if (size > 1)
    choice = fits ? Choice{kernels.spread, facts, size} : Choice{kernels.plain, choice.facts, size};
  return error;
}

/// Launches `function` over `grid`, each team over `cluster_size` blocks.
static inline cudaError_t launch_kernel(const void* function, void** arguments, const Grid& grid,
                                        int cluster_size, bool dependent, cudaStream_t stream) {
  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config{};
  const Index warps_per_block =
      divide_up(grid.team_size / warp_size, grid.parts > 1 ? 1 : cluster_size);
  config.blockDim = cluster_size > 1 ? dim3(static_cast<unsigned>(warps_per_block * warp_size))
                                     : dim3(grid.team_size, grid.teams_per_block);
  config.gridDim = grid_shape(grid, Index{config.blockDim.x} * config.blockDim.y, cluster_size);
  config.stream = stream;
  config.attrs = attributes;
  if (dependent) {
    cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
  }
  if (cluster_size > portable_cluster_size) {
    // Set each time, because cudaDeviceReset forgets it.
    if (const cudaError_t error = allow_large_clusters(function); error != cudaSuccess)
      return error;
  }
  if (cluster_size > 1) {
    cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = cudaLaunchAttributeClusterDimension;
    attribute.val.clusterDim = {config.gridDim.x, 1, 1};
  }
  return cudaLaunchKernelExC(&config, function, arguments);
}

/// Launches a kernel of one parameter, without clusters.
static inline cudaError_t launch_plain(Kernel& kernel, const void* parameter, const Grid& grid,
                                       const LaunchOptions& options) {
  KernelFacts facts{};
  if (const cudaError_t error = get_facts(kernel, facts); error != cudaSuccess) return error;
  void* arguments[] = {const_cast<void*>(parameter)};
  return launch_kernel(kernel.function, arguments, grid, 1,
                       options.dependent_launch && facts.has_sm90_features(), options.stream);
}

template <class Stages>
static cudaError_t launch_pass(const Stages& stages, Kernels kernels, const Grid& grid, Work work,
                               const LaunchOptions& options) {
  Choice choice{};
  if (const cudaError_t error = choose(kernels, grid, column_cost<Stages>, choice);
      error != cudaSuccess)
    return error;
  const KernelFacts facts = choice.facts;
  const bool dependent = options.dependent_launch && facts.has_sm90_features();
  work.clustered = choice.cluster_size > 1;
  const Prefetch prefetch = plan_prefetch(
      grid, column_cost<Stages>, facts, dependent && (work.measuring || !takes_two_passes<Stages>));
  work.early_teams = prefetch.early;
  // Two passes are served best by leaving L2 to what the first has read.
  if constexpr (!takes_two_passes<Stages>)
    work.look_ahead = plan_look_ahead(stages, grid, prefetch.look_ahead);
  void* arguments[] = {const_cast<Stages*>(&stages), &work};
  return launch_kernel(choice.kernel->function, arguments, grid, choice.cluster_size, dependent,
                       options.stream);
}

/// The Status carries the error, so the caller's next cudaGetLastError() should not.
static inline Status launch_status(cudaError_t error) {
  if (error != cudaSuccess) static_cast<void>(cudaGetLastError());
  return Status::from_cuda(error);
}

template <class Stages>
static Status launch_stages(const Stages& stages, Index rows, Index cols, const Plan& plan,
                            const LaunchOptions& options) {
  const bool aligned = has_aligned_packs(stages, cols);
  Grid grid = runs_in_squares<Stages> ? grid_of_squares(rows, cols)
              : any_reduces<Stages>   ? grid_of_rows(rows, cols, plan)
                                      : grid_of_segments(rows, cols, column_cost<Stages>, aligned);
  if (any_grouped<Stages> || takes_two_passes<Stages>) grid = with_paired_lanes(grid);
  grid.padding_jobs = padding_jobs(stages);
  if (grid.blocks() + max_padding_blocks >= IndexDivisor::limit) {
    return Status::failure(StatusCode::unsupported, "input", "needs 2^31 thread blocks or more");
  }
  const Kernels kernels = choose_kernels<Stages>(plan, grid, aligned);
  const Index segment_cols =
      runs_in_squares<Stages> ? block_side : Index{grid.team_size} * grid.packs * pack_size;
  Work work{grid.teams,
            rows,
            RowWidth(cols),
            static_cast<unsigned>(grid.segments_per_row),
            IndexDivisor(grid.segments_per_row),
            static_cast<int>(cols - (grid.segments_per_row - 1) * segment_cols),
            plan.parts,
            part_cols(plan, cols),
            /*clustered=*/false,
            grid.padding_jobs > 0,
            /*measuring=*/true,
            0,
            {}};

  cudaError_t error = cudaSuccess;
  if constexpr (takes_two_passes<Stages>) {
    error = launch_plain(*resetting<Stages>(), &stages, small_grid, options);
    if (error == cudaSuccess) error = launch_pass(stages, kernels, grid, work, options);
  }
  work.measuring = false;
  if (error == cudaSuccess) error = launch_pass(stages, kernels, grid, work, options);
  return launch_status(error);
}

}  // namespace detail

/// Queues a pipeline on the current device: one kernel, or three if rows share a computed scale.
/// Never throws, prints or synchronizes.
template <class... Stages>
static Status launch(const Pipeline<Stages...>& pipeline, const LaunchOptions& options = {}) {
  const auto run = [&](const auto& stages, Index rows, Index cols, const Plan& plan) {
    return detail::launch_stages(stages, rows, cols, plan, options);
  };
  return detail::check_and_run(pipeline, options.plan, run);
}

ROWFUSE_NAMESPACE_END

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
#include "prepare.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

static inline cudaError_t launch_kernel(Kernels kernels, const void* stages, const Grid& grid,
                                        Index cols, ColumnCost column,
                                        const LaunchOptions& options) {
  KernelFacts facts{};
  if (const cudaError_t error = get_facts(*kernels.plain, facts); error != cudaSuccess)
    return error;
  const bool dependent = options.dependent_launch && facts.has_sm90_features();
  const int cluster_size = kernels.spread != nullptr && facts.has_sm90_features()
                               ? cluster_size_for(grid, column, facts.multiprocessors)
                               : 1;

  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(std::max(grid.blocks(), min_launch_size)));
  config.blockDim = dim3(grid.team_size, grid.teams_per_block);
  config.stream = options.stream;
  config.attrs = attributes;
  if (dependent) {
    cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
  }
  if (cluster_size > 1) {
    const Index warps_per_block = divide_up(grid.team_size / warp_size, cluster_size);
    config.blockDim = dim3(static_cast<unsigned>(warps_per_block * warp_size));
    config.gridDim =
        dim3(cluster_size, static_cast<unsigned>(std::max(grid.teams, min_launch_size)));
    cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = cudaLaunchAttributeClusterDimension;
    attribute.val.clusterDim = {config.gridDim.x, 1, 1};
  }

  Work work{grid.teams, RowWidth(cols), plan_prefetch(grid, column, facts, dependent),
            static_cast<unsigned>(grid.segments_per_row), IndexDivisor(grid.segments_per_row)};
  void* arguments[] = {const_cast<void*>(stages), &work};
  const Kernel* const kernel = cluster_size > 1 ? kernels.spread : kernels.plain;
  return cudaLaunchKernelExC(&config, kernel->function, arguments);
}

template <class Stages>
static Status launch_stages(const Stages& stages, Index rows, Index cols, const Plan& plan,
                            const LaunchOptions& options) {
  const Grid grid =
      any_reduces<Stages> ? grid_of_rows(rows, cols, plan) : grid_of_segments(rows, cols);
  if (grid.blocks() >= IndexDivisor::limit) {
    return Status::failure(StatusCode::unsupported, "input", "needs 2^31 thread blocks or more");
  }
  const Kernels kernels = choose_kernels<Stages>(plan, grid, has_aligned_packs(stages, cols));
  const cudaError_t error =
      launch_kernel(kernels, &stages, grid, cols, column_cost(stages), options);
  // The Status carries the error, so the caller's next cudaGetLastError() should not.
  if (error != cudaSuccess) static_cast<void>(cudaGetLastError());
  return Status::from_cuda(error);
}

}  // namespace detail

/// Queues a pipeline as one kernel on the current device. Never throws, prints or synchronizes.
template <class... Stages>
static Status launch(const Pipeline<Stages...>& pipeline, const LaunchOptions& options = {}) {
  const auto run = [&](const auto& stages, Index rows, Index cols, const Plan& plan) {
    return detail::launch_stages(stages, rows, cols, plan, options);
  };
  return detail::check_and_run(pipeline, options.plan, run);
}

ROWFUSE_NAMESPACE_END

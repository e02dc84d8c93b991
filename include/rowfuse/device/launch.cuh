// Runs a pipeline on the GPU.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>

#include "../core/config.cuh"
#include "../core/pipeline.cuh"
#include "../core/status.cuh"
#include "../engine/layout.cuh"
#include "choose_kernel.cuh"
#include "enqueue.cuh"
#include "grid.cuh"
#include "kernel_facts.cuh"
#include "kernels.cuh"
#include "options.cuh"
#include "plan.cuh"
#include "prefetch_plan.cuh"
#include "prepare.cuh"
#include "workspace.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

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

/// Spreads a few rows at a time over all multiprocessors.
static inline cudaError_t launch_over_device(Kernel& kernel, const void* stages, const Grid& grid,
                                             ColumnCost column, Work work,
                                             const LaunchOptions& options) {
  KernelFacts facts{};
  if (const cudaError_t error = get_facts(kernel, facts); error != cudaSuccess) return error;
  const bool dependent = options.dependent_launch && facts.has_sm90_features();
  const Wave wave = wave_of(grid, column, facts.multiprocessors * facts.resident_blocks,
                            Index{facts.l2_megabytes} << 20);
  void* arguments[] = {const_cast<void*>(stages), &work};
  work.clears = true;
  if (const cudaError_t error = enqueue(
          kernel.function, arguments, {dim3(min_launch_size), dim3(max_team_size), Together::none},
          dependent, options.stream);
      error != cudaSuccess)
    return error;
  work.clears = false;
  work.blocks_per_row = static_cast<short>(wave.blocks_per_row);
  work.early_teams = dependent ? wave.rows : 0;
  work.look_ahead.teams = wave.cached ? grid.teams : 0;
  return enqueue(kernel.function, arguments,
                 {dim3(wave.blocks_per_row, wave.rows), dim3(grid.team_size), Together::all},
                 dependent, options.stream);
}

template <class Stages>
static cudaError_t launch_pass(const Stages& stages, Kernels kernels, const Grid& grid, Work work,
                               const LaunchOptions& options) {
  if (work.boxes != nullptr) {
    const cudaError_t error =
        launch_over_device(*kernels.plain, &stages, grid, column_cost<Stages>, work, options);
    // A green context has fewer multiprocessors than its device. Clusters give the same bits.
    if (error != cudaErrorCooperativeLaunchTooLarge) return error;
    static_cast<void>(cudaGetLastError());
    work.boxes = nullptr;
  }
  Choice choice{};
  if (const cudaError_t error = choose(kernels, grid, column_cost<Stages>, choice);
      error != cudaSuccess)
    return error;
  const KernelFacts facts = choice.facts;
  const bool dependent = options.dependent_launch && facts.has_sm90_features();
  work.blocks_per_row = static_cast<short>(choice.cluster_size);
  const Prefetch prefetch = plan_prefetch(
      grid, column_cost<Stages>, facts, dependent && (work.measuring || !takes_two_passes<Stages>));
  work.early_teams = prefetch.early;
  // Two passes are served best by leaving L2 to what the first has read.
  if constexpr (!takes_two_passes<Stages>)
    work.look_ahead = plan_look_ahead(stages, grid, prefetch.look_ahead);
  void* arguments[] = {const_cast<Stages*>(&stages), &work};
  return enqueue(choice.kernel->function, arguments, shape_of(grid, choice.cluster_size), dependent,
                 options.stream);
}

template <class Stages>
static Status launch_stages(const Stages& stages, Index rows, Index cols, const Plan& plan,
                            Mailboxes* boxes, const LaunchOptions& options) {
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
            aligned ? 0 : count_inner_rows(stages, rows),
            /*early_teams=*/0,
            static_cast<short>(plan.parts),
            /*blocks_per_row=*/1,
            grid.padding_jobs > 0,
            /*measuring=*/true,
            /*clears=*/false,
            part_cols(plan, cols),
            boxes,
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

/// Queues a pipeline on the current device: one kernel, or more if rows share a computed scale or
/// need a workspace. Never throws, prints or synchronizes.
template <class... Stages>
static Status launch(const Pipeline<Stages...>& pipeline, const LaunchOptions& options = {}) {
  const auto run = [&](const auto& stages, Index rows, Index cols, const Plan& plan) {
    const auto with = [&](void* memory) {
      return detail::launch_stages(stages, rows, cols, plan,
                                   static_cast<detail::Mailboxes*>(memory), options);
    };
    const Index bytes = detail::any_reduces<detail::Tuple<Stages...>> ? workspace_bytes(plan) : 0;
    return bytes == 0 ? with(nullptr) : detail::with_workspace(bytes, options, with);
  };
  return detail::check_and_run(pipeline, options, run);
}

ROWFUSE_NAMESPACE_END

// Runs a pipeline whose rows are independent on the GPU.
#pragma once

#include <cuda_runtime.h>

#include <optional>
#include <utility>

#include "../core/config.cuh"
#include "../core/status.cuh"
#include "../engine/layout.cuh"
#include "choose_kernel.cuh"
#include "enqueue.cuh"
#include "few_rows.cuh"
#include "grid.cuh"
#include "kernel_facts.cuh"
#include "launch_tensor.cuh"
#include "options.cuh"
#include "placement.cuh"
#include "plan.cuh"
#include "prefetch_plan.cuh"
#include "workspace.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class Stages>
static cudaError_t launch_placed(const Stages& stages, const Placement& place, const Grid& grid,
                                 Work work, const LaunchOptions& options) {
  const bool dependent = is_dependent(options, place.facts);
  const Prefetch prefetch =
      plan_prefetch(grid, column_cost<Stages>, place.facts,
                    dependent && (work.measuring || !takes_two_passes<Stages>));
  work.own_parts = grid.parts / place.blocks_per_team;
  work.early_teams = prefetch.early;
  // Two passes are served best by leaving L2 to what the first has read.
  if constexpr (!takes_two_passes<Stages>) {
    const Index of_round = look_ahead_in_rounds(place.teams_at_once, work.boxes != nullptr);
    work.look_ahead = plan_look_ahead(
        stages, grid, place.teams_at_once < grid.teams ? of_round : prefetch.look_ahead);
  }
  void* arguments[] = {const_cast<Stages*>(&stages), &work};
  return enqueue(*place.kernel, arguments, place.shape, dependent, options.stream);
}

/// By the rereading kernel, because a call may have no more than ten.
static inline cudaError_t clear_mailboxes(Kernel& reread, const void* stages, Work work,
                                          bool dependent, cudaStream_t stream) {
  work.clears = true;
  void* arguments[] = {const_cast<void*>(stages), &work};
  return enqueue(reread, arguments, shape_of_clusters(min_launch_size, 1, dim3(max_team_size)),
                 dependent, stream);
}

template <class Stages>
static cudaError_t launch_pass(const Stages& stages, Kernels kernels, Grid grid, Work work,
                               const LaunchOptions& options) {
  if (kernels.plain == kernels.spread) {
    if (const cudaError_t error = cut_parts(*kernels.plain, options.stream, grid);
        error != cudaSuccess)
      return error;
    work.cuts = static_cast<unsigned char>(grid.cuts);
  }
  Placement place{};
  cudaError_t error = work.boxes != nullptr
                          ? place_over_device(kernels, grid, options.stream, place)
                          : place_freely(kernels, grid, column_cost<Stages>, options.stream, place);
  if (error == cudaSuccess && work.boxes != nullptr) {
    error = clear_mailboxes(*kernels.plain, &stages, work, is_dependent(options, place.facts),
                            options.stream);
  }
  return error == cudaSuccess ? launch_placed(stages, place, grid, work, options) : error;
}

/// Gives each pack of misaligned rows a thread of its own, if they gain.
template <class Stages>
static cudaError_t spread_packs(const Plan& plan, cudaStream_t stream, Grid& grid) {
  if (!gains_from_single_packs(grid, plan, column_cost<Stages>)) return cudaSuccess;
  KernelFacts facts{};
  bool clusters = false;
  const cudaError_t error =
      has_portable_clusters(*of_single_packs<Stages>(), stream, facts, clusters);
  grid = with_single_packs(grid, column_cost<Stages>,
                           any_keeps_row<Stages> ? warp_size : max_team_size, clusters);
  return error;
}

template <class Stages>
static Status launch_stages(const Stages& stages, Index rows, Index cols, const Plan& plan,
                            Mailboxes* boxes, const LaunchOptions& options) {
  bool aligned = has_aligned_packs(stages, cols);
  if ((!aligned || cols < min_cols_per_block / 2) && is_flat(stages)) {
    cols *= std::exchange(rows, 1);
    aligned = has_aligned_packs(stages, cols, /*one_row=*/true);
  }
  if constexpr (can_hold_tensor<Stages>) {
    if (const auto error =
            aligned ? launch_whole_tensor(stages, rows, cols, plan, options) : std::nullopt)
      return launch_status(*error);
  }
  Grid grid = runs_in_squares<Stages> ? grid_of_squares(rows, cols)
              : any_reduces<Stages>
                  ? grid_of_rows(rows, cols, plan, aligned)
                  : grid_of_segments(rows, cols, column_cost<Stages>, aligned,
                                     takes_two_passes<Stages> || any_records_peak<Stages>);
  if constexpr (any_reduces<Stages>) {
    const cudaError_t error =
        aligned ? cudaSuccess : spread_packs<Stages>(plan, options.stream, grid);
    if (error != cudaSuccess) return launch_status(error);
  }
  if (needs_paired_lanes<Stages>) grid = with_paired_lanes(grid);
  if (any_reduces<Stages> && aligned && any_grouped<Stages>)
    grid = doubled_if_it_pays(grid, column_cost<Stages>);
  if (!aligned && can_take_short_rows<Stages>) grid = with_short_rows(grid);
  grid.padding_jobs = padding_jobs(stages);
  if (grid.blocks() + max_padding_blocks >= IndexDivisor::limit) {
    return Status::failure(StatusCode::unsupported, "input", "needs 2^31 thread blocks or more");
  }
  const Kernels kernels = choose_kernels<Stages>(plan, grid, aligned);
  Work work = work_of<Stages>(rows, cols, plan, grid);
  work.boxes = boxes;
  return launch_passes(stages, options, [&](bool measuring) {
    work.measuring = measuring;
    return launch_pass(stages, kernels, grid, work, options);
  });
}

template <class Stages>
static Status launch_rows(const Stages& stages, Index rows, Index cols, const Plan& plan,
                          const LaunchOptions& options) {
  return with_workspace(
      any_reduces<Stages> ? workspace_bytes(plan) : 0, options, [&](void* memory) {
        return launch_stages(stages, rows, cols, plan, static_cast<Mailboxes*>(memory), options);
      });
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

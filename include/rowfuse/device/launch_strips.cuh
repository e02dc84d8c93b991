// Runs a pipeline with a transposed output on the GPU.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>

#include "../core/config.cuh"
#include "../core/status.cuh"
#include "../engine/layout.cuh"
#include "choose_kernel.cuh"
#include "enqueue.cuh"
#include "placement.cuh"
#include "prefetch_plan.cuh"
#include "strip_kernel.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <int Packs, bool Aligned, class Stages>
static Kernel* in_strips() {
  static Kernel kernel{reinterpret_cast<const void*>(strip_kernel<Tile<Packs, Aligned>, Stages>),
                       any_reduces<Stages>, false, sizeof(Square<TurnedElement<Stages>>)};
  return &kernel;
}

template <class Stages>
static Kernel* choose_strip_kernel([[maybe_unused]] const Plan& plan, bool aligned) {
  if constexpr (any_reduces<Stages>) {
    if (plan.packs_per_thread == large_tile) {
      return aligned ? in_strips<large_tile, true, Stages>()
                     : in_strips<large_tile, false, Stages>();
    }
  }
  return aligned ? in_strips<small_tile, true, Stages>() : in_strips<small_tile, false, Stages>();
}

template <class Stages>
static cudaError_t launch_strip_pass(const Stages& stages, Kernel& kernel, StripWork work,
                                     const LaunchOptions& options) {
  KernelFacts facts{};
  if (const cudaError_t error = get_facts(kernel, facts); error != cudaSuccess) return error;
  const Index strips = divide_up(work.rows, block_side);
  const Index squares = std::max<Index>(divide_up(work.width.cols, block_side), 1);
  if constexpr (!any_reduces<Stages>) {
    const Index row_bytes = std::max<Index>(work.width.cols * column_cost<Stages>.bits_read / 8, 1);
    const Index ahead = look_ahead_distance(facts) / row_bytes / block_side * block_side;
    work.look_ahead = look_ahead_by(stages, ahead == 0 ? 0 : work.rows - ahead, ahead, 0);
  }
  void* arguments[] = {const_cast<Stages*>(&stages), &work};
  return with_clusters_that_fit([&](int largest) {
    int blocks =
        any_reduces<Stages> ? std::min(largest, portable_cluster_size) : static_cast<int>(squares);
    while (any_reduces<Stages> && (blocks > squares || blocks > facts.cluster_size) && blocks > 1)
      blocks /= 2;
    LaunchShape shape = shape_of_clusters(std::max(strips, divide_up(min_launch_size, blocks)),
                                          blocks, dim3(SquareRowTeam::width, rows_at_once));
    if (!any_reduces<Stages>) shape.together = Together::none;
    return enqueue(kernel, arguments, shape, is_dependent(options, facts), options.stream);
  });
}

template <class Stages>
static Status launch_strips(const Stages& stages, Index rows, Index cols, const Plan& plan,
                            const LaunchOptions& options) {
  if (rows >= IndexDivisor::limit || cols >= IndexDivisor::limit) {
    return Status::failure(StatusCode::unsupported, "transposed",
                           "takes under 2^31 rows and columns");
  }
  if (any_reduces<Stages> && plan.parts > SerialWarpTeam::max_parts) {
    return Status::failure(StatusCode::unsupported, "transposed",
                           "follows a reduction of up to 524,288 columns");
  }
  const auto turned = tuple_of(transposer_of(stages).turned);
  Kernel& kernel = *choose_strip_kernel<Stages>(
      plan, has_aligned_packs(stages, cols) && has_aligned_packs(turned, rows));
  const bool pads = padding_jobs(stages) + padding_jobs(turned) > 0;
  return launch_passes(stages, options, [&](bool measuring) {
    return launch_strip_pass(
        stages, kernel, {rows, RowWidth(cols), plan, part_cols(plan, cols), measuring, pads, {}},
        options);
  });
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

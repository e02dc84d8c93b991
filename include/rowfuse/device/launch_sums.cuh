// Runs a pipeline that sums over rows on the GPU.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>

#include "../core/config.cuh"
#include "../core/status.cuh"
#include "../engine/layout.cuh"
#include "choose_kernel.cuh"
#include "enqueue.cuh"
#include "prefetch_plan.cuh"
#include "residency.cuh"
#include "summing_kernels.cuh"
#include "workspace.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// As many slots as a GPU has multiprocessors, but with no more than 2^22 columns in all.
constexpr Index most_slots(Index cols) {
  return std::clamp<Index>((Index{1} << 22) / round_up(std::max<Index>(cols, 1), pack_size), 1,
                           256);
}

constexpr Index slot_bytes(Index rows, Index cols, int sums) {
  return sums * std::min(rows, most_slots(cols)) * round_up(cols, pack_size) * Index{sizeof(float)};
}

template <class Work>
static cudaError_t add_slots_by(const PartialSums& partials, const SumOutputs& outputs,
                                const LaunchOptions& options) {
  static Kernel kernel{add_slots_kernel<Work>};
  const Work work{partials, outputs};
  const Index blocks = std::max(divide_up(outputs.each[0].size, Work::cols), min_launch_size);
  return launch_shaped(kernel, &work,
                       {dim3(static_cast<unsigned>(blocks), outputs.count),
                        dim3(Work::lanes, Work::height), Together::none},
                       options);
}

/// Few slots of a wide row would be held up by the start of many blocks.
template <int Low = 4, int High = 32>  // A template, so that only its callers compile the kernels.
static cudaError_t add_slots(const PartialSums& partials, const SumOutputs& outputs,
                             const LaunchOptions& options) {
  return partials.slots <= std::max<Index>(20, partials.stride / 128)
             ? add_slots_by<SlotsWork<Low>>(partials, outputs, options)
             : add_slots_by<SlotsWork<High>>(partials, outputs, options);
}

template <int Packs, bool Aligned, class Team, class Stages>
static Kernel* summing() {
  using Own = Tile<Packs, Aligned, !copies_next_row<Tile<Packs, Aligned>, Stages>>;
  static Kernel kernel{summing_kernel<Own, Team, Stages>, false, false, summing_bytes<Own, Stages>};
  return &kernel;
}

/// Leaves `chosen` as it is if the row must be read again.
template <class Stages>
static cudaError_t choose_summing_kernel(const Plan& plan, bool aligned, Kernel*& chosen) {
  const bool small = plan.packs_per_thread == small_tile;
  if (small) chosen = summing<small_tile, false, CrowdTeam, Stages>();
  if (plan.residence != Residence::registers || (small && !aligned)) return cudaSuccess;
  Kernel* const whole = small     ? summing<small_tile, true, CrowdTeam, Stages>()
                        : aligned ? summing<large_tile, true, BlocksTeam, Stages>()
                                  : summing<large_tile, false, BlocksTeam, Stages>();
  KernelFacts facts{};
  const cudaError_t error = get_facts(*whole, facts);
  if (whole->fixed_bytes <= facts.shared_kilobytes * 1024) chosen = whole;
  return error;
}

/// Also sets the number of slots, which does not change from run to run.
template <class Stages>
static cudaError_t launch_summing_pass(const Stages& stages, const Plan& plan, SumWork& work,
                                       const LaunchOptions& options) {
  static Kernel reread{summing_reread_kernel<Tile<large_tile, false>, Stages>, true, true};
  KernelFacts facts{};
  if (const cudaError_t error = get_facts(reread, facts); error != cudaSuccess) return error;
  int blocks_per_row = plan.parts;
  if (const cudaError_t error = fit_cluster(reread, facts, options.stream, blocks_per_row);
      error != cudaSuccess)
    return error;
  Kernel* chosen = &reread;
  if (blocks_per_row == plan.parts) {
    const cudaError_t error =
        choose_summing_kernel<Stages>(plan, has_aligned_packs(stages, work.width.cols), chosen);
    if (error != cudaSuccess) return error;
  }
  const Kernel& kernel = *chosen;

  const int threads = std::max(plan.threads_per_row, needs_paired_lanes<Stages> ? 2 : 1);
  const int teams = plan.packs_per_thread == small_tile
                        ? summing_teams(work.rows, threads, facts.multiprocessors)
                        : 1;
  const auto shape_for = [&](Index slots) {
    return shape_of_clusters(slots, blocks_per_row, dim3(threads, teams));
  };
  int resident = facts.multiprocessors;
  if (blocks_per_row > 1) {
    if (const cudaError_t error =
            count_resident_clusters(kernel, shape_for(1), options.stream, resident);
        error != cudaSuccess)
      return error;
  }
  work.partials.slots = std::min(
      {divide_up(work.rows, teams), most_slots(work.width.cols), Index{std::max(resident, 1)}});
  work.own_parts = plan.parts / blocks_per_row;
  const Index ahead =
      rows_ahead_of_round(work.partials.slots * teams, work.width.cols, column_cost<Stages>, facts);
  work.look_ahead = look_ahead_by_rows(stages, work.rows, ahead);
  void* arguments[] = {const_cast<Stages*>(&stages), &work};
  return enqueue(kernel, arguments, shape_for(work.partials.slots), is_dependent(options, facts),
                 options.stream);
}

template <class Stages>
static Status launch_sums(const Stages& stages, Index rows, Index cols, const Plan& plan,
                          const LaunchOptions& options) {
  const auto with = [&](void* memory) {
    SumWork work{rows,
                 RowWidth(cols),
                 {static_cast<float*>(memory), 0, round_up(cols, pack_size)},
                 part_cols(plan, cols),
                 /*own_parts=*/1,
                 /*measuring=*/false,
                 padding_jobs(stages) > 0,
                 {}};
    const auto pass = [&](bool measuring) {
      work.measuring = measuring;
      return launch_summing_pass(stages, plan, work, options);
    };
    const Status status = rows > 0 ? launch_passes(stages, options, pass) : Status{};
    return status.ok() ? launch_status(add_slots(work.partials, sum_outputs(stages), options))
                       : status;
  };
  return with_workspace(slot_bytes(rows, cols, column_sums_of<Stages>), options, with);
}

}  // namespace detail

/// The bytes of `LaunchOptions::workspace` that are enough for a row norm's backward pass: at most
/// 32 MiB up to 2^22 columns, however many rows there are.
constexpr Index backward_workspace_bytes(Index rows, Index cols) {
  return std::max(detail::slot_bytes(rows, cols, 2), workspace_bytes(plan_for(cols)));
}

ROWFUSE_NAMESPACE_END

// The CPU twin of `launch`.
#pragma once

#include <optional>

#include "../core/config.cuh"
#include "../core/pipeline.cuh"
#include "../core/status.cuh"
#include "../engine/host_executor.cuh"
#include "plan.cuh"
#include "prepare.cuh"

ROWFUSE_NAMESPACE_BEGIN

/// Runs a pipeline over host pointers, on the calling thread. The library's stages, activations
/// apart, give the bits that the GPU gives with the same plan. Functors must be `__host__
/// __device__`: nvcc turns a host call of a `__device__` function into an exit.
template <class... Stages>
static Status run_on_host(const Pipeline<Stages...>& pipeline,
                          const std::optional<Plan>& plan = std::nullopt) {
  const auto run = [](const auto& stages, Index rows, Index cols, const Plan& chosen) {
    const detail::HostTeam team(chosen.threads_per_row, chosen.parts);
    const Index part_cols = detail::part_cols(chosen, cols);
    if (chosen.packs_per_thread == detail::large_tile) {
      detail::execute_on_host<detail::large_tile>(stages, rows, cols, team, part_cols);
    } else {
      detail::execute_on_host<detail::small_tile>(stages, rows, cols, team, part_cols);
    }
    return Status{};
  };
  LaunchOptions options;
  options.plan = plan;
  return detail::check_and_run(pipeline, options, run);
}

ROWFUSE_NAMESPACE_END

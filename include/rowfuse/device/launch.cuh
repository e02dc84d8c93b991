// Runs a pipeline on the GPU.
#pragma once

#include "../core/config.cuh"
#include "../core/pipeline.cuh"
#include "../core/status.cuh"
#include "launch_rows.cuh"
#include "launch_sums.cuh"
#include "launch_transposed.cuh"
#include "options.cuh"
#include "plan.cuh"
#include "prepare.cuh"

ROWFUSE_NAMESPACE_BEGIN

/// Queues a pipeline on the current device: one kernel, or more if work crosses rows or needs a
/// workspace. Never throws, prints or synchronizes.
template <class... Stages>
static Status launch(const Pipeline<Stages...>& pipeline, const LaunchOptions& options = {}) {
  const auto run = [&](const auto& stages, Index rows, Index cols, const Plan& plan) {
    using All = detail::Tuple<Stages...>;
    if constexpr (detail::transposing_stages<All> > 0) {
      return detail::launch_transposed(stages, rows, cols, plan, options);
    } else if constexpr (detail::summing_stages<All> > 0) {
      return detail::launch_sums(stages, rows, cols, plan, options);
    } else {
      return detail::launch_rows(stages, rows, cols, plan, options);
    }
  };
  return detail::check_and_run(pipeline, options, run);
}

/// The bytes of `LaunchOptions::workspace` that a valid pipeline needs with its default plan.
template <class... Stages>
Index workspace_bytes(const Pipeline<Stages...>& pipeline) {
  using namespace detail;
  using All = Tuple<Stages...>;
  if (summing_stages<All> > 0)
    return slot_bytes(pipeline.rows(), pipeline.cols(), column_sums_of<All>);
  return (any_reduces<All> ? workspace_bytes(plan_for(pipeline.cols())) : 0) +
         record_bytes<All>(pipeline.rows());
}

ROWFUSE_NAMESPACE_END

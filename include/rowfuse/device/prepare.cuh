// What `launch` and `run_on_host` both do first.
#pragma once

#include "../core/config.cuh"
#include "../core/pipeline.cuh"
#include "../core/status.cuh"
#include "../core/validate.cuh"
#include "options.cuh"
#include "plan.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Checks the arguments, then calls `run(stages, rows, cols, plan)` unless there is nothing to
/// write.
template <class... Stages, class Run>
static Status check_and_run(const Pipeline<Stages...>& pipeline,
                            [[maybe_unused]] const LaunchOptions& options,
                            [[maybe_unused]] Run run) {
  if constexpr (Pipeline<Stages...>::well_formed) {
    if (Status status =
            validate_with_workspace(pipeline, options.workspace, options.workspace_bytes);
        !status.ok())
      return status;
    const bool is_forced = any_reduces<Tuple<Stages...>> && options.plan.has_value();
    const Plan plan = is_forced ? *options.plan : plan_for(pipeline.cols());
    if (Status status = check_plan(plan, pipeline.cols()); !status.ok()) return status;
    if (any_keeps_row<Tuple<Stages...>> &&
        (plan.threads_per_row > warp_size || plan.packs_per_thread != small_tile)) {
      const char* name = nullptr;
      ((name = Stages::keeps_row ? Stages::name : name), ...);
      return Status::failure(StatusCode::unsupported, name,
                             "takes rows of up to 512 columns, within one warp");
    }
    if (pipeline.rows() > 0 || summing_stages<Tuple<Stages...>> > 0)
      return run(pipeline.stages, pipeline.rows(), pipeline.cols(), plan);
  }
  return {};
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

// Runs channels-last GroupNorm on the GPU.
#pragma once

#include <algorithm>

#include "../core/config.cuh"
#include "../core/status.cuh"
#include "../engine/element_tile.cuh"
#include "../engine/layout.cuh"
#include "channel_grid.cuh"
#include "channel_kernels.cuh"
#include "enqueue.cuh"
#include "workspace.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

inline Index channel_workspace_bytes(const ChannelGrid& grid) {
  return grid.partials() * Index{sizeof(PivotSums)} +
         grid.samples * grid.padded_channels() * Index{sizeof(GroupLine)};
}

template <class... Ts>
bool reads_whole_packs(const ChannelGrid& grid, const Ts*... images) {
  return grid.channels % pack_size == 0 && (is_pack_aligned<pack_size>(images) && ...);
}

/// Queues the two kernels that make each channel's line, then calls `use(work)`.
template <class T, class Weight, class Bias, class Use>
static Status with_channel_lines(ChannelAffine<T, Weight, Bias> job, const LaunchOptions& options,
                                 Use use) {
  static Kernel sums[] = {{partial_sums_kernel<T, ElementTile>},
                          {partial_sums_kernel<T, Tile<1, true>>}};
  static Kernel lines{channel_lines_kernel<T, Weight, Bias>};
  const ChannelGrid& grid = job.work.grid;
  const Index wanted = std::max<Index>(divide_up(grid.chunks, 2), grid.group_channels);
  return with_workspace(channel_workspace_bytes(grid), options, [&](void* memory) {
    job.work.partials = static_cast<PivotSums*>(memory);
    job.work.lines = {reinterpret_cast<float*>(job.work.partials + grid.partials()), grid.samples,
                      grid.padded_channels()};
    cudaError_t error = launch_plain(sums[reads_whole_packs(grid, job.work.x) ? 1 : 0], &job.work,
                                     grid.launch_grid(), options);
    if (error == cudaSuccess)
      error =
          launch_plain(lines, &job, grid_of_groups(grid.samples * grid.groups, wanted), options);
    return error == cudaSuccess ? use(job.work) : launch_status(error);
  });
}

/// `job` is a ChannelStages.
template <class Job>
static Status launch_channel_stages(Job job, const LaunchOptions& options) {
  static Kernel kernels[] = {{channel_stages_kernel<ElementTile, Job>},
                             {channel_stages_kernel<Tile<1, true>, Job>}};
  job.grid = job.grid.for_writing();
  const bool aligned = reads_whole_packs(job.grid, job.x, job.dy) &&
                       has_aligned_packs(job.stages, job.grid.channels);
  return launch_status(
      launch_plain(kernels[aligned ? 1 : 0], &job, job.grid.launch_grid(), options));
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

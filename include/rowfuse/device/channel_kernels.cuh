// Channels-last GroupNorm in three kernels: partial sums, a line for each group, and the stages.
#pragma once

#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../engine/channel_moments.cuh"
#include "../engine/register_row.cuh"
#include "channel_grid.cuh"
#include "kernels.cuh"
#include "launch.cuh"
#include "workspace.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class T>
struct ChannelWork {
  const T* x;
  ChannelGrid grid;
  float eps;
  PivotSums* partials;
  GroupLine* lines;

  [[nodiscard]] ROWFUSE_DEVICE T pivot(Index sample, int group) const {
    return x[sample * grid.pixels * grid.channels + Index{group} * grid.group_channels];
  }
};

/// What a thread takes. `row` counts the pixels of all samples.
template <class T, class Tile>
struct ChannelShare {
  unsigned sample;
  int chunk;
  int slab;
  int channel;
  Index row;
  PixelRun<T, Tile> run;

  ROWFUSE_DEVICE static ChannelShare of(const ChannelWork<T>& work, unsigned block) {
    const ChannelGrid& grid = work.grid;
    const unsigned strip = grid.by_slabs.divide(block);
    const unsigned sample = grid.by_chunks.divide(strip);
    const auto slab = static_cast<int>(block - strip * grid.slabs);
    const auto chunk = static_cast<int>(strip - sample * grid.chunks);
    const int channel = slab * grid.slab + static_cast<int>(threadIdx.x) * pack_size;
    const int pixel = chunk * grid.height * grid.run + static_cast<int>(threadIdx.y);
    const auto left = static_cast<int>(
        grid.by_height.divide(static_cast<int>(grid.pixels) - pixel + grid.height - 1));
    const bool busy = sample < grid.samples && channel < grid.channels && left > 0;
    const Index row = sample * grid.pixels + pixel;
    return {sample,
            chunk,
            slab,
            channel,
            row,
            {work.x + row * grid.channels + channel, Index{grid.height} * grid.channels,
             !busy             ? 0
             : left < grid.run ? left
                               : grid.run,
             Tile(grid.channels - channel, 0, 1)}};
  }
};

template <class T, class Tile>
static __global__ void __launch_bounds__(ChannelGrid::threads, 3)
    partial_sums_kernel(const __grid_constant__ ChannelWork<T> work) {
  __shared__ PivotSums sums[pack_size][ChannelGrid::threads];
  release_next_kernel();
  const ChannelGrid& grid = work.grid;
  // Backwards, so that the last kernel starts with what this one leaves in L2.
  const auto share = ChannelShare<T, Tile>::of(work, gridDim.x - 1 - blockIdx.x);
  share.run.prefetch();
  wait_for_previous_kernel();
  if (share.sample >= grid.samples) return;

  T pivots[pack_size];
  ROWFUSE_UNROLL
  for (int i = 0; i < pack_size; ++i)
    pivots[i] = work.pivot(share.sample, grid.group_of(share.channel + i));
  const RunSums<T, Tile> own(share.run);
  const auto thread = static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x);
  ROWFUSE_UNROLL
  for (int i = 0; i < pack_size; ++i) {
    sums[i][thread] = share.run.count > 0 && share.run.tile.holds(0, i)
                          ? own.sums(i, cast_scalar<double>(pivots[i]))
                          : PivotSums{};
  }
  __syncthreads();

  const auto of_channel = [&](int channel, int y) -> PivotSums& {
    return sums[channel % pack_size][y * blockDim.x + channel / pack_size];
  };
  if (thread < grid.slab) {
    const int channel =
        thread % static_cast<int>(blockDim.x) * pack_size + thread / static_cast<int>(blockDim.x);
    PivotSums total{};
    for (int y = 0; y < grid.height; ++y) total = total + of_channel(channel, y);
    of_channel(channel, 0) = total;
  }
  __syncthreads();

  const int first = share.slab * grid.slab;
  const int group = grid.group_of(first) + thread;
  if (group > grid.group_of(first + grid.slab - 1)) return;
  const int end = min((group + 1) * grid.group_channels - first, grid.slab);
  PivotSums total{};
  for (int channel = max(group * grid.group_channels - first, 0); channel < end; ++channel)
    total = total + of_channel(channel, 0);
  work.partials[grid.partial(share.sample, share.slab, group) + share.chunk] = total;
}

struct AddSums {
  using State = PivotSums;
  [[nodiscard]] ROWFUSE_DEVICE State identity() const { return {}; }
  ROWFUSE_DEVICE State operator()(State a, State b) const { return a + b; }
};

/// A block for each group of each sample.
template <class T>
static __global__ void __launch_bounds__(max_team_size)
    group_lines_kernel(const __grid_constant__ ChannelWork<T> work) {
  release_next_kernel();
  const ChannelGrid& grid = work.grid;
  const unsigned sample = blockIdx.x / grid.groups;
  const auto group = static_cast<int>(blockIdx.x % grid.groups);
  const int first_slab = group * grid.group_channels / grid.slab;
  const int last_slab = ((group + 1) * grid.group_channels - 1) / grid.slab;
  wait_for_previous_kernel();
  if (sample >= grid.samples) return;

  const T pivot = work.pivot(sample, group);
  PivotSums total{};
  for (int slab = first_slab; slab <= last_slab; ++slab) {
    const PivotSums* const partials = work.partials + grid.partial(sample, slab, group);
    for (auto chunk = static_cast<int>(threadIdx.x); chunk < grid.chunks;
         chunk += static_cast<int>(blockDim.x))
      total = total + partials[chunk];
  }
  total = AnyTeam{}.merge(total, AddSums{});
  if (threadIdx.x == 0) {
    work.lines[blockIdx.x] = {total, cast_scalar<double>(pivot),
                              static_cast<double>(grid.pixels * grid.group_channels), work.eps};
  }
}

/// `Stages` follow the weight and bias, and map each element on its own.
template <class T, class Weight, class Bias, class Stages>
struct ChannelStages {
  ChannelWork<T> work;
  Weight weight;
  Bias bias;
  Stages stages;
};

template <class T, class Weight, class Bias, class Stages>
ChannelStages(ChannelWork<T>, Weight, Bias, Stages) -> ChannelStages<T, Weight, Bias, Stages>;

template <class Tile, class View>
ROWFUSE_DEVICE float8 load_channels(const View& view, int channel, const Tile& tile, float absent) {
  if constexpr (::cuda::std::is_same_v<View, None>) {
    return broadcast<pack_size>(absent);
  } else {
    return cast_pack<float>(cursor_at(view, 0, channel).fetch(tile, 0).pack(tile, 0));
  }
}

template <class Tile, class T, class Weight, class Bias, class Stages>
static __global__ void __launch_bounds__(ChannelGrid::threads, 3)
    channel_stages_kernel(const __grid_constant__ ChannelStages<T, Weight, Bias, Stages> job) {
  const ChannelGrid& grid = job.work.grid;
  const auto share = ChannelShare<T, Tile>::of(job.work, blockIdx.x);
  const Tile tile = share.run.tile;
  share.run.prefetch();
  take_turn();
  if (share.run.count == 0) return;

  float8 slopes = load_channels(job.weight, share.channel, tile, 1.0F);
  float8 intercepts = load_channels(job.bias, share.channel, tile, 0.0F);
  float8 prescales;
  float8 centres;
  ROWFUSE_UNROLL
  for (int i = 0; i < pack_size; ++i) {
    const GroupLine line =
        job.work.lines[Index{share.sample} * grid.groups + grid.group_of(share.channel + i)];
    prescales[i] = line.prescale;
    centres[i] = line.centre;
    intercepts[i] = exact::fma(line.intercept, slopes[i], intercepts[i]);
    slopes[i] = exact::mul(line.slope, slopes[i]);
  }
  LaneTeam unused;
  constexpr int batch = Tile::aligned ? 4 : 1;
  share.run.template for_each_batch<batch>([&](int done, auto pixel) {
    ROWFUSE_UNROLL
    for (int j = 0; j < batch; ++j) {
      typename Tile::Values values = {pixel(j)};
      ROWFUSE_UNROLL
      for (int i = 0; i < pack_size; ++i) {
        values[0][i] = exact::fma(exact::fma(values[0][i], prescales[i], exact::negate(centres[i])),
                                  slopes[i], intercepts[i]);
      }
      const Position position{share.row + (done + j) * grid.height, share.channel, grid.channels};
      run_in_registers(job.stages, cursors_at(job.stages, position),
                       RowPass<LaneTeam>{unused, RowWidth(1), false},
                       tile.only_if(done + j < share.run.count), values);
    }
  });
}

inline Index channel_workspace_bytes(const ChannelGrid& grid) {
  return grid.partials() * Index{sizeof(PivotSums)} +
         grid.samples * grid.groups * Index{sizeof(GroupLine)};
}

template <class Tile, class T, class Weight, class Bias, class Stages>
static Status launch_channels_last(ChannelStages<T, Weight, Bias, Stages> job,
                                   const LaunchOptions& options) {
  static Kernel sums{reinterpret_cast<const void*>(partial_sums_kernel<T, Tile>)};
  static Kernel lines{reinterpret_cast<const void*>(group_lines_kernel<T>)};
  static Kernel stages{
      reinterpret_cast<const void*>(channel_stages_kernel<Tile, T, Weight, Bias, Stages>)};
  const ChannelGrid grid = job.work.grid;
  const int team = static_cast<int>(
      std::min<Index>(round_up(divide_up(grid.chunks, 2), warp_size), max_team_size));
  return with_workspace(channel_workspace_bytes(grid), options, [&](void* memory) {
    job.work.partials = static_cast<PivotSums*>(memory);
    job.work.lines = reinterpret_cast<GroupLine*>(job.work.partials + grid.partials());
    cudaError_t error = launch_plain(sums, &job.work, grid.launch_grid(), options);
    if (error == cudaSuccess)
      error =
          launch_plain(lines, &job.work, {team, 1, 1, 1, grid.samples * grid.groups, 1}, options);
    job.work.grid = grid.for_writing();
    if (error == cudaSuccess)
      error = launch_plain(stages, &job, job.work.grid.launch_grid(), options);
    return launch_status(error);
  });
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

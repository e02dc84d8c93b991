// Channels-last GroupNorm in three kernels: partial sums, a line for each channel, and the stages.
#pragma once

#include "../core/config.cuh"
#include "../core/gradients.cuh"
#include "../engine/channel_moments.cuh"
#include "../engine/column_sums.cuh"
#include "../engine/pixel_run.cuh"
#include "../engine/register_row.cuh"
#include "../numeric/line.cuh"
#include "channel_grid.cuh"
#include "kernels.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class T>
struct ChannelWork {
  const T* x;
  ChannelGrid grid;
  float eps;
  PivotSums* partials;
  /// `ApplyLine`'s four terms, with a slot for each sample.
  PartialSums lines;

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
};

template <class Tile, class T>
ROWFUSE_DEVICE ChannelShare<T, Tile> share_of_channels(const T* x, const ChannelGrid& grid,
                                                       unsigned block) {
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
          {x + row * grid.channels + channel, Index{grid.height} * grid.channels,
           !busy             ? 0
           : left < grid.run ? left
                             : grid.run,
           Tile(grid.channels - channel, 0, 1)}};
}

template <class T, class Tile>
static __global__ void __launch_bounds__(ChannelGrid::threads, 3)
    partial_sums_kernel(const __grid_constant__ ChannelWork<T> work) {
  constexpr int batch = Tile::aligned && sizeof(T) <= 2 ? 8 : 4;
  __shared__ float2 of_threads[pack_size][ChannelGrid::threads];
  __shared__ float8 pivots[ChannelGrid::max_slab / pack_size];
  __shared__ PivotSums of_channels[ChannelGrid::max_slab];
  release_next_kernel();
  const ChannelGrid& grid = work.grid;
  // Backwards, so that the last kernel starts with what this one leaves in L2.
  const auto share = share_of_channels<Tile>(work.x, grid, gridDim.x - 1 - blockIdx.x);
  const int start = share.chunk * grid.height * grid.run;
  const int pixels = min(grid.height * grid.run, static_cast<int>(grid.pixels) - start);
  const T* const chunk = work.x + (share.sample * grid.pixels + start) * grid.channels;
  const int first = share.slab * grid.slab;
  const auto thread = static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x);
  // What this thread takes once the block's sums are in shared memory.
  const int channel = share.channel + static_cast<int>(threadIdx.y);
  share.run.prefetch();
  wait_for_previous_kernel();
  if (share.sample >= grid.samples) return;

  const T group_pivot = work.pivot(share.sample, grid.group_of(channel));
  const PixelRun<T, Tile> spread{chunk + share.channel, Index{(pixels - 1) / 2} * grid.channels, 3,
                                 share.run.tile};
  const auto candidates = spread.template load<3>(0);
  auto loaded = share.run.template load<batch>(0);
  RunSums own{median_of_three(candidates)};
  ROWFUSE_NO_UNROLL
  for (int done = 0; done < share.run.count; done += batch) {
    if (done > 0) loaded = share.run.template load<batch>(done);
    ROWFUSE_UNROLL
    for (int j = 0; j < batch; ++j) {
      if (done + j < share.run.count) own.add(loaded[j]);
    }
  }
  ROWFUSE_UNROLL
  for (int i = 0; i < pack_size; ++i) of_threads[i][thread] = {own.sums[i], own.squares[i]};
  if (threadIdx.y == 0) pivots[threadIdx.x] = own.pivots;
  __syncthreads();

  if (threadIdx.y < pack_size && channel < grid.channels) {
    PivotSums total{};
    for (int y = 0; y < grid.height; ++y) {
      const float2 part = of_threads[threadIdx.y][y * blockDim.x + threadIdx.x];
      total = total + PivotSums{exact::to_double(part.x), exact::to_double(part.y)};
    }
    const float pivot = pivots[threadIdx.x][static_cast<int>(threadIdx.y)];
    of_channels[channel - first] =
        checked_sums(total, pivot, work.eps, chunk + channel, grid.channels, pixels)
            .shifted(exact::to_double(pivot) - cast_scalar<double>(group_pivot), pixels);
  }
  __syncthreads();

  const int group = grid.group_of(first) + thread;
  if (group > grid.group_of(first + grid.slab - 1)) return;
  const int end = min((group + 1) * grid.group_channels - first, grid.slab);
  PivotSums total{};
  for (int each = max(group * grid.group_channels - first, 0); each < end; ++each)
    total = total + of_channels[each];
  work.partials[grid.partial(share.sample, share.slab, group) + share.chunk] = total;
}

struct AddSums {
  using State = PivotSums;
  [[nodiscard]] ROWFUSE_DEVICE State identity() const { return {}; }
  ROWFUSE_DEVICE State operator()(State a, State b) const { return a + b; }
};

template <class T, class Weight, class Bias>
struct ChannelAffine {
  ChannelWork<T> work;
  Weight weight;
  Bias bias;
  /// For each group of each sample, or null.
  SavedFor<true, float> saved;
};

template <class T, class Weight, class Bias>
ChannelAffine(ChannelWork<T>, Weight, Bias, SavedFor<true, float>)
    -> ChannelAffine<T, Weight, Bias>;

/// A team for each group of each sample.
template <class T, class Weight, class Bias>
static __global__ void __launch_bounds__(max_team_size)
    channel_lines_kernel(const __grid_constant__ ChannelAffine<T, Weight, Bias> job) {
  release_next_kernel();
  const ChannelWork<T>& work = job.work;
  const ChannelGrid& grid = work.grid;
  AnyTeam team;
  const auto index = static_cast<unsigned>(team.index());
  const unsigned sample = index / grid.groups;
  const auto group = static_cast<int>(index % grid.groups);
  const int first_slab = group * grid.group_channels / grid.slab;
  const int last_slab = ((group + 1) * grid.group_channels - 1) / grid.slab;
  const double inverse_count = 1 / static_cast<double>(grid.pixels * grid.group_channels);
  wait_for_previous_kernel();
  if (sample >= grid.samples) return;

  const auto affine_of = [&](int channel) {
    channel = min(channel, grid.channels - 1);
    return Line{value_of_channel(job.weight, channel, 1.0F),
                value_of_channel(job.bias, channel, 0.0F)};
  };
  const int end = group + 1 < grid.groups ? (group + 1) * grid.group_channels
                                          : static_cast<int>(grid.padded_channels());
  int channel = group * grid.group_channels + static_cast<int>(threadIdx.x);
  Line affine = affine_of(channel);
  const T pivot = work.pivot(sample, group);
  PivotSums total{};
  for (int slab = first_slab; slab <= last_slab; ++slab) {
    const PivotSums* const partials = work.partials + grid.partial(sample, slab, group);
    for (auto chunk = static_cast<int>(threadIdx.x); chunk < grid.chunks;
         chunk += static_cast<int>(blockDim.x))
      total = total + partials[chunk];
  }
  total = team.merge(total, AddSums{});
  if (channel >= end) return;
  const auto moments = WideMoments::of(total, cast_scalar<double>(pivot), inverse_count, work.eps);
  const GroupLine line(moments);
  if (threadIdx.x == 0 && job.saved.mean.data() != nullptr) {
    job.saved.mean.data()[index] = moments.mean();
    job.saved.inverse_deviation.data()[index] = moments.inverse_deviation();
  }
  while (true) {
    const float terms[] = {line.prescale, line.centre, exact::mul(line.slope, affine.slope),
                           affine(line.intercept)};
    ROWFUSE_UNROLL
    for (int i = 0; i < 4; ++i) work.lines.of(i, sample)[channel] = terms[i];
    channel += static_cast<int>(blockDim.x);
    if (channel >= end) return;
    affine = affine_of(channel);
  }
}

/// `functor(x, dy, terms of the channel...)`, without dy if that is None, and then `stages`, which
/// map each element on its own.
template <class T, class Dy, class Functor, int Terms, class Stages>
struct ChannelStages {
  static constexpr bool has_dy = !::cuda::std::is_same_v<Dy, None>;
  static constexpr int count = Terms;

  const T* x;
  const Dy* dy;
  ChannelGrid grid;
  /// A slot for each sample.
  PartialSums terms;
  Functor functor;
  Stages stages;

  template <int... I, class... Inputs>
  ROWFUSE_DEVICE float8 map(const float8 (&of_channels)[Terms], IndexList<I...> /*terms*/,
                            const Inputs&... inputs) const {
    float8 result;
    ROWFUSE_UNROLL
    for (int i = 0; i < pack_size; ++i) result[i] = functor(inputs[i]..., of_channels[I][i]...);
    return result;
  }
};

/// A thread keeps its channels' terms in registers for a run of pixels.
template <class Tile, class Job>
static __global__ void __launch_bounds__(ChannelGrid::threads, Job::has_dy ? 2 : 3)
    channel_stages_kernel(const __grid_constant__ Job job) {
  constexpr int batch = Tile::aligned ? 4 : 1;
  const ChannelGrid& grid = job.grid;
  const auto share = share_of_channels<Tile>(job.x, grid, blockIdx.x);
  const auto upstream = share.run.beside(job.x, job.dy);
  const auto load = [&](int done) {
    if constexpr (Job::has_dy) {
      return tuple_of(share.run.template load<batch>(done), upstream.template load<batch>(done));
    } else {
      return tuple_of(share.run.template load<batch>(done));
    }
  };
  share.run.prefetch();
  if (Job::has_dy) upstream.prefetch();
  take_turn();
  if (share.run.count == 0) return;

  auto loaded = load(0);
  float8 terms[Job::count];
  ROWFUSE_UNROLL
  for (int i = 0; i < Job::count; ++i)
    terms[i] = rowfuse::load_pack<pack_size>(job.terms.of(i, share.sample) + share.channel);
  OneThread unused;
  ROWFUSE_NO_UNROLL
  for (int done = 0; done < share.run.count; done += batch) {
    if (done > 0) loaded = load(done);
    ROWFUSE_UNROLL
    for (int j = 0; j < batch; ++j) {
      if (j == batch / 2 && j == grid.run) return;
      typename Tile::Values values = {with_items(loaded, [&](const auto&... inputs) {
        return job.map(terms, ::cuda::std::make_integer_sequence<int, Job::count>{}, inputs[j]...);
      })};
      const Position position{share.row + (done + j) * grid.height, share.channel, grid.channels};
      run_in_registers(job.stages, cursors_at(job.stages, position),
                       RowPass<OneThread>{unused, RowWidth(1), false},
                       share.run.tile.only_if(done + j < share.run.count), values);
    }
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

// The kernels of GroupNorm's backward pass that are no pipelines. group_gradient.cuh has its steps.
#pragma once

#include "../collective/block_teams.cuh"
#include "../core/config.cuh"
#include "../engine/column_sums.cuh"
#include "../engine/group_gradient.cuh"
#include "channel_grid.cuh"
#include "channel_kernels.cuh"
#include "work.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// The two sums of each channel: of gradient times normalized input, and of the gradient. They are
/// the weight's and the bias's gradients, in that order.
enum ChannelSum : unsigned char { dot_sum, plain_sum };

template <class T, class Dy, class Forward>
struct PixelSumsWork {
  const T* x;
  const Dy* dy;
  ChannelGrid grid;
  Forward forward;
  /// A slot for each chunk of each sample.
  PartialSums partials;
};

/// The first step with channels last. A thread keeps its channels for a run of pixels.
template <class Tile, class T, class Dy, class Forward>
static __global__ void __launch_bounds__(ChannelGrid::threads, 2)
    pixel_sums_kernel(const __grid_constant__ PixelSumsWork<T, Dy, Forward> work) {
  constexpr int batch = Tile::aligned && sizeof(T) + sizeof(Dy) <= 4 ? 4 : 2;
  using Words = Pack<float, sizeof(ChannelForward) / sizeof(float)>;  // It has no constructor.
  __shared__ Projection::State of_threads[pack_size][ChannelGrid::threads];
  __shared__ Pack<Words, pack_size> of_channels[ChannelGrid::max_slab / pack_size];
  const ChannelGrid& grid = work.grid;
  // Backwards, so that the last step starts with what this one leaves in L2.
  const auto share = share_of_channels<Tile>(work.x, grid, gridDim.x - 1 - blockIdx.x);
  const auto upstream = share.run.beside(work.x, work.dy);
  share.run.prefetch();
  upstream.prefetch();
  take_turn();
  if (share.sample >= grid.samples) return;

  auto x = share.run.template load<batch>(0);
  auto dy = upstream.template load<batch>(0);
  // The threads along y have the same channels, and each prepares one for all.
  const int channel = share.channel + static_cast<int>(threadIdx.y);
  if (threadIdx.y < pack_size) {
    of_channels[threadIdx.x][static_cast<int>(threadIdx.y)] =
        bits_as<Words>(work.forward.at(share.sample, min(channel, grid.channels - 1)));
  }
  __syncthreads();
  const auto channels = bits_as<Pack<ChannelForward, pack_size>>(of_channels[threadIdx.x]);
  Projection::State sums[pack_size] = {};
  ROWFUSE_NO_UNROLL
  for (int done = 0; done < share.run.count; done += batch) {
    if (done > 0) {
      x = share.run.template load<batch>(done);
      dy = upstream.template load<batch>(done);
    }
    ROWFUSE_UNROLL
    for (int j = 0; j < batch; ++j) {
      if (done + j >= share.run.count) break;
      const float8 values = x[j];
      const float8 given = dy[j];
      ROWFUSE_UNROLL
      for (int i = 0; i < pack_size; ++i) {
        sums[i] = Projection{}.accumulate(
            sums[i], channels[i].item(work.forward.activation, values[i], given[i]));
      }
    }
  }
  ROWFUSE_UNROLL
  for (int i = 0; i < pack_size; ++i)
    of_threads[i][threadIdx.y * blockDim.x + threadIdx.x] = sums[i];
  __syncthreads();

  if (threadIdx.y >= pack_size || channel >= grid.channels) return;
  double dot = 0;
  double sum = 0;
  for (int y = 0; y < grid.height; ++y) {
    const Projection::State part = of_threads[threadIdx.y][y * blockDim.x + threadIdx.x];
    dot += exact::to_double(part.dot);
    sum += exact::to_double(part.sum);
  }
  const Index slot = Index{share.sample} * grid.chunks + share.chunk;
  work.partials.of(dot_sum, slot)[channel] = exact::to_float(dot);
  work.partials.of(plain_sum, slot)[channel] = exact::to_float(sum);
}

template <class Forward>
struct GroupTermsWork {
  Forward forward;
  int group_channels;
  float group_size;
  int chunks;
  /// How many share the chunks of a channel: a power of two, up to a warp.
  int lanes;
  PartialSums partials;
  /// A slot for each sample, in both.
  PartialSums totals;
  PartialSums terms;
};

/// The second step, with a team for each group of each sample.
template <class Forward>
static __global__ void __launch_bounds__(max_team_size)
    group_terms_kernel(const __grid_constant__ GroupTermsWork<Forward> work) {
  const Forward& forward = work.forward;
  AnyLeanTeam team;
  const auto index = static_cast<unsigned>(team.index());
  const unsigned sample = index / forward.groups;
  const int first = static_cast<int>(index % forward.groups) * work.group_channels;
  const int end = first + work.group_channels;
  const auto thread = static_cast<int>(threadIdx.x);
  const int lane = thread % work.lanes;
  release_next_kernel();
  wait_for_previous_kernel();
  if (sample >= work.totals.slots) return;

  Projection::State weighted{};
  for (int start = first; start < end; start += team.size() / work.lanes) {
    const int channel = start + thread / work.lanes;
    Projection::State own{};
    for (int chunk = lane; chunk < work.chunks && channel < end; chunk += work.lanes) {
      const Index slot = Index{sample} * work.chunks + chunk;
      own = Projection{}(own, {work.partials.of(plain_sum, slot)[channel],
                               work.partials.of(dot_sum, slot)[channel]});
    }
    for (int distance = 1; distance < work.lanes; distance *= 2)
      own = merge_neighbours(own, Projection{}, whole_warp, distance);
    if (lane > 0 || channel >= end) continue;
    work.totals.of(dot_sum, sample)[channel] = own.dot;
    work.totals.of(plain_sum, sample)[channel] = own.sum;
    const float weight = value_of_channel(forward.weight, channel, 1.0F);
    weighted = {exact::fma(own.sum, weight, weighted.sum),
                exact::fma(own.dot, weight, weighted.dot)};
  }
  weighted = team.merge(weighted, Projection{});

  // The next kernels read whole packs, so the last group also fills the padding.
  const bool last = end == forward.channels;
  for (int channel = end + thread; last && channel < work.totals.stride; channel += team.size()) {
    work.totals.of(dot_sum, sample)[channel] = 0.0F;
    work.totals.of(plain_sum, sample)[channel] = 0.0F;
  }
  for (int channel = first + thread; channel < (last ? work.terms.stride : end);
       channel += team.size()) {
    const auto [normal, affine] = forward.at(sample, min(channel, end - 1));
    const float terms[gradient_terms] = {normal.centre.slope,
                                         normal.centre.intercept,
                                         normal.factor,
                                         affine.slope,
                                         affine.intercept,
                                         exact::divide(weighted.sum, work.group_size),
                                         exact::divide(weighted.dot, work.group_size)};
    ROWFUSE_UNROLL
    for (int i = 0; i < gradient_terms; ++i) work.terms.of(i, sample)[channel] = terms[i];
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

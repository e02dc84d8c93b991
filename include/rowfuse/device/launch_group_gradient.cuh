// Runs GroupNorm's backward pass on the GPU.
#pragma once

#include <algorithm>

#include "../core/config.cuh"
#include "../core/images.cuh"
#include "../core/pipeline.cuh"
#include "../core/status.cuh"
#include "../engine/element_tile.cuh"
#include "group_gradient_kernels.cuh"
#include "launch.cuh"
#include "launch_channels.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// The parts of the workspace. No size of the images is 0.
class GradientScratch {
 public:
  template <class T, bool Last>
  GradientScratch(const Images<T, Last>& x, Index groups)
      : samples_(x.samples),
        stride_(round_up(x.channels, pack_size)),
        row_stride_(Last ? stride_ : x.channels),
        chunks_(Last ? ChannelGrid(x.samples, x.channels, x.pixels, groups).chunks : 1),
        launch_bytes_(workspace_bytes(plan_for(x.matrix().cols()))) {}

  [[nodiscard]] Index bytes() const {
    return launch_bytes_ + floats_before(3) * Index{sizeof(float)};
  }
  [[nodiscard]] int chunks() const { return chunks_; }

  void place(void* memory) { memory_ = static_cast<char*>(memory); }
  [[nodiscard]] PartialSums terms() const { return part(0, samples_, row_stride_); }
  [[nodiscard]] PartialSums totals() const { return part(1, samples_, stride_); }
  [[nodiscard]] PartialSums partials() const { return part(2, samples_ * chunks_, row_stride_); }

  /// For the steps that are pipelines.
  [[nodiscard]] LaunchOptions for_launch(LaunchOptions options) const {
    options.workspace = launch_bytes_ > 0 ? memory_ : nullptr;
    options.workspace_bytes = launch_bytes_;
    options.plan.reset();
    return options;
  }

 private:
  [[nodiscard]] Index floats_before(int part) const {
    const Index rows[] = {0, gradient_terms, gradient_terms + 2,
                          gradient_terms + 2 + Index{2} * chunks_};
    return rows[part] * samples_ * stride_;
  }
  [[nodiscard]] PartialSums part(int which, Index slots, Index stride) const {
    return {reinterpret_cast<float*>(memory_ + launch_bytes_) + floats_before(which), slots,
            stride};
  }

  Index samples_;
  Index stride_;
  /// With channels first, a part is also a `per_row` view, and has no padding.
  Index row_stride_;
  int chunks_;
  Index launch_bytes_;
  char* memory_ = nullptr;
};

template <class T, class Dy, class Forward>
static Status launch_pixel_sums(const Images<const T, true>& x, const Dy* dy,
                                const Forward& forward, const PartialSums& partials,
                                const LaunchOptions& options) {
  static Kernel kernels[] = {{pixel_sums_kernel<ElementTile, T, Dy, Forward>},
                             {pixel_sums_kernel<Tile<1, true>, T, Dy, Forward>}};
  const PixelSumsWork<T, Dy, Forward> work{
      x.data, dy, ChannelGrid(x.samples, x.channels, x.pixels, forward.groups), forward, partials};
  const bool aligned = reads_whole_packs(work.grid, x.data, dy);
  return launch_status(
      launch_plain(kernels[aligned ? 1 : 0], &work, work.grid.launch_grid(), options));
}

template <class Forward>
static Status launch_group_terms(const Forward& forward, Index pixels,
                                 const GradientScratch& scratch, const LaunchOptions& options) {
  using Work = GroupTermsWork<Forward>;
  static Kernel kernel{group_terms_kernel<Forward>};
  const int group_channels = forward.channels / forward.groups;
  const Work work{forward,
                  group_channels,
                  static_cast<float>(group_channels * pixels),
                  scratch.chunks(),
                  static_cast<int>(team_size_for(std::min(scratch.chunks(), warp_size))),
                  scratch.partials(),
                  scratch.totals(),
                  scratch.terms()};
  return launch_status(launch_plain(
      kernel, &work,
      grid_of_groups(work.totals.slots * forward.groups, Index{group_channels} * work.lanes),
      options));
}

/// Adds the samples' totals into the gradients that are wanted.
template <class WeightGradient, class BiasGradient>
static Status launch_channel_gradients(PartialSums totals, const WeightGradient& weight,
                                       const BiasGradient& bias, const LaunchOptions& options) {
  SumOutputs outputs;
  outputs.add(weight);
  if (outputs.count == 0) totals.data = totals.of(plain_sum, 0);
  outputs.add(bias);
  return outputs.count == 0 ? Status{} : launch_status(add_slots(totals, outputs, options));
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

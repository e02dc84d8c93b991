// How channels-last images are spread over blocks. Pure host functions, and their device lookups.
#pragma once

#include <algorithm>

#include "../core/config.cuh"
#include "../core/element.cuh"
#include "../core/stage.cuh"
#include "../core/views.cuh"
#include "grid.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// A block takes a slab of channels and a chunk of one sample's pixels. The split depends on one
/// sample's shape alone, and so do the bits.
struct ChannelGrid {
  static constexpr int threads = 256;
  static constexpr int max_slab = 256;
  static constexpr Index blocks_per_sample = 128;
  static constexpr Index min_blocks_for_long_runs = 1024;

  Index samples;
  Index pixels;
  int channels;
  int groups;
  int group_channels;
  IndexDivisor by_group_channels;
  int slab;
  int slabs;
  /// The most groups that a slab touches.
  int groups_per_slab;
  /// The pixels that a block reads at once, and how often.
  int height;
  int run = 0;
  int chunks = 0;
  IndexDivisor by_slabs{slabs};
  IndexDivisor by_height{height};
  IndexDivisor by_chunks;

  /// No size is 0, and channels and pixels are below 2^30.
  ChannelGrid(Index sample_count, Index channel_count, Index pixel_count, Index group_count)
      : samples(sample_count),
        pixels(pixel_count),
        channels(static_cast<int>(channel_count)),
        groups(static_cast<int>(group_count)),
        group_channels(channels / groups),
        by_group_channels(group_channels),
        slab(static_cast<int>(
            round_up(divide_up(channels, divide_up(channels, max_slab)), Index{2} * pack_size))),
        slabs(static_cast<int>(divide_up(channels, slab))),
        groups_per_slab(std::min(slab, (slab - 1) / group_channels + 2)),
        height(threads * pack_size / slab) {
    set_run(std::clamp<Index>(round_up(divide_up(pixels * slabs, height * blocks_per_sample), 8), 8,
                              64));
  }

  /// For the pass that writes, whose split changes no bit. Short runs balance better, and long ones
  /// share a thread's fixed work.
  [[nodiscard]] ChannelGrid for_writing() const {
    ChannelGrid grid = *this;
    const Index runs_of_one = samples * pixels * slabs / height;
    grid.set_run(runs_of_one >= 8 * min_blocks_for_long_runs ? 8
                 : runs_of_one >= min_blocks_for_long_runs   ? 4
                                                             : 2);
    return grid;
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE Index blocks() const { return samples * chunks * slabs; }
  [[nodiscard]] Grid launch_grid() const {
    return {slab / pack_size, height, 1, slab, blocks() * height, 1};
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE Index padded_channels() const {
    return round_up(channels, pack_size);
  }
  [[nodiscard]] Index partials() const { return blocks() * groups_per_slab; }
  /// The first of a group's partial sums from one slab: one for each chunk.
  [[nodiscard]] ROWFUSE_DEVICE Index partial(Index sample, int of_slab, int group) const {
    return ((sample * slabs + of_slab) * groups_per_slab + group - group_of(of_slab * slab)) *
           chunks;
  }
  [[nodiscard]] ROWFUSE_DEVICE int group_of(int channel) const {
    return static_cast<int>(by_group_channels.divide(channel < channels ? channel : channels - 1));
  }

 private:
  void set_run(Index length) {
    run = static_cast<int>(length);
    chunks = static_cast<int>(divide_up(pixels, height * length));
    by_chunks = IndexDivisor(chunks);
  }
};

/// A team for each group of each sample, with up to `jobs` threads. Small teams share a block.
constexpr Grid grid_of_groups(Index groups, Index jobs) {
  const auto size = static_cast<int>(team_size_for(std::min<Index>(jobs, max_team_size)));
  return {size, size <= warp_size ? 4 * warp_size / size : 1, 1, 1, groups, 1};
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

// Shapes of images for the tests of GroupNorm.
#pragma once

#include <rowfuse/core/images.cuh>

#include "buffer.cuh"

namespace support {

struct Shape {
  Index samples, channels, pixels, groups;

  [[nodiscard]] Index size() const { return samples * channels * pixels; }
  /// Where element `i` of a channels-first array lies in the layout.
  [[nodiscard]] Index place(Index i, bool last) const {
    return last ? (i / (channels * pixels) * pixels + i % pixels) * channels + i / pixels % channels
                : i;
  }
  template <bool Last, class T>
  [[nodiscard]] rowfuse::Images<T, Last> over(const Buffer<T>& buffer) const {
    return {buffer.data(), samples, channels, pixels};
  }
};

inline constexpr Shape image_shapes[] = {
    {1, 4, 4, 2},      {3, 1, 1, 1},    {2, 6, 35, 3},    {2, 24, 64, 24},    {2, 320, 256, 32},
    {1, 1280, 64, 32}, {2, 1030, 9, 2}, {1, 600, 100, 1}, {1, 128, 9216, 32}, {1, 8, 70001, 2},
    {70, 16, 8, 4},    {5, 3, 11, 3},   {3, 30, 7, 5}};

}  // namespace support

// Dense batches of images, for GroupNorm.
#pragma once

#include <cuda/std/type_traits>

#include "config.cuh"
#include "views.cuh"

ROWFUSE_NAMESPACE_BEGIN

/// `pixels` is the product of all spatial axes.
template <class T, bool ChannelsLast>
struct Images {
  using value_type = ::cuda::std::remove_const_t<T>;

  T* data;
  Index samples;
  Index channels;
  Index pixels;

  /// A row for each pixel if the channels are last, and else for each channel.
  [[nodiscard]] ROWFUSE_HOST_DEVICE Matrix<T> matrix() const {
    return rowfuse::fold(
        data, {samples, ChannelsLast ? pixels : channels, ChannelsLast ? channels : pixels}, 1);
  }
};

template <class T>
ROWFUSE_HOST_DEVICE Images<T, false> channels_first(T* data, Index samples, Index channels,
                                                    Index pixels) {
  return {data, samples, channels, pixels};
}

/// The sizes come in the same order as for `channels_first`.
template <class T>
ROWFUSE_HOST_DEVICE Images<T, true> channels_last(T* data, Index samples, Index channels,
                                                  Index pixels) {
  return {data, samples, channels, pixels};
}

ROWFUSE_NAMESPACE_END

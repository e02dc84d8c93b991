// The statistics of channels-last GroupNorm, whose groups cross rows.
//
// A thread sums a short run of pixels in float, about one of its block's values. Runs then merge
// in double, about the group's first value. A pivot that is one of the values bounds what can
// cancel.
#pragma once

#include "../collective/dependent_launch.cuh"
#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../numeric/cast.cuh"
#include "../numeric/exact.cuh"
#include "../numeric/moments.cuh"
#include "tile.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

ROWFUSE_DEVICE float value_of_channel(None /*absent*/, int /*channel*/, float otherwise) {
  return otherwise;
}
template <class T>
ROWFUSE_DEVICE float value_of_channel(const PerColumn<T>& view, int channel, float /*otherwise*/) {
  return cast_scalar<float>(view.data()[channel]);
}

/// One thread's run: `count` pixels, `step` elements apart, of the channels in its tile.
template <class T, class Tile>
struct PixelRun {
  const T* first;
  Index step;
  int count;
  Tile tile;

  /// The same pixels of the images `other`, if this run is of `own`.
  template <class U>
  ROWFUSE_DEVICE PixelRun<U, Tile> beside(const T* own, const U* other) const {
    return {other + (first - own), step, count, tile};
  }

  /// The start of the run.
  ROWFUSE_DEVICE void prefetch() const {
    ROWFUSE_UNROLL
    for (int j = 0; j < 8; ++j) {
      if (j < count) prefetch_to_l2(first + j * step);
    }
  }

  /// `Size` pixels, whose loads are in flight together.
  template <int Size>
  struct Batch {
    typename Tile::template Loaded<T> loaded[Size][1];

    [[nodiscard]] ROWFUSE_DEVICE float8 operator[](int j) const {
      return cast_pack<float>(bits_as<Pack<T, pack_size>>(loaded[j][0].aligned()));
    }
  };

  /// The pixels from `done` on, and zeros past the run.
  template <int Size>
  [[nodiscard]] ROWFUSE_DEVICE Batch<Size> load(int done) const {
    Batch<Size> batch;
    ROWFUSE_UNROLL
    for (int j = 0; j < Size; ++j) {
      tile.only_if(done + j < count)
          .load(first + (done + j) * step, /*inner_row=*/false, batch.loaded[j]);
    }
    return batch;
  }
};

/// For each of a thread's channels, the median of three pixels, so that one outlier does not make
/// the others cancel.
template <class Batch>
ROWFUSE_DEVICE float8 median_of_three(const Batch& pixels) {
  const float8 a = pixels[0];
  const float8 b = pixels[1];
  const float8 c = pixels[2];
  float8 median;
  ROWFUSE_UNROLL
  for (int i = 0; i < pack_size; ++i) {
    median[i] = exact::maximum(exact::at_most(a[i], b[i]),
                               exact::at_most(exact::maximum(a[i], b[i]), c[i]));
  }
  return median;
}

/// Float sums about `pivots`, for each of a thread's channels.
struct RunSums {
  float8 pivots;
  float8 sums{};
  float8 squares{};

  ROWFUSE_DEVICE void add(const float8& values) {
    ROWFUSE_UNROLL
    for (int i = 0; i < pack_size; ++i) {
      const float difference = exact::add(values[i], exact::negate(pivots[i]));
      sums[i] = exact::add(sums[i], difference);
      squares[i] = exact::fma(difference, difference, squares[i]);
    }
  }
};

/// A channel's sums. If the squares have left the range of a float, and eps does not
/// hide that, it sums the `count` values from `first` again.
template <class T>
ROWFUSE_DEVICE PivotSums checked_sums(PivotSums narrow, float pivot, float eps, const T* first,
                                      Index step, int count) {
  const bool constant = narrow.squares == 0 && exact::magnitude(pivot) >= 0x1p-30F;
  const bool underflows = narrow.squares < 0x1p-80 && eps < 0x1p-60F && !constant;
  if (!ROWFUSE_UNLIKELY(underflows || narrow.squares > 0x1p200)) return narrow;
  PivotSums sums{};
  for (int j = 0; j < count; ++j) {
    const double difference =
        exact::to_double(cast_scalar<float>(first[j * step])) - exact::to_double(pivot);
    sums = {sums.sum + difference, ::fma(difference, difference, sums.squares)};
  }
  return sums;
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

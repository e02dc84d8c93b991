// The statistics of channels-last GroupNorm, whose groups cross rows.
//
// A thread sums a short run of pixels in float, about one of its first values. Runs then merge in
// double, about the group's first value. A pivot that is one of the values bounds what can cancel.
#pragma once

#include "../collective/dependent_launch.cuh"
#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../numeric/cast.cuh"
#include "../numeric/exact.cuh"
#include "tile.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Sums of the differences from a pivot, and of their squares.
struct alignas(16) PivotSums {
  double sum;
  double squares;

  ROWFUSE_HOST_DEVICE PivotSums operator+(PivotSums other) const {
    return {sum + other.sum, squares + other.squares};
  }

  /// The sums of the same `count` values about a pivot that is lower by `gap`.
  [[nodiscard]] ROWFUSE_DEVICE PivotSums shifted(double gap, double count) const {
    const double moved = ::fma(count, gap, sum);
    return {moved, ::fma(gap, sum + moved, squares)};
  }
};

/// A group's norm is (x * prescale - centre) * slope + intercept.
struct alignas(16) GroupLine {
  float prescale;
  float centre;
  float slope;
  float intercept;

  GroupLine() = default;
  ROWFUSE_DEVICE GroupLine(PivotSums sums, double pivot, double count, float eps) {
    const double offset = sums.sum / count;
    const double variance = ::fma(-offset, offset, sums.squares / count);
    const double deviation = ::sqrt((variance < 0 ? 0 : variance) + exact::to_double(eps));
    const double size =
        ::fmin(::fmax(::fmax(::fabs(pivot + offset), deviation), 0x1p-126), 0x1p126);
    const double factor = ::ldexp(1.0, -::ilogb(size));
    const double gain = variance <= 0 ? 0 : 1 / (deviation * factor);
    prescale = exact::to_float(factor);
    centre = exact::to_float((pivot + offset) * factor);
    slope = exact::to_float(gain);
    intercept = exact::to_float(
        ::fma(-offset, factor, ::fma(-pivot, factor, exact::to_double(centre))) * gain);
  }
};

/// One thread's run: `count` pixels, `step` elements apart, of the channels in its tile.
template <class T, class Tile>
struct PixelRun {
  const T* first;
  Index step;
  int count;
  Tile tile;

  /// The start of the run.
  ROWFUSE_DEVICE void prefetch() const {
    ROWFUSE_UNROLL
    for (int j = 0; j < 8; ++j) {
      if (j < count) prefetch_to_l2(first + j * step);
    }
  }

  /// Calls `use(done, pixel)` for each `Batch` pixels, whose loads are in flight together.
  /// `pixel(j)` gives pixel `done + j`, or zeros past the run.
  template <int Batch, class Use>
  ROWFUSE_DEVICE void for_each_batch(Use use) const {
    ROWFUSE_NO_UNROLL
    for (int done = 0; done < count; done += Batch) {
      typename Tile::template Loaded<T> loaded[Batch];
      ROWFUSE_UNROLL
      for (int j = 0; j < Batch; ++j) {
        loaded[j] =
            tile.only_if(done + j < count).load(first + (done + j) * step, 0, /*inner_row=*/false);
      }
      use(done, [&](int j) {
        return cast_pack<float>(bits_as<Pack<T, pack_size>>(loaded[j].aligned()));
      });
    }
  }
};

template <class T, class Tile>
class RunSums {
 public:
  static constexpr int batch = Tile::aligned && sizeof(T) <= 2 ? 8 : 4;

  ROWFUSE_DEVICE explicit RunSums(const PixelRun<T, Tile>& run) : run_(run) {
    run.template for_each_batch<batch>([&](int done, auto pixel) {
      if (done == 0) choose_pivots(pixel);
      ROWFUSE_UNROLL
      for (int j = 0; j < batch; ++j) {
        if (done + j < run.count) add(pixel(j));
      }
    });
  }

  /// Of channel `i`, about the group's pivot.
  [[nodiscard]] ROWFUSE_DEVICE PivotSums sums(int i, double group_pivot) const {
    const double pivot = exact::to_double(pivots_[i]);
    PivotSums sums{exact::to_double(sums_[i]), exact::to_double(squares_[i])};
    const bool constant = squares_[i] == 0.0F && exact::magnitude(pivots_[i]) >= 0x1p-30F;
    const bool in_range = squares_[i] >= 0x1p-80F && exact::is_finite(squares_[i]);
    if (ROWFUSE_UNLIKELY(!constant && !in_range)) {
      sums = {};  // The squares may have left the range of a float.
      ROWFUSE_NO_UNROLL
      for (int j = 0; j < run_.count; ++j) {
        const double difference =
            exact::to_double(cast_scalar<float>(run_.first[j * run_.step + i])) - pivot;
        sums = {sums.sum + difference, ::fma(difference, difference, sums.squares)};
      }
    }
    return sums.shifted(pivot - group_pivot, run_.count);
  }

 private:
  /// The median of three, so that one outlier does not make the others cancel.
  template <class Pixel>
  ROWFUSE_DEVICE void choose_pivots(Pixel pixel) {
    pivots_ = pixel(0);
    if (run_.count < 3) return;
    const float8 second = pixel(1);
    const float8 third = pixel(2);
    ROWFUSE_UNROLL
    for (int i = 0; i < pack_size; ++i) {
      const float high = exact::maximum(pivots_[i], second[i]);
      pivots_[i] =
          exact::maximum(exact::at_most(pivots_[i], second[i]), exact::at_most(high, third[i]));
    }
  }

  ROWFUSE_DEVICE void add(const float8& values) {
    ROWFUSE_UNROLL
    for (int i = 0; i < pack_size; ++i) {
      const float difference = exact::add(values[i], exact::negate(pivots_[i]));
      sums_[i] = exact::add(sums_[i], difference);
      squares_[i] = exact::fma(difference, difference, squares_[i]);
    }
  }

  PixelRun<T, Tile> run_;
  float8 pivots_{};
  float8 sums_{};
  float8 squares_{};
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

// Which bytes a view covers, and whether two views share any. Host only.
#pragma once

#include <cstdint>
#include <utility>

#include "config.cuh"
#include "views.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// The bytes `start + i * outer.stride + j * inner.stride + [0, width)`. Strides are in bytes.
struct Footprint {
  Index start;
  Index width;
  Axis outer;
  Axis inner;

  [[nodiscard]] bool empty() const { return width == 0 || outer.count == 0 || inner.count == 0; }
  /// From the first row's start to the last row's.
  [[nodiscard]] Index reach() const {
    return (outer.count - 1) * outer.stride + (inner.count - 1) * inner.stride;
  }
};

/// Up to four axes by falling stride, with single rows dropped and equal strides merged.
class AxisSum {
 public:
  void add(Axis axis) {
    if (axis.count == 1) return;
    reach_ += (axis.count - 1) * axis.stride;
    for (int i = 0; i < size_; ++i) {
      if (axes_[i].stride == axis.stride) {
        axes_[i].count += axis.count - 1;
        return;
      }
      if (axes_[i].stride < axis.stride) std::swap(axes_[i], axis);
    }
    axes_[size_++] = axis;
  }

  /// Whether one index along each axis gives a total offset in [low, high].
  [[nodiscard]] bool reaches(Index low, Index high) const { return search<0>(reach_, low, high); }

 private:
  static constexpr int max_axes = 4;

  // Visits only the indices from which the smaller axes can still reach the interval: one or two
  // for slices of one buffer.
  template <int Level>
  [[nodiscard]] bool search(Index reach, Index low, Index high) const {
    if (high < 0 || low > reach) return false;
    if constexpr (Level < max_axes) {
      if (Level == size_) return true;
      const Axis axis = axes_[Level];
      const Index rest = reach - (axis.count - 1) * axis.stride;
      const Index first = low > rest ? (low - rest + axis.stride - 1) / axis.stride : 0;
      for (Index i = first; i < axis.count && i * axis.stride <= high; ++i) {
        if (search<Level + 1>(rest, low - i * axis.stride, high - i * axis.stride)) return true;
      }
    }
    return Level == max_axes;
  }

  Axis axes_[max_axes] = {};
  int size_ = 0;
  Index reach_ = 0;
};

/// Exact: interleaved slices of one buffer do not overlap.
inline bool overlap(const Footprint& a, const Footprint& b) {
  if (a.empty() || b.empty()) return false;
  const Index last_row_of_b = b.start + b.reach();
  if (a.start >= last_row_of_b + b.width || b.start >= a.start + a.reach() + a.width) return false;
  // Counting b's rows backwards makes the distance between two rows a sum over all four axes.
  AxisSum sum;
  for (const Axis axis : {a.outer, a.inner, b.outer, b.inner}) sum.add(axis);
  const Index distance = last_row_of_b - a.start;
  return sum.reaches(distance - a.width + 1, distance + b.width - 1);
}

/// Whether two rows of one view share bytes. Each stride is at least the width.
inline bool overlaps_itself(const Footprint& view) {
  if (view.outer.count < 2 || view.empty()) return false;
  // By symmetry it is enough to compare the first outer index with all later ones.
  const Footprint first{view.start, view.width, {1, 0}, view.inner};
  const Footprint later{view.start + view.outer.stride,
                        view.width,
                        {view.outer.count - 1, view.outer.stride},
                        view.inner};
  return overlap(first, later);
}

/// Whether two views of as many rows put every row at the same bytes.
inline bool same_rows(Footprint a, Footprint b) {
  // A view whose rows are evenly spaced is rewritten with one axis.
  const auto simplify = [](Footprint& view) {
    if (view.inner.count == 1) std::swap(view.inner, view.outer);
    if (view.outer.count == 1 || view.outer.stride == view.inner.count * view.inner.stride) {
      view.inner.count *= view.outer.count;
      view.outer = {1, 0};
    }
    if (view.inner.count == 1) view.inner.stride = 0;
  };
  simplify(a);
  simplify(b);
  return a.start == b.start && a.width == b.width && a.inner.count == b.inner.count &&
         a.inner.stride == b.inner.stride && a.outer.stride == b.outer.stride;
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

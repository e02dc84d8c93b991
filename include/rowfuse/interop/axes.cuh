// Folds an array of any rank into rows and columns, for the adapters. Host only.
#pragma once

#include "../core/config.cuh"
#include "../core/views.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// The shape of a Matrix.
struct Folded {
  Axis outer{1, 0};
  Axis inner{1, 0};
  Index cols = 1;

  template <class T>
  [[nodiscard]] Matrix<T> over(T* data) const {
    return {data, outer, inner, cols};
  }
};

/// `axis_at(i)` gives each of `rank` axes. The last `column_axes` become the columns, and the
/// others merge into at most two. Returns what is wrong, or null.
template <class AxisAt>
const char* fold_axes(int rank, int column_axes, AxisAt axis_at, Folded& folded) {
  if (column_axes < 1 || column_axes > rank) return "has fewer axes than are normalized";
  const int row_axes = rank - column_axes;
  Index rows = 1;
  folded = {};
  for (int i = 0; i < rank; ++i) (i < row_axes ? rows : folded.cols) *= axis_at(i).count;
  folded.inner = {rows, folded.cols};
  if (rows == 0 || folded.cols == 0) return nullptr;

  // The stride of an axis with one element means nothing.
  Index dense_stride = 1;
  for (int i = rank - 1; i >= row_axes; --i) {
    const Axis axis = axis_at(i);
    if (axis.count > 1 && axis.stride != dense_stride)
      return "the elements of a row are not contiguous";
    dense_stride *= axis.count;
  }

  folded.inner.count = 1;
  Axis* current = &folded.inner;
  for (int i = row_axes - 1; i >= 0; --i) {
    const Axis axis = axis_at(i);
    if (axis.count == 1) continue;
    if (axis.stride < folded.cols) return "its rows overlap, as after expand()";
    if (current->count == 1) {
      *current = axis;
    } else if (axis.stride == current->count * current->stride) {
      current->count *= axis.count;
    } else if (current == &folded.inner) {
      current = &folded.outer;
      *current = axis;
    } else {
      return "its leading axes need more than two strides";
    }
  }
  return nullptr;
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

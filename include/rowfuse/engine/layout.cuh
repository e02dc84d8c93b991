// What the layout of a pipeline's buffers means for the engine.
#pragma once

#include "../collective/pack_io.cuh"
#include "../core/config.cuh"
#include "../core/random_state.cuh"
#include "../core/stage.cuh"
#include "../core/tables.cuh"
#include "../core/tuple.cuh"
#include "../core/views.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <int N = pack_size, class T>
ROWFUSE_HOST_DEVICE bool starts_rows_aligned(const Matrix<T>& view) {
  const auto strides = static_cast<unsigned>(view.inner().stride | view.outer().stride);
  return is_pack_aligned<N>(view.data()) &&
         strides * storage_bits<T> % (8 * alignof(Pack<T, N>)) == 0;
}

template <class T, Per Scope>
ROWFUSE_HOST_DEVICE bool starts_rows_aligned(const Vector<T, Scope>& view) {
  return Scope != Per::column || is_pack_aligned<pack_size>(view.data());
}

template <class T, class Columns>
ROWFUSE_HOST_DEVICE bool starts_rows_aligned(const Table<T, Columns>& view) {
  if constexpr (::cuda::std::is_same_v<Columns, SameColumns>) {
    return starts_rows_aligned(view.matrix);
  } else {
    return view.columns.whole_packs() && starts_rows_aligned<Columns::run>(view.matrix);
  }
}

template <class Other>
ROWFUSE_HOST_DEVICE bool starts_rows_aligned(const Other& /*no packs*/) {
  return true;
}

template <class T>
ROWFUSE_HOST_DEVICE auto first_row(const Matrix<T>& view) {
  return per_column(view.data(), view.cols());
}
template <class Other>
ROWFUSE_HOST_DEVICE Other first_row(const Other& view) {
  return view;
}

/// Whether every pack of every buffer is whole and can move as one vector.
template <class Stages>
ROWFUSE_HOST_DEVICE bool has_aligned_packs(const Stages& stages, Index cols, bool one_row = false) {
  bool aligned = cols % pack_size == 0;
  for_each_view(stages, [&](const auto& view) {
    aligned =
        aligned && (one_row ? starts_rows_aligned(first_row(view)) : starts_rows_aligned(view));
  });
  return aligned;
}

/// Whether a view has no gap between its rows, or is the same for all elements.
template <class T>
ROWFUSE_HOST_DEVICE bool is_flat_view(const Matrix<T>& view) {
  return view.inner().stride == view.cols() &&
         view.outer().stride == view.inner().count * view.cols();
}
template <class T, Per Scope>
ROWFUSE_HOST_DEVICE bool is_flat_view(const Vector<T, Scope>& /*view*/) {
  return Scope == Per::tensor;
}
template <class Other>
ROWFUSE_HOST_DEVICE bool is_flat_view(const Other& /*view*/) {
  return ::cuda::std::is_same_v<Other, None> || ::cuda::std::is_same_v<Other, float> ||
         ::cuda::std::is_same_v<Other, RandomSource>;
}

/// Whether the stages do the same over all rows as one, whatever the width.
template <class... Stages>
ROWFUSE_HOST_DEVICE bool is_flat(const Tuple<Stages...>& stages) {
  bool flat = !((Stages::reduces || Stages::indexed) || ...);
  for_each_view(stages, [&](const auto& view) { flat = flat && is_flat_view(view); });
  return flat;
}

/// What one column of one row costs.
struct ColumnCost {
  Index bits_read;   // From matrices.
  Index bits_held;   // Weights too.
  Index bits_moved;  // Outputs too.
  Index statistics;  // 1 for each of a row, and 2 for each of its groups.

  /// Of `cols` columns; at least 1.
  [[nodiscard]] constexpr Index bytes_read(Index cols) const {
    return cols * bits_read < 8 ? 1 : cols * bits_read / 8;
  }

  ROWFUSE_HOST_DEVICE constexpr ColumnCost operator+(const ColumnCost& other) const {
    return {bits_read + other.bits_read, bits_held + other.bits_held, bits_moved + other.bits_moved,
            statistics + other.statistics};
  }
};

/// Of a view, a stage or a tuple of either.
template <class T, class = void>
inline constexpr ColumnCost column_cost{};
template <class T>
inline constexpr ColumnCost column_cost<Matrix<const T>>{storage_bits<T>, storage_bits<T>,
                                                         storage_bits<T>, 0};
template <class T>
inline constexpr ColumnCost column_cost<PerColumn<T>>{0, storage_bits<T>, storage_bits<T>, 0};
template <class T>
inline constexpr ColumnCost column_cost<Table<T>> = column_cost<PerColumn<T>>;
template <class T>
inline constexpr ColumnCost column_cost<Matrix<T>>{0, 0, storage_bits<T>, 0};
template <class S>
inline constexpr ColumnCost column_cost<S, ::cuda::std::enable_if_t<is_stage<S>>> =
    column_cost<decltype(::cuda::std::declval<S>().operands())> +
    column_cost<decltype(::cuda::std::declval<S>().outputs())> +
    ColumnCost{0, 0, 0, S::group_cols > 0 ? 2 : int{S::reduces}};
template <class... Ts>
inline constexpr ColumnCost column_cost<Tuple<Ts...>> = (ColumnCost{} + ... + column_cost<Ts>);

}  // namespace detail
ROWFUSE_NAMESPACE_END

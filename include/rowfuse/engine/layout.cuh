// What the layout of a pipeline's buffers means for the engine.
#pragma once

#include "../collective/pack_io.cuh"
#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../core/tuple.cuh"
#include "../core/views.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class T>
ROWFUSE_HOST_DEVICE bool starts_rows_aligned(const Matrix<T>& view) {
  const auto strides = static_cast<unsigned>(view.inner().stride | view.outer().stride);
  return is_pack_aligned<pack_size>(view.data()) &&
         strides * sizeof(T) % alignof(Pack<T, pack_size>) == 0;
}

template <class T, Per Scope>
ROWFUSE_HOST_DEVICE bool starts_rows_aligned(const Vector<T, Scope>& view) {
  return Scope != Per::column || is_pack_aligned<pack_size>(view.data());
}

ROWFUSE_HOST_DEVICE bool starts_rows_aligned(float /*constant*/) { return true; }

/// Whether every pack of every buffer is whole and can move as one vector.
template <class Stages>
ROWFUSE_HOST_DEVICE bool has_aligned_packs(const Stages& stages, Index cols) {
  bool aligned = cols % pack_size == 0;
  for_each_view(stages, [&](const auto& view) { aligned = aligned && starts_rows_aligned(view); });
  return aligned;
}

/// The bytes that a thread holds for one column of a view, a stage or a tuple of either.
template <class T, class = void>
inline constexpr int operand_bytes = 0;
template <class View>
inline constexpr int operand_bytes<View, ::cuda::std::enable_if_t<varies_by_column<View>>> =
    sizeof(typename View::value_type);
template <class S>
inline constexpr int operand_bytes<S, ::cuda::std::enable_if_t<is_stage<S>>> =
    operand_bytes<decltype(::cuda::std::declval<S>().operands())>;
template <class... Ts>
inline constexpr int operand_bytes<Tuple<Ts...>> = (0 + ... + operand_bytes<Ts>);

/// What one column of one row costs.
struct ColumnCost {
  Index bytes_read;   // From matrices.
  Index bytes_moved;  // Weights and outputs too.
  Index reductions;
};

template <class... Stages>
ROWFUSE_HOST_DEVICE ColumnCost column_cost(const Tuple<Stages...>& stages) {
  ColumnCost cost{0, 0, (Index{Stages::reduces} + ...)};
  for_each_view(stages, [&](const auto& view) {
    using View = ::cuda::std::decay_t<decltype(view)>;
    if constexpr (varies_by_column<View>) {
      using Element = typename View::value_type;
      cost.bytes_moved += sizeof(Element);
      if (::cuda::std::is_same_v<View, Matrix<const Element>>) cost.bytes_read += sizeof(Element);
    }
  });
  return cost;
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

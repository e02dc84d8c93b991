// Views of Thrust vectors, spans, mdspans and other containers. Host only.
#pragma once

#include <thrust/detail/raw_pointer_cast.h>

#include <type_traits>
#include <utility>

#include "../core/config.cuh"
#include "../core/status.cuh"
#include "../core/views.cuh"
#include "axes.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class Container>
using PointerInto = decltype(::thrust::raw_pointer_cast(std::declval<Container&>().data()));

}  // namespace detail

// These take anything with contiguous `data()` and `size()`. A temporary is refused, so name a
// span.

template <class Container, class Pointer = detail::PointerInto<Container>>
auto per_column(Container& values) {
  return rowfuse::per_column(Pointer{::thrust::raw_pointer_cast(values.data())},
                             static_cast<Index>(values.size()));
}

template <class Container, class Pointer = detail::PointerInto<Container>>
auto per_row(Container& values) {
  return rowfuse::per_row(Pointer{::thrust::raw_pointer_cast(values.data())},
                          static_cast<Index>(values.size()));
}

/// The container as dense rows of `cols`. If they do not fill it, the call that gets the view
/// refuses it for its negative size.
template <class Container, class Pointer = detail::PointerInto<Container>>
auto matrix(Container& values, Index cols) {
  const auto size = static_cast<Index>(values.size());
  const Index rows = cols > 0 && size % cols == 0 ? size / cols : -1;
  return rowfuse::matrix(Pointer{::thrust::raw_pointer_cast(values.data())}, rows, cols);
}

/// Sets `view` to a strided std::mdspan or cuda::std::mdspan, whose last `column_axes` axes become
/// the columns. Refuses a layout that a Matrix cannot describe.
template <class Mdspan, class T>
Status view_mdspan(const Mdspan& array, Matrix<T>& view, int column_axes = 1) {
  static_assert(
      Mdspan::is_always_strided() && std::is_convertible_v<typename Mdspan::data_handle_type, T*>,
      "rowfuse: the mdspan must be strided, over a plain pointer to the view's type");
  const auto axis_at = [&](int i) {
    return Axis{static_cast<Index>(array.extent(i)), static_cast<Index>(array.stride(i))};
  };
  detail::Folded folded;
  const char* const problem =
      detail::fold_axes(static_cast<int>(Mdspan::rank()), column_axes, axis_at, folded);
  if (problem != nullptr) return Status::failure(StatusCode::unsupported, "mdspan", problem);
  view = folded.over<T>(array.data_handle());
  return {};
}

ROWFUSE_NAMESPACE_END

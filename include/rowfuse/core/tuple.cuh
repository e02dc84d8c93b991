// A minimal tuple. Every kernel nests several, and cuda::std::tuple is much slower to compile.
#pragma once

#include <cuda/std/type_traits>
#include <cuda/std/utility>

#include "config.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <int I, class T>
struct TupleItem {
  T value;
};

template <class Indices, class... Ts>
struct TupleItems;

template <int... I, class... Ts>
struct TupleItems<::cuda::std::integer_sequence<int, I...>, Ts...> : TupleItem<I, Ts>... {};

template <class... Ts>
struct Tuple : TupleItems<::cuda::std::make_integer_sequence<int, sizeof...(Ts)>, Ts...> {
  static constexpr int size = sizeof...(Ts);
  using Indices = ::cuda::std::make_integer_sequence<int, sizeof...(Ts)>;
};

template <int... I>
using IndexList = ::cuda::std::integer_sequence<int, I...>;

template <class... Ts>
ROWFUSE_HOST_DEVICE Tuple<Ts...> tuple_of(const Ts&... values) {
  return {{{values}...}};
}

template <int I, class T>
ROWFUSE_HOST_DEVICE const T& item(const TupleItem<I, T>& tuple) {
  return tuple.value;
}

/// Calls `visit` on each item, in order.
template <class Visit, int... I, class... Ts>
ROWFUSE_HOST_DEVICE void for_each_item(const TupleItems<IndexList<I...>, Ts...>& tuple,
                                       [[maybe_unused]] Visit visit) {
  (visit(detail::item<I>(tuple)), ...);
}

/// The tuple of `map(item)`, evaluated in order.
template <class Map, int... I, class... Ts>
ROWFUSE_HOST_DEVICE auto map_items(const TupleItems<IndexList<I...>, Ts...>& tuple,
                                   [[maybe_unused]] Map map) {
  return Tuple<decltype(map(detail::item<I>(tuple)))...>{{{map(detail::item<I>(tuple))}...}};
}

/// `function(items...)`.
template <class Function, int... I, class... Ts>
ROWFUSE_HOST_DEVICE auto with_items(const TupleItems<IndexList<I...>, Ts...>& tuple,
                                    Function function) {
  return function(detail::item<I>(tuple)...);
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

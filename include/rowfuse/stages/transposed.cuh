// Sinks that write the transposed matrix. A pipeline can have one.
#pragma once

#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "load_store.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class S>
struct Transposed : ValueSink {
  static constexpr const char* name = "transposed";
  static constexpr bool transposes = true;
  static constexpr float largest = S::largest;
  using Turned = float;

  S turned;
};

template <class S, class T>
struct WithTransposed : S {
  static constexpr bool transposes = true;
  static constexpr bool copies = true;
  using Turned = T;

  Store<T, Rounder<>> turned;
};

}  // namespace detail

/// `out`, a matrix or a sink of cols x rows, on the transposed values. Groups then run down the
/// input's columns.
template <class Out>
ROWFUSE_HOST_DEVICE auto transposed(const Out& out) {
  auto sink = detail::as_sink(out);
  using Sink = decltype(sink);
  constexpr bool local = !Sink::reduces && !Sink::measures;
  static_assert(local,
                "rowfuse: rf::transposed takes a matrix, a store, or a quantizer whose scale is "
                "given or per group; for a computed tensor or block scale use rf::with_transposed");
  if constexpr (!local) {
    return detail::InvalidStage{};
  } else if constexpr (detail::check_wrappable<Sink, !Sink::transposes && !Sink::indexed>()) {
    return detail::Transposed<Sink>{{}, sink};
  } else {
    return detail::InvalidStage{};
  }
}

/// `out`, a matrix or a sink, which also writes the same elements to `copy`, of cols x rows.
template <class Out, class T>
ROWFUSE_HOST_DEVICE auto with_transposed(const Out& out, [[maybe_unused]] const Matrix<T>& copy) {
  auto sink = detail::as_sink(out);
  using Sink = decltype(sink);
  if constexpr (!detail::check_wrappable<Sink, !Sink::transposes && !Sink::indexed &&
                                                   detail::writes_matrix<Sink>>()) {
    return detail::InvalidStage{};
  } else {
    constexpr bool valid = ::cuda::std::is_same_v<decltype(detail::matrix_of(sink)), Matrix<T>> &&
                           !detail::is_packed<T> && sizeof(T) <= sizeof(float);
    static_assert(valid,
                  "rowfuse: the transposed copy has the output's type, of 8 to 32 bits; for "
                  "narrower codes use rf::transposed");
    if constexpr (valid) {
      return detail::WithTransposed<Sink, T>{sink, {{}, copy, {}}};
    } else {
      return detail::InvalidStage{};
    }
  }
}

ROWFUSE_NAMESPACE_END

// Casts, quantizes or dequantizes a matrix in one call.
#pragma once

#include "../core/config.cuh"
#include "../core/pipeline.cuh"
#include "../core/status.cuh"
#include "../device/launch.cuh"
#include "../stages/dequantize.cuh"
#include "../stages/load_store.cuh"
#include "../stages/quantize.cuh"
#include "arguments.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Whether a sink stores plain elements, with or without an index.
template <class T, class Round>
constexpr bool is_store(const Store<T, Round>* /*sink*/) {
  return true;
}
constexpr bool is_store(const void* /*other*/) { return false; }

/// The same, or a stage within it does.
template <class Sink>
constexpr bool has_store(const Sink* sink) {
  if constexpr (Sink::transposes && !Sink::copies) {
    return is_store(static_cast<decltype(Sink::turned)*>(nullptr));
  } else {
    return is_store(sink);
  }
}
template <class... Steps>
constexpr bool has_store(const Chain<Steps...>* /*chain*/) {
  return (has_store(static_cast<Steps*>(nullptr)) || ...);
}

/// Whether a source loads elements that a float cannot hold.
template <class T>
constexpr bool loads_wide(const Load<T>* /*source*/) {
  return is_wider_than_float<T>;
}
constexpr bool loads_wide(const void* /*other*/) { return false; }

template <class From, class To, class Round>
auto cast_recipe(const Load<From>& source, const Store<To, Round>& sink) {
  static constexpr const char* unnamed[] = {""};
  return named(
      rowfuse::pipeline(Cast<From, To, Round>{{}, source.input, sink.output, sink.rounder}),
      unnamed);
}

}  // namespace detail

namespace recipe {

/// The pipeline that `convert` launches.
template <class X, class Out>
auto convert(const X& x, const Out& out) {
  auto source = detail::as_source(x);
  auto sink = detail::as_sink(out);
  using Source = decltype(source);
  using Sink = decltype(sink);
  constexpr bool stores = detail::is_store(static_cast<Sink*>(nullptr));
  constexpr bool plain = !Sink::indexed && !Sink::records_peak && !Sink::transposes;
  if constexpr (stores && detail::is_matrix<X> && plain && Source::is_source) {
    return detail::cast_recipe(source, sink);
  } else {
    static_assert(!detail::has_store(static_cast<Sink*>(nullptr)) ||
                      !detail::loads_wide(static_cast<Source*>(nullptr)),
                  "rowfuse: indexed, transposed, chained or recorded rows pass through float, "
                  "which cannot hold this input type");
    static constexpr const char* names[] = {"x", "out"};
    return detail::named(rowfuse::pipeline(source, sink), names);
  }
}

}  // namespace recipe

/// Writes a matrix or a source to a matrix or a sink. Between matrices, it applies CastFunctor.
template <class X, class Out>
static Status convert(const X& x, const Out& out, const LaunchOptions& options = {}) {
  return rowfuse::launch(recipe::convert(x, out), options);
}

ROWFUSE_NAMESPACE_END

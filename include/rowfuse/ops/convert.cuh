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
namespace recipe {

/// The pipeline that `convert` launches.
template <class X, class Out>
auto convert(const X& x, const Out& out) {
  if constexpr (detail::is_matrix<X> && detail::is_operand<X> && detail::is_output_matrix<Out>) {
    using Cast = detail::Cast<typename X::value_type, typename Out::value_type>;
    static constexpr const char* unnamed[] = {""};
    return detail::named(rowfuse::pipeline(Cast{{}, x, out}), unnamed);
  } else {
    static constexpr const char* names[] = {"x", "out"};
    return detail::named(rowfuse::pipeline(detail::as_source(x), detail::as_sink(out)), names);
  }
}

}  // namespace recipe

/// Writes a matrix or a source to a matrix or a sink. Between matrices, it applies CastFunctor.
template <class X, class Out>
static Status convert(const X& x, const Out& out, const LaunchOptions& options = {}) {
  return rowfuse::launch(recipe::convert(x, out), options);
}

ROWFUSE_NAMESPACE_END

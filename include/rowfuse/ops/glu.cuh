// A gated activation of the two halves of a matrix, in one call.
#pragma once

#include "../core/config.cuh"
#include "../core/pipeline.cuh"
#include "../core/status.cuh"
#include "../device/launch.cuh"
#include "../stages/activations.cuh"
#include "../stages/load_store.cuh"
#include "../stages/quantize.cuh"
#include "arguments.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class T>
struct LoadFirstHalf : Load<T> {
  bool even_width;

  [[nodiscard]] ROWFUSE_HOST_DEVICE Problem problem() const {
    return even_width ? Problem{} : Problem{nullptr, "has an odd width, so it has no two halves"};
  }
};

}  // namespace detail

namespace recipe {

/// The pipeline that `glu` launches.
template <class X, class Activation, class Out>
auto glu([[maybe_unused]] const X& x, [[maybe_unused]] const Activation& activation,
         [[maybe_unused]] const Out& out) {
  if constexpr (detail::check_input_matrix<X>()) {
    static constexpr const char* names[] = {"x", "x", "out"};
    const Index half = x.cols() / 2;
    const detail::LoadFirstHalf<typename X::value_type> gate{rowfuse::load(x.columns(0, half)),
                                                             x.cols() % 2 == 0};
    const auto gated = rowfuse::transform(Gated<Activation>{activation}, x.columns(half, half));
    return detail::named(rowfuse::pipeline(gate, gated, detail::as_sink(out)), names);
  } else {
    return Pipeline<detail::InvalidStage>{};
  }
}

}  // namespace recipe

/// out = activation(left half of x) * right half of x. `Silu{}` makes it SwiGLU.
template <class X, class Activation, class Out>
static Status glu(const X& x, const Activation& activation, const Out& out,
                  const LaunchOptions& options = {}) {
  return rowfuse::launch(recipe::glu(x, activation, out), options);
}

ROWFUSE_NAMESPACE_END

// Turns the arguments of one-line calls into stages.
#pragma once

#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../core/pipeline.cuh"
#include "../core/stage.cuh"
#include "../core/views.cuh"
#include "../stages/load_store.cuh"
#include "../stages/transform.cuh"

ROWFUSE_NAMESPACE_BEGIN

template <class Weight, class Bias>
struct Affine {
  Weight weight;
  Bias bias;
};

/// A norm's weight and bias. Each is a `per_column` view, a matrix, a table or `none`, and the
/// weight may be `one_plus` of one.
template <class Weight, class Bias>
Affine<Weight, Bias> affine(const Weight& weight, const Bias& bias) {
  return {weight, bias};
}

namespace detail {

template <class T>
inline constexpr bool is_column_or_none = ::cuda::std::is_same_v<T, None> || varies_by_column<T>;

template <class T>
inline constexpr bool is_weight = is_column_or_none<T>;
template <class T>
inline constexpr bool is_weight<OnePlus<T>> = varies_by_column<T>;

/// A bare weight as an Affine without a bias.
template <class Weight>
auto as_affine(const Weight& weight) {
  return Affine<Weight, None>{weight, {}};
}

template <class Weight, class Bias>
auto as_affine(const Affine<Weight, Bias>& both) {
  return both;
}

template <class Weight, class Bias>
constexpr bool check_affine() {
  constexpr bool valid = is_weight<Weight> && is_column_or_none<Bias>;
  static_assert(
      valid,
      "rowfuse: a weight or bias must be an rf::per_column view, a matrix, a table or rf::none");
  return valid;
}

/// Lets messages use the names of a call's arguments, one for each stage. With an empty name, a
/// stage's own names for its parts stand alone.
template <class... Stages>
Pipeline<Stages...> named(Pipeline<Stages...> pipeline, const char* const* names) {
  pipeline.stage_names = names;
  return pipeline;
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

// The stage that maps elements by statistics of their row. Every norm is one.
#pragma once

#include <cuda/std/type_traits>
#include <cuda/std/utility>

#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../numeric/statistics.cuh"
#include "transform.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class Rule>
struct RowTransform : Stage {
  static constexpr const char* name = "row_transform";
  static constexpr bool reduces = true;

  Rule rule;

  template <class Row>
  ROWFUSE_HOST_DEVICE auto reduce(Row& row) const {
    constexpr bool valid = maps_to_float<void, decltype(rule(row)), float>;
    static_assert(valid, "rowfuse: a row_transform rule must return a functor from float to float");
    if constexpr (valid) {
      return rule(row);
    } else {
      return [](float value) { return value; };
    }
  }

  template <class Functor>
  [[nodiscard]] ROWFUSE_HOST_DEVICE float8 map(const Functor& functor, const float8& values) const {
    return detail::map_elements(functor, values);
  }
};

}  // namespace detail

/// Calls `rule(row)` for each row and maps its elements by the functor that this returns. `row` has
/// `index()`, `cols()`, `all_reduce(statistic)` and `all_reduce(statistic, map)`, which takes the
/// statistic of `map(value)`. The rule may branch and loop on their results.
template <class Rule>
ROWFUSE_HOST_DEVICE auto row_transform(const Rule& rule) {
  return detail::RowTransform<Rule>{{}, rule};
}

ROWFUSE_NAMESPACE_END

// A checked sequence of stages.
#pragma once

#include <cuda/std/type_traits>

#include "config.cuh"
#include "stage.cuh"
#include "tuple.cuh"

ROWFUSE_NAMESPACE_BEGIN

/// What `pipeline()` returns. It holds its stages by value and can be launched many times.
template <class... Stages>
struct Pipeline {
  /// False only after a static_assert has failed.
  static constexpr bool well_formed = !detail::any_invalid<Stages...>;

  detail::Tuple<Stages...> stages;
  /// What messages call each stage, or null for "stage 2 (add)". Static storage.
  const char* const* stage_names = nullptr;

  [[nodiscard]] Index rows() const { return detail::rows_of(detail::item<0>(stages)); }
  [[nodiscard]] Index cols() const { return detail::matrix_of(detail::item<0>(stages)).cols(); }
};

namespace detail {

/// Whether these can run in this order. Reports the first fault only.
template <class First, class... Rest>
ROWFUSE_HOST_DEVICE constexpr bool check_stages() {
  constexpr bool all_stages = (is_stage<First> && ... && is_stage<Rest>);
  constexpr bool late_source = (TraitsOf<Rest>::is_source || ...);
  static_assert(all_stages,
                "rowfuse: every step must be a stage; wrap a functor in rf::transform(functor) "
                "and an output matrix in rf::store(matrix)");
  static_assert(!all_stages || !late_source, "rowfuse: only the first stage can be a source");
  return all_stages && !late_source && !any_invalid<First, Rest...>;
}

}  // namespace detail

/// Joins a source and the stages that follow it. They run in order, as one kernel.
template <class Source, class... Steps>
auto pipeline(const Source& source, const Steps&... steps) {
  const Pipeline<detail::InvalidStage> invalid{};
  if constexpr (detail::any_invalid<Source, Steps...>) {
    return invalid;
  } else if constexpr (!detail::TraitsOf<Source>::is_source) {
    static_assert(detail::TraitsOf<Source>::is_source,
                  "rowfuse: a pipeline starts with a source, such as rf::load(x)");
    return invalid;
  } else if constexpr (!detail::check_stages<Source, Steps...>()) {
    return invalid;
  } else {
    static_assert((Source::is_sink || ... || Steps::is_sink),
                  "rowfuse: the pipeline writes nothing; add rf::store(y) or a quantizer");
    return Pipeline<Source, Steps...>{detail::tuple_of(source, steps...)};
  }
}

ROWFUSE_NAMESPACE_END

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
  /// The stages of a chain share its name.
  int last_name = sizeof...(Stages) - 1;

  [[nodiscard]] Index rows() const { return detail::rows_of(detail::item<0>(stages)); }
  [[nodiscard]] Index cols() const { return detail::matrix_of(detail::item<0>(stages)).cols(); }
};

template <class Source, class... Steps>
auto pipeline(const Source& source, const Steps&... steps);

namespace detail {

/// Stages that stand where a call takes one output.
template <class... Steps>
struct Chain : Stage {
  static constexpr bool is_sink = true;

  Tuple<Steps...> steps;
};

template <class T>
inline constexpr bool is_chain = false;
template <class... Steps>
inline constexpr bool is_chain<Chain<Steps...>> = true;

template <class... Ts>
ROWFUSE_HOST_DEVICE Tuple<Ts...> unchained(const Tuple<Ts...>& done) {
  return done;
}

/// `done`, and then the steps with each chain opened.
template <class... Ts, class Step, class... Rest>
ROWFUSE_HOST_DEVICE auto unchained(const Tuple<Ts...>& done, const Step& step,
                                   const Rest&... rest) {
  return with_items(done, [&](const auto&... before) {
    if constexpr (is_chain<Step>) {
      return with_items(step.steps, [&](const auto&... inner) {
        return unchained(tuple_of(before..., inner...), rest...);
      });
    } else {
      return unchained(tuple_of(before..., step), rest...);
    }
  });
}

/// Whether these can run in this order. Reports the first fault only.
template <class First, class... Rest>
ROWFUSE_HOST_DEVICE constexpr bool check_stages() {
  constexpr bool all_stages = (is_stage<First> && ... && is_stage<Rest>);
  constexpr bool late_source = (TraitsOf<Rest>::is_source || ...);
  static_assert(all_stages,
                "rowfuse: every step must be a stage; wrap a functor in rf::transform(functor) "
                "and an output matrix in rf::store(matrix)");
  static_assert(!all_stages || !late_source, "rowfuse: only the first stage can be a source");
  using All = Tuple<TraitsOf<First>, TraitsOf<Rest>...>;
  constexpr bool one_crossing =
      transposing_stages<All> <= 1 &&
      int{transposes_values<All>} + summing_stages<All> + int{any_keeps_row<All>} <= 1;
  static_assert(one_crossing,
                "rowfuse: a pipeline takes one transposed output, and one of these: "
                "rf::transposed, weight and bias "
                "gradients, or rf::rotary");
  constexpr bool in_order =
      !transposes_values<All> || !((TraitsOf<Rest>::indexed && TraitsOf<Rest>::reduces) || ...);
  static_assert(in_order,
                "rowfuse: rf::transposed does not combine with a scattered per-row quantizer");
  return all_stages && !late_source && one_crossing && in_order && !any_invalid<First, Rest...>;
}

template <int... I, class... Stages>
auto pipeline_of(const TupleItems<IndexList<I...>, Stages...>& stages) {
  return rowfuse::pipeline(item<I>(stages)...);
}

}  // namespace detail

/// Joins a source and the stages that follow it. They run in order, as one kernel.
template <class Source, class... Steps>
auto pipeline(const Source& source, const Steps&... steps) {
  const Pipeline<detail::InvalidStage> invalid{};
  if constexpr (detail::any_invalid<Source, Steps...>) {
    return invalid;
  } else if constexpr ((detail::is_chain<Steps> || ...)) {
    auto opened = detail::pipeline_of(detail::unchained(detail::tuple_of(source), steps...));
    opened.last_name = sizeof...(Steps);
    return opened;
  } else if constexpr (!detail::TraitsOf<Source>::is_source) {
    static_assert(detail::TraitsOf<Source>::is_source,
                  "rowfuse: a pipeline starts with a source, such as rf::load(x)");
    return invalid;
  } else if constexpr (!detail::check_stages<Source, Steps...>()) {
    return invalid;
  } else {
    static_assert((Source::is_sink || ... || detail::writes_anything<Steps>),
                  "rowfuse: the pipeline writes nothing; add rf::store(y) or a quantizer");
    return Pipeline<Source, Steps...>{detail::tuple_of(source, steps...)};
  }
}

ROWFUSE_NAMESPACE_END

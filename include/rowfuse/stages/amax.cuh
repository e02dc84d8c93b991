// Recording the largest magnitude that passes, and the quantizer of delayed scaling.
#pragma once

#include "../core/config.cuh"
#include "../core/scaling_state.cuh"
#include "../core/stage.cuh"
#include "../core/tuple.cuh"
#include "load_store.cuh"
#include "quantize.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class S>
struct RecordsPeak : S {
  static constexpr bool records_peak = true;
  using OwnOperands = decltype(::cuda::std::declval<S>().operands());

  PerTensor<float> amax;

  ROWFUSE_HOST_DEVICE static constexpr const char* buffer_name(int index) {
    if (index == OwnOperands::size) return "amax";
    return S::buffer_name(index < OwnOperands::size ? index : index - 1);
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto operands() const {
    return with_items(S::operands(), [&](const auto&... own) { return tuple_of(own..., amax); });
  }
  template <class State, class... Packs>
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto map(const State& state, const float8& values,
                                             const Packs&... packs) const {
    return map_own(state, values, tuple_of(packs...), typename OwnOperands::Indices{});
  }

 private:
  template <class State, class Packs, int... I>
  ROWFUSE_HOST_DEVICE auto map_own(const State& state, const float8& values,
                                   [[maybe_unused]] const Packs& packs,
                                   IndexList<I...> /*own*/) const {
    return S::map(state, values, item<I>(packs)...);
  }
};

struct AmaxAlone : ValueSink {
  static constexpr const char* name = "record_amax";
};

}  // namespace detail

/// `out`, a matrix or a sink, which also raises `amax` to the largest magnitude that it is given.
/// Inf counts, and NaN is above it. `amax` starts at 0, or at what an earlier call has left.
template <class Out>
ROWFUSE_HOST_DEVICE auto record_amax([[maybe_unused]] const PerTensor<float>& amax,
                                     const Out& out) {
  auto sink = detail::as_sink(out);
  using Sink = decltype(sink);
  if constexpr (detail::check_wrappable<Sink, !Sink::records_peak>()) {
    return detail::RecordsPeak<Sink>{sink, amax};
  } else {
    return detail::InvalidStage{};
  }
}

/// The same as a stage of its own.
ROWFUSE_HOST_DEVICE auto record_amax(const PerTensor<float>& amax) {
  return detail::RecordsPeak<detail::AmaxAlone>{{}, amax};
}

/// Quantizes with the scale of one of the state's tensors, and records its amax for the next
/// `update_scales`. The options are those of `quantize_static`.
template <class Codes, class... Options>
ROWFUSE_HOST_DEVICE auto quantize_delayed(const Codes& codes, const ScalingState& state,
                                          Index tensor, const Options&... options) {
  return record_amax(state.amax(tensor), quantize_static(codes, state.scale(tensor), options...));
}

ROWFUSE_NAMESPACE_END

// Stages that map each element on its own.
#pragma once

#include <cuda/std/type_traits>
#include <cuda/std/utility>

#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../core/tuple.cuh"
#include "../numeric/cast.cuh"
#include "../numeric/exact.cuh"
#include "operand.cuh"
#include "rounder.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class>
struct FloatFor {
  using type = float;
};

template <class Enable, class Functor, class... Args>
inline constexpr bool maps_to_float = false;
template <class Functor, class... Args>
inline constexpr bool maps_to_float<
    ::cuda::std::enable_if_t<::cuda::std::is_convertible_v<
        decltype(::cuda::std::declval<const Functor&>()(::cuda::std::declval<Args>()...)), float>>,
    Functor, Args...> = true;

/// The host compiler sees only a placeholder for a `__device__` lambda.
template <class Functor>
inline constexpr bool is_device_lambda =
#ifdef __CUDACC_EXTENDED_LAMBDA__
    __nv_is_extended_device_lambda_closure_type(Functor);
#else
    false;
#endif

template <class Functor, class... Packs>
ROWFUSE_HOST_DEVICE float8 map_elements(const Functor& functor, const Packs&... packs) {
  float8 result;
  ROWFUSE_UNROLL
  for (int i = 0; i < pack_size; ++i) result[i] = functor(packs[i]...);
  return result;
}

template <class Functor, class... Operands>
struct Transform : Stage {
  static constexpr const char* name = "transform";

  Functor functor;
  Tuple<Operands...> inputs;

  ROWFUSE_HOST_DEVICE static constexpr const char* buffer_name(int index) {
    constexpr const char* names[] = {"operand 1", "operand 2", "operand 3", "operand 4"};
    return sizeof...(Operands) > 1 && index < 4 ? names[index] : nullptr;
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto operands() const { return inputs; }
  template <class... Packs>
  [[nodiscard]] ROWFUSE_HOST_DEVICE float8 map(NoState /*state*/, const float8& values,
                                               const Packs&... packs) const {
    return detail::map_elements(functor, values, cast_pack<float>(packs)...);
  }
};

struct Plus {
  static constexpr const char* name = "add";
  ROWFUSE_HOST_DEVICE float operator()(float a, float b) const { return exact::add(a, b); }
};

struct Times {
  static constexpr const char* name = "mul";
  ROWFUSE_HOST_DEVICE static float factor(float b) { return b; }
  ROWFUSE_HOST_DEVICE float operator()(float a, float b) const { return exact::mul(a, b); }
};

struct TimesOnePlus {
  static constexpr const char* name = "mul";
  ROWFUSE_HOST_DEVICE static float factor(float b) { return exact::add(1.0F, b); }
  ROWFUSE_HOST_DEVICE float operator()(float a, float b) const { return exact::mul(a, factor(b)); }
};

template <class Operator, class Operand>
struct Arithmetic : Transform<Operator, Operand> {
  static constexpr const char* name = Operator::name;
};

template <class T, class Round>
struct RoundTo : Stage {
  static constexpr const char* name = "round_to";
  static constexpr bool keeps_values = true;
  static constexpr float largest = overflow_limit<T>;

  Round rounder;

  [[nodiscard]] ROWFUSE_HOST_DEVICE auto operands() const { return tuple_of(rounder.noise); }
  template <class Bits>
  [[nodiscard]] ROWFUSE_HOST_DEVICE float8 map(NoState /*state*/, const float8& values,
                                               const Bits& noise) const {
    return cast_pack<float>(Round::template narrow<T>(values, noise));
  }
};

/// Takes the place of a stage whose argument is `none`.
struct Skip : Stage {
  static constexpr const char* name = "none";
  static constexpr bool keeps_values = true;

  [[nodiscard]] ROWFUSE_HOST_DEVICE float8 map(NoState /*state*/, const float8& values) const {
    return values;
  }
};

template <class Operator, class Operand>
ROWFUSE_HOST_DEVICE auto arithmetic([[maybe_unused]] const Operand& operand) {
  if constexpr (::cuda::std::is_same_v<Operand, None>) {
    return Skip{};
  } else if constexpr (check_operands<Operand>()) {
    return Arithmetic<Operator, OperandOf<Operand>>{{{}, {}, tuple_of(as_operand(operand))}};
  } else {
    return InvalidStage{};
  }
}

}  // namespace detail

// Argument-dependent lookup does not follow a using-directive. Without that, this would capture
// Thrust's unqualified calls of its own `transform` on our functors and packs.
namespace hidden_from_lookup {

/// Replaces each value by `functor(value, operands...)`, all floats. The functor may run more than
/// once for an element, and on padding, so it must have no side effects.
template <class Functor, class... Operands>
ROWFUSE_HOST_DEVICE auto transform([[maybe_unused]] const Functor& functor,
                                   [[maybe_unused]] const Operands&... operands) {
  constexpr bool callable =
      ::cuda::std::is_class_v<Functor> &&
      (detail::is_device_lambda<Functor> ||
       detail::maps_to_float<void, Functor, float, typename detail::FloatFor<Operands>::type...>);
  if constexpr (!callable) {
    static_assert(callable,
                  "rowfuse: the functor needs a const operator() that takes a float for the value "
                  "and one for each operand, and returns a float");
    return detail::InvalidStage{};
  } else if constexpr (detail::check_operands<Operands...>()) {
    return detail::Transform<Functor, detail::OperandOf<Operands>...>{
        {}, functor, detail::tuple_of(detail::as_operand(operands)...)};
  } else {
    return detail::InvalidStage{};
  }
}

}  // namespace hidden_from_lookup
using namespace hidden_from_lookup;

/// Adds an operand; `none` adds nothing.
template <class Operand>
ROWFUSE_HOST_DEVICE auto add(const Operand& operand) {
  return detail::arithmetic<detail::Plus>(operand);
}

/// Multiplies by an operand; `none` changes nothing.
template <class Operand>
ROWFUSE_HOST_DEVICE auto mul(const Operand& operand) {
  return detail::arithmetic<detail::Times>(operand);
}

template <class Operand>
struct OnePlus {
  Operand operand;
};

/// 1 + operand, formed in float, as a weight or the operand of `mul`: Gemma's weight, adaLN's
/// scale.
template <class Operand>
ROWFUSE_HOST_DEVICE OnePlus<Operand> one_plus(const Operand& operand) {
  return {operand};
}

template <class Operand>
ROWFUSE_HOST_DEVICE auto mul(const OnePlus<Operand>& factor) {
  return detail::arithmetic<detail::TimesOnePlus>(factor.operand);
}

/// Rounds each value as storing it in a `T` with the same options would.
template <class T, class... Options>
ROWFUSE_HOST_DEVICE auto round_to([[maybe_unused]] const Options&... options) {
  static_assert(has_format_v<T>, "rowfuse: round_to needs a type that has an rf::Format");
  if constexpr (!has_format_v<T>) {
    return detail::InvalidStage{};
  } else if constexpr (detail::check_narrowing<T, detail::option::casting, Options...>()) {
    return detail::RoundTo<T, detail::RounderFor<Options...>>{{}, detail::rounder_for(options...)};
  } else {
    return detail::InvalidStage{};
  }
}

ROWFUSE_NAMESPACE_END

// How a stage narrows its values.
#pragma once

#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../core/random_state.cuh"
#include "../core/stage.cuh"
#include "../numeric/cast.cuh"
#include "options.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// A stage's `largest`, if it narrows to `T`.
template <class T>
inline constexpr float overflow_limit =
    is_half_v<T> || is_bfloat16_v<T> ? static_cast<float>(Format<T>::max) : 0.0F;

/// Its stage declares `noise` as an operand, and hands that operand's packs back.
template <Rounding R = Rounding::nearest_even, Overflow O = Overflow::saturate>
struct Rounder {
  ::cuda::std::conditional_t<R == Rounding::stochastic, RandomSource, None> noise;

  template <class T>
  ROWFUSE_HOST_DEVICE static constexpr bool check() {
    return check_mode<float, T, R, O>();
  }

  template <class T, class From, class Bits>
  ROWFUSE_HOST_DEVICE static Pack<T, pack_size> narrow(const Pack<From, pack_size>& values,
                                                       const Bits& bits) {
    return round_pack<T, R, O>(values, as_noise(bits));
  }

  /// Rounds values below 2^22 to integers, then adds `integer`.
  template <class Bits>
  ROWFUSE_HOST_DEVICE static float8 round_and_add(float8 values, [[maybe_unused]] const Bits& bits,
                                                  float integer) {
    constexpr float drops_fraction = 0x1.8p23F;
    ROWFUSE_UNROLL
    for (int i = 0; i < pack_size; ++i) {
      if constexpr (R != Rounding::nearest_even)
        values[i] = snap<int, R>(values[i], as_noise(bits)[i]);
      values[i] = exact::add(exact::add(values[i], drops_fraction), integer - drops_fraction);
    }
    return values;
  }

 private:
  ROWFUSE_HOST_DEVICE static Noise<pack_size> as_noise(const Noise<pack_size>& bits) {
    return bits;
  }
  ROWFUSE_HOST_DEVICE static Noise<pack_size> as_noise(const Pack<None, pack_size>& /*none*/) {
    return {};
  }
};

template <class... Options>
using RounderFor =
    Rounder<has_option<option::stochastic, Options...>    ? Rounding::stochastic
            : has_option<option::toward_zero, Options...> ? Rounding::toward_zero
                                                          : Rounding::nearest_even,
            has_option<option::no_saturation, Options...> ? Overflow::ieee : Overflow::saturate>;

template <class... Options>
ROWFUSE_HOST_DEVICE RounderFor<Options...> rounder_for(const Options&... options) {
  return {find_option<option::stochastic>(options...)};
}

/// Whether a stage that narrows to `T` can take these options.
template <class T, unsigned Allowed, class... Options>
ROWFUSE_HOST_DEVICE constexpr bool check_narrowing() {
  if constexpr (check_options<Allowed, Options...>()) {
    return RounderFor<Options...>::template check<T>();
  } else {
    return false;
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

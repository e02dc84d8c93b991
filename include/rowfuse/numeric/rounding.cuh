// Rounding modes, written once for all formats: a value first moves to a neighbour that the format
// holds, and the format's own conversion is then exact.
#pragma once

#include <cuda/std/cstdint>
#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "exact.cuh"
#include "format.cuh"
#include "minifloat.cuh"
#include "pack.cuh"

ROWFUSE_NAMESPACE_BEGIN

enum class Rounding : unsigned char {
  nearest_even,
  toward_zero,
  /// Away from zero if noise / 2^16 plus the fraction of the way there is at least 1.
  stochastic,
};

/// What FP8 makes of a value past its range.
enum class Overflow : unsigned char {
  saturate,
  ieee,  ///< NaN in E4M3, and Inf in E5M2.
};

/// 16 random bits for each of `N` elements.
template <int N>
using Noise = Pack<::cuda::std::uint16_t, N>;

namespace detail {

template <class T, class = void>
inline constexpr bool has_spacing = holds_integers<T>;
template <class T>
inline constexpr bool has_spacing<T, ::cuda::std::void_t<decltype(Format<T>::mantissa_bits)>> =
    true;

/// Whether the rounding mode can matter.
template <class From, class To>
inline constexpr bool can_be_inexact =
    !(holds_integers<From> && holds_integers<To>) &&
    !(::cuda::std::is_same_v<To, float> && sizeof(From) < 4) &&
    !(::cuda::std::is_same_v<To, double> && !(is_integer<From> && sizeof(From) == 8));

template <class From, class To, Rounding R, Overflow O>
ROWFUSE_HOST_DEVICE constexpr bool check_mode() {
  constexpr bool rounds =
      R == Rounding::nearest_even || !can_be_inexact<From, To> || has_spacing<To>;
  constexpr bool is_scale = R == Rounding::stochastic && ::cuda::std::is_same_v<To, __nv_fp8_e8m0>;
  constexpr bool overflows = O == Overflow::saturate || is_fp8_v<To>;
  static_assert(rounds,
                "rowfuse: this rounding needs mantissa_bits and min_exponent in rf::Format");
  static_assert(!is_scale, "rowfuse: E8M0 is a scale, and scales never round stochastically");
  static_assert(overflows, "rowfuse: only E4M3 and E5M2 have a choice of overflow");
  return rounds && !is_scale && overflows;
}

/// What a value that lies past `largest`, or is NaN, hands to the format's own conversion.
template <Rounding R, class Real>
ROWFUSE_HOST_DEVICE Real beyond_range(Real value, Real largest) {
  const bool is_finite = value - value == 0;
  return R == Rounding::toward_zero && is_finite ? (value < 0 ? -largest : largest) : value;
}

/// Scaled so that its subnormals fall on float's, a format is a prefix of float's bits. That serves
/// if the scaling keeps as many bits of a fraction as the noise has.
template <class T>
inline constexpr bool rounds_as_prefix =
    Format<T>::min_exponent <= -126 ||
    (Format<T>::min_exponent <= 0 && 23 - Format<T>::mantissa_bits >= 16);

/// The bits of `value`, scaled in that way, whose prefix is rounded toward zero or stochastically.
template <class T, Rounding R>
ROWFUSE_HOST_DEVICE unsigned rounded_prefix(float value, [[maybe_unused]] unsigned noise) {
  if constexpr (Format<T>::min_exponent > -126)
    value = scaled_toward_zero(value, two_to<-126 - Format<T>::min_exponent>);
  const unsigned nudge = (noise << 16U) >> 1U >> (8 + Format<T>::mantissa_bits);
  return exact::to_bits(value) + (R == Rounding::stochastic ? nudge : 0);
}

/// Rounds toward zero or stochastically to a value of `T`.
template <class T, Rounding R>
ROWFUSE_HOST_DEVICE float snap(float value, [[maybe_unused]] unsigned noise) {
  const float size = exact::magnitude(value);
  // Values are `binade` x `spacing` apart. Adding 2^23 times that drops the fraction.
  [[maybe_unused]] const auto by_adding = [&](float binade, float spacing) {
    const float nudge = exact::mul(static_cast<float>(noise), spacing * 0x1p-16F);
    const float nudged =
        R == Rounding::stochastic ? exact::fma_toward_zero(binade, nudge, size) : size;
    const float sum = exact::fma_toward_zero(binade, spacing * 0x1p23F, nudged);
    return exact::with_sign(exact::fma(binade, spacing * -0x1p23F, sum), value);
  };

  if constexpr (holds_integers<T>) {
    return size < 0x1p23F ? by_adding(1.0F, 1.0F) : value;
  } else {
    constexpr int mantissa = Format<T>::mantissa_bits;
    float snapped = 0.0F;
    if constexpr (rounds_as_prefix<T>) {
      constexpr int dropped = 23 - mantissa;
      snapped = exact::from_bits(rounded_prefix<T, R>(value, noise) >> dropped << dropped);
      if constexpr (Format<T>::min_exponent > -126)
        snapped = exact::mul(snapped, two_to<126 + Format<T>::min_exponent>);
    } else {
      snapped = by_adding(binade_of<Format<T>::min_exponent>(value), two_to<-mantissa>);
    }
    return size < Format<T>::max ? snapped : beyond_range<R>(value, float{Format<T>::max});
  }
}

template <class T>
ROWFUSE_HOST_DEVICE double spacing_at([[maybe_unused]] double value) {
  if constexpr (holds_integers<T>) {
    return 1;
  } else {
    constexpr int lowest = Format<T>::min_exponent;
    const int exponent = value == 0 ? lowest : ::ilogb(value);
    return ::ldexp(1.0, (exponent > lowest ? exponent : lowest) - Format<T>::mantissa_bits);
  }
}

/// The same by its definition; doubles need no tricks for speed.
template <class T, Rounding R>
ROWFUSE_HOST_DEVICE double snap(double value, [[maybe_unused]] unsigned noise) {
  if constexpr (!holds_integers<T>) {
    if (!(::fabs(value) < Format<T>::max)) return beyond_range<R>(value, double{Format<T>::max});
  }
  const double spacing = spacing_at<T>(value);
  const double steps = ::fabs(value) / spacing;
  const double whole = ::floor(steps);
  const bool away = R == Rounding::stochastic && steps - whole >= 1 - noise * 0x1p-16;
  return ::copysign((away ? whole + 1 : whole) * spacing, value);
}

/// Whether rounding to nearest even overflows FP8. E4M3's largest code is even, and E5M2's odd.
template <class T, class Real>
ROWFUSE_HOST_DEVICE bool rounds_past_largest(Real value) {
  const Real size = value < 0 ? -value : value;
  return ::cuda::std::is_same_v<T, __nv_fp8_e4m3> ? size > 464 : size >= 61440;
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

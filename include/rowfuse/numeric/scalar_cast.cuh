// The cast of one number, rounded once.
#pragma once

#include <cuda/std/cstdint>
#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "exact.cuh"
#include "format.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Types with values that a float cannot hold.
template <class T>
inline constexpr bool is_wider_than_float =
    ::cuda::std::is_same_v<T, double> || (is_integer<T> && sizeof(T) >= 4);

/// Truncates, and sets the last bit if that lost anything. Rounding the result to a narrower
/// format then gives what rounding `value` would.
ROWFUSE_HOST_DEVICE float round_to_odd(double value) {
  const float nearest = exact::to_float(value);
  const double widened = exact::to_double(nearest);
  if (widened == value || value != value) return nearest;
  const bool rounded_outwards = ::fabs(widened) > ::fabs(value);
  return exact::from_bits((exact::to_bits(nearest) - (rounded_outwards ? 1U : 0U)) | 1U);
}

template <class Integer>
ROWFUSE_HOST_DEVICE constexpr bool is_negative(Integer value) {
  if constexpr (::cuda::std::is_signed_v<Integer>) {
    return value < 0;
  } else {
    return false;
  }
}

/// A number as a `Real` that every narrower floating-point format rounds as it would the number.
template <class Real, class From>
ROWFUSE_HOST_DEVICE Real widen(From value) {
  if constexpr (!is_wider_than_float<From>) {
    return Format<From>::to_float(value);
  } else if constexpr (is_integer<From>) {
    auto size = static_cast<::cuda::std::uint64_t>(value);
    if (is_negative(value)) size = 0 - size;
    // Folding the 11 lowest bits into the next keeps the rounding and makes the double exact.
    if ((size >> 53U) != 0 && (size & 0x7FFU) != 0) size = (size | 0x800U) >> 11U << 11U;
    const auto widened = static_cast<double>(size);
    return is_negative(value) ? -widened : widened;
  } else {
    return value;
  }
}

template <class Integer>
ROWFUSE_HOST_DEVICE float round_to_odd(Integer value) {
  return round_to_odd(widen<double>(value));
}

template <class To, class From>
ROWFUSE_HOST_DEVICE To clamp_integer(From value) {
  using ::cuda::std::int64_t;
  using ::cuda::std::uint64_t;
  constexpr To lowest = Format<To>::lowest;
  constexpr To highest = Format<To>::max;
  if (is_negative(value)) {
    return static_cast<int64_t>(value) < static_cast<int64_t>(lowest) ? lowest
                                                                      : static_cast<To>(value);
  }
  return static_cast<uint64_t>(value) > static_cast<uint64_t>(highest) ? highest
                                                                       : static_cast<To>(value);
}

/// Whether the cast is `from_float(to_float(value))`, so that pairs can share instructions.
template <class From, class To>
inline constexpr bool casts_through_float =
    !::cuda::std::is_same_v<From, To> && !is_wider_than_float<From> &&
    !(is_integer<From> && is_integer<To>);

template <class To, class From>
ROWFUSE_HOST_DEVICE To cast_scalar(From value) {
  if constexpr (::cuda::std::is_same_v<From, To>) {
    return value;
  } else if constexpr (casts_through_float<From, To> || ::cuda::std::is_same_v<To, float>) {
    return Format<To>::from_float(Format<From>::to_float(value));
  } else if constexpr (is_integer<From> && is_integer<To>) {
    return clamp_integer<To>(value);
  } else if constexpr (is_integer<To>) {
    return round_to_integer<To>(value);
  } else if constexpr (::cuda::std::is_same_v<To, double>) {
    return static_cast<double>(value);
  } else {
    return Format<To>::from_float(detail::round_to_odd(value));
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

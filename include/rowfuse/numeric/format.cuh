// What the library knows of each element type.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cuda/std/limits>
#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../core/element.cuh"
#include "exact.cuh"
#include "minifloat.cuh"
#include "pack.cuh"

ROWFUSE_NAMESPACE_BEGIN

/// Specialize this to add an element type:
///
///   static constexpr int bits;
///   static constexpr float max, lowest;      // the finite range
///   static float to_float(T);
///   static T from_float(float);              // to nearest even
///
/// Casts of packs use these two where they exist:
///
///   static Pack<float, 2> to_floats(Pack<T, 2>);
///   static Pack<T, 2> from_floats(Pack<float, 2>);
///
/// Other roundings need the spacing of a floating-point type's values:
///
///   static constexpr int mantissa_bits, min_exponent;      // of the smallest normal value
template <class T, class Enable = void>
struct Format {};

template <class T, class = void>
struct has_format : ::cuda::std::false_type {};
template <class T>
struct has_format<T, ::cuda::std::void_t<decltype(Format<T>::bits)>> : ::cuda::std::true_type {};
template <class T>
inline constexpr bool has_format_v = has_format<T>::value;

template <class T>
struct is_half : ::cuda::std::is_same<::cuda::std::remove_cv_t<T>, __half> {};
template <class T>
inline constexpr bool is_half_v = is_half<T>::value;

template <class T>
struct is_bfloat16 : ::cuda::std::is_same<::cuda::std::remove_cv_t<T>, __nv_bfloat16> {};
template <class T>
inline constexpr bool is_bfloat16_v = is_bfloat16<T>::value;

template <class T>
struct is_fp8 : ::cuda::std::bool_constant<::cuda::std::is_same_v<const T, const __nv_fp8_e4m3> ||
                                           ::cuda::std::is_same_v<const T, const __nv_fp8_e5m2>> {};
template <class T>
inline constexpr bool is_fp8_v = is_fp8<T>::value;

namespace detail {

template <class T>
inline constexpr bool is_integer = ::cuda::std::is_integral_v<T> && sizeof(T) <= 8 &&
                                   !::cuda::std::is_same_v<::cuda::std::remove_cv_t<T>, bool>;

/// The C++ integers and the 4-bit ones.
template <class T>
inline constexpr bool holds_integers =
    is_integer<T> || ::cuda::std::is_same_v<T, int4b> || ::cuda::std::is_same_v<T, uint4b>;

/// To nearest even, clamped to the integer's range; NaN gives 0.
template <class Integer, class Real>
ROWFUSE_HOST_DEVICE Integer round_to_integer(Real value) {
  using Limits = ::cuda::std::numeric_limits<Integer>;
  // The largest integer may round up here, to the first value that is out of range.
  if (value >= static_cast<Real>(Limits::max())) return Limits::max();
  if (value <= static_cast<Real>(Limits::min())) return Limits::min();
  return value == value ? static_cast<Integer>(::rint(value)) : Integer{0};
}

/// The same for a range well within `int`, without a branch on the GPU.
template <int Lowest, int Highest>
ROWFUSE_HOST_DEVICE int round_to_range(float value) {
#ifdef __CUDA_ARCH__
  const int nearest = __float2int_rn(value);
#else
  const int nearest = round_to_integer<int>(value);
#endif
  return nearest < Lowest ? Lowest : nearest > Highest ? Highest : nearest;
}

template <class T, class Codec, __nv_fp8_interpretation_t Encoding>
struct Fp8Format : Codec {
  ROWFUSE_HOST_DEVICE static float to_float(T value) { return to_floats({value, value})[0]; }
  ROWFUSE_HOST_DEVICE static T from_float(float value) { return from_floats({value, value})[0]; }
  ROWFUSE_HOST_DEVICE static Pack<float, 2> to_floats(Pack<T, 2> pair) {
    const __half2 halves(__nv_cvt_fp8x2_to_halfraw2(bits_as<__nv_fp8x2_storage_t>(pair), Encoding));
    return bits_as<Pack<float, 2>>(__half22float2(halves));
  }
  ROWFUSE_HOST_DEVICE static Pack<T, 2> from_floats(Pack<float, 2> pair) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
    return bits_as<Pack<T, 2>>(
        __nv_cvt_float2_to_fp8x2({pair[0], pair[1]}, __NV_SATFINITE, Encoding));
#else
    return bits_as<Pack<T, 2>>(static_cast<unsigned short>(Codec::template to_codes<2>(&pair[0])));
#endif
  }
};

/// A packed type has `to_codes<N>(values)`: the bit stream of up to 32 bits' worth of values.
template <class T, class Codec>
struct PackedFormat : Codec {
  ROWFUSE_HOST_DEVICE static float to_float(T value) {
    return Codec::from_code(bits_as<unsigned char>(value));
  }
  ROWFUSE_HOST_DEVICE static T from_float(float value) {
    return bits_as<T>(static_cast<unsigned char>(Codec::template to_codes<1>(&value)));
  }
};

template <int Lowest>
struct Int4Codec {
  static constexpr int bits = 4;
  static constexpr int max = Lowest + 15;
  static constexpr int lowest = Lowest;

  ROWFUSE_HOST_DEVICE static float from_code(unsigned code) {
    // 2^23 plus a small integer has that integer in its low bits.
    return exact::add(exact::from_bits(0x4B000000U | ((code + unsigned{-Lowest}) & 15U)),
                      Lowest - 0x1p23F);
  }
  template <int N>
  ROWFUSE_HOST_DEVICE static unsigned to_codes(const float* values) {
    unsigned codes = 0;
    ROWFUSE_UNROLL
    for (int i = 0; i < N; ++i) {
      codes |= (static_cast<unsigned>(round_to_range<lowest, max>(values[i])) & 15U) << (4 * i);
    }
    return codes;
  }
};

}  // namespace detail

template <>
struct Format<float> {
  static constexpr int bits = 32;
  static constexpr float max = 0x1.FFFFFEp127F;
  static constexpr float lowest = -max;
  static constexpr int mantissa_bits = 23;
  static constexpr int min_exponent = -126;

  ROWFUSE_HOST_DEVICE static float to_float(float value) { return value; }
  ROWFUSE_HOST_DEVICE static float from_float(float value) { return value; }
};

template <>
struct Format<double> {
  static constexpr int bits = 64;
  static constexpr double max = 0x1.FFFFFFFFFFFFFp1023;
  static constexpr double lowest = -max;

  ROWFUSE_HOST_DEVICE static float to_float(double value) { return exact::to_float(value); }
  ROWFUSE_HOST_DEVICE static double from_float(float value) { return exact::to_double(value); }
};

template <>
struct Format<__half> {
  static constexpr int bits = 16;
  static constexpr float max = 65504.0F;
  static constexpr float lowest = -max;
  static constexpr int mantissa_bits = 10;
  static constexpr int min_exponent = -14;

  ROWFUSE_HOST_DEVICE static float to_float(__half value) { return __half2float(value); }
  ROWFUSE_HOST_DEVICE static __half from_float(float value) { return __float2half_rn(value); }
  ROWFUSE_HOST_DEVICE static Pack<float, 2> to_floats(Pack<__half, 2> pair) {
    return detail::bits_as<Pack<float, 2>>(__half22float2(detail::bits_as<__half2>(pair)));
  }
  ROWFUSE_HOST_DEVICE static Pack<__half, 2> from_floats(Pack<float, 2> pair) {
    return detail::bits_as<Pack<__half, 2>>(__floats2half2_rn(pair[0], pair[1]));
  }
};

template <>
struct Format<__nv_bfloat16> {
  static constexpr int bits = 16;
  static constexpr float max = 0x1.FEp127F;
  static constexpr float lowest = -max;
  static constexpr int mantissa_bits = 7;
  static constexpr int min_exponent = -126;

  ROWFUSE_HOST_DEVICE static float to_float(__nv_bfloat16 value) { return __bfloat162float(value); }
  ROWFUSE_HOST_DEVICE static __nv_bfloat16 from_float(float value) {
    return __float2bfloat16_rn(value);
  }
  // Two instructions; __bfloat1622float2 takes three.
  ROWFUSE_HOST_DEVICE static Pack<float, 2> to_floats(Pack<__nv_bfloat16, 2> pair) {
    const auto word = detail::bits_as<unsigned>(pair);
    return {exact::from_bits(word << 16U), exact::from_bits(word & 0xFFFF0000U)};
  }
  ROWFUSE_HOST_DEVICE static Pack<__nv_bfloat16, 2> from_floats(Pack<float, 2> pair) {
    return detail::bits_as<Pack<__nv_bfloat16, 2>>(__floats2bfloat162_rn(pair[0], pair[1]));
  }
};

template <>
struct Format<__nv_fp8_e4m3>
    : detail::Fp8Format<__nv_fp8_e4m3, detail::Minifloat<4, 3, 0x7E>, __NV_E4M3> {};
template <>
struct Format<__nv_fp8_e5m2>
    : detail::Fp8Format<__nv_fp8_e5m2, detail::Minifloat<5, 2, 0x7B>, __NV_E5M2> {};
template <>
struct Format<__nv_fp6_e2m3> : detail::PackedFormat<__nv_fp6_e2m3, detail::Minifloat<2, 3>> {};
template <>
struct Format<__nv_fp6_e3m2> : detail::PackedFormat<__nv_fp6_e3m2, detail::Minifloat<3, 2>> {};
template <>
struct Format<__nv_fp4_e2m1> : detail::PackedFormat<__nv_fp4_e2m1, detail::Minifloat<2, 1>> {};
template <>
struct Format<int4b> : detail::PackedFormat<int4b, detail::Int4Codec<-8>> {};
template <>
struct Format<uint4b> : detail::PackedFormat<uint4b, detail::Int4Codec<0>> {};

/// Byte b is 2^(b - 127), and 255 is NaN. A cast drops the sign, saturates, and takes ties up.
template <>
struct Format<__nv_fp8_e8m0> {
  static constexpr int bits = 8;
  static constexpr float max = 0x1p127F;
  static constexpr float lowest = 0x1p-127F;
  static constexpr int mantissa_bits = 0;
  static constexpr int min_exponent = -127;

  ROWFUSE_HOST_DEVICE static float to_float(__nv_fp8_e8m0 value) {
    const unsigned byte = value.__x;
    return exact::from_bits((byte << 23U) | (byte == 0 || byte == 255 ? 0x400000U : 0U));
  }
  ROWFUSE_HOST_DEVICE static __nv_fp8_e8m0 from_float(float value) {
    const unsigned size = exact::to_bits(exact::at_most(exact::magnitude(value), max));
    const unsigned nearest = size < 0x600000U ? 0 : (size + 0x400000U) >> 23U;
    return detail::bits_as<__nv_fp8_e8m0>(
        static_cast<unsigned char>(value == value ? nearest : 255));
  }
};

template <class T>
struct Format<T, ::cuda::std::enable_if_t<detail::is_integer<T>>> {
  static constexpr int bits = 8 * sizeof(T);
  static constexpr T max = ::cuda::std::numeric_limits<T>::max();
  static constexpr T lowest = ::cuda::std::numeric_limits<T>::min();

  ROWFUSE_HOST_DEVICE static float to_float(T value) { return static_cast<float>(value); }
  ROWFUSE_HOST_DEVICE static T from_float(float value) {
    if constexpr (sizeof(T) <= 2) {
      return static_cast<T>(detail::round_to_range<lowest, max>(value));
    } else {
      return detail::round_to_integer<T>(value);
    }
  }
};

ROWFUSE_NAMESPACE_END

// Casts between any two element types, for scalars, packs and CUDA's vector types.
#pragma once

#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "format.cuh"
#include "pack.cuh"
#include "rounding.cuh"
#include "scalar_cast.cuh"
#include "vector_types.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class T, class = void>
inline constexpr bool decodes_pairs = false;
template <class T>
inline constexpr bool decodes_pairs<T, ::cuda::std::void_t<decltype(&Format<T>::to_floats)>> = true;

template <class T, class = void>
inline constexpr bool encodes_pairs = false;
template <class T>
inline constexpr bool encodes_pairs<T, ::cuda::std::void_t<decltype(&Format<T>::from_floats)>> =
    true;

template <class T>
ROWFUSE_HOST_DEVICE Pack<float, 2> decode_pair(Pack<T, 2> pair) {
  if constexpr (decodes_pairs<T>) {
    return Format<T>::to_floats(pair);
  } else {
    return {Format<T>::to_float(pair[0]), Format<T>::to_float(pair[1])};
  }
}

template <class T>
ROWFUSE_HOST_DEVICE Pack<T, 2> encode_pair(Pack<float, 2> pair) {
  if constexpr (encodes_pairs<T>) {
    return Format<T>::from_floats(pair);
  } else {
    return {Format<T>::from_float(pair[0]), Format<T>::from_float(pair[1])};
  }
}

template <class To, class From>
ROWFUSE_HOST_DEVICE Pack<To, 2> cast_pair(From first, From second) {
  return encode_pair<To>(decode_pair<From>({first, second}));
}

ROWFUSE_HOST_DEVICE unsigned join_halves(unsigned short low, unsigned short high) {
#ifdef __CUDA_ARCH__
  unsigned word;
  asm("mov.b32 %0, {%1, %2};" : "=r"(word) : "h"(low), "h"(high));
  return word;
#else
  return low | (unsigned{high} << 16U);
#endif
}

/// For a packed type, from whatever its `to_codes` takes.
template <class To, class From, int N>
ROWFUSE_HOST_DEVICE Pack<To, N> pack_codes(const Pack<From, N>& from) {
  constexpr int run = storage_bits<To> == 4 ? 8 : 4;
  Pack<To, N> to{};
  ROWFUSE_UNROLL
  for (int i = 0; i + run <= N; i += run) {
    to.set_codes(i, run, Format<To>::template to_codes<run>(&from[i]));
  }
  if constexpr (constexpr int rest = N % run; rest > 0) {
    to.set_codes(N - rest, rest, Format<To>::template to_codes<rest>(&from[N - rest]));
  }
  return to;
}

template <class To, class From, int N>
ROWFUSE_HOST_DEVICE Pack<To, N> cast_pack(const Pack<From, N>& from) {
  if constexpr (::cuda::std::is_same_v<From, To>) {
    return from;
  } else if constexpr (is_packed<To>) {
    Pack<float, N> floats;
    if constexpr (is_wider_than_float<From>) {
      ROWFUSE_UNROLL
      for (int i = 0; i < N; ++i) floats[i] = detail::round_to_odd(from[i]);
    } else {
      floats = cast_pack<float>(from);
    }
    return pack_codes<To>(floats);
  } else {
    constexpr int paired = casts_through_float<From, To> && !is_packed<From> ? N / 2 * 2 : 0;
    Pack<To, N> to;
    if constexpr (paired == N && N % 4 == 0 && sizeof(To) == 1) {
      // Joined as words; byte by byte, the compiler spends more on packing than on converting.
      Pack<unsigned, N / 4> words;
      ROWFUSE_UNROLL
      for (int i = 0; i < N; i += 4) {
        words[i / 4] =
            join_halves(bits_as<unsigned short>(cast_pair<To>(from[i], from[i + 1])),
                        bits_as<unsigned short>(cast_pair<To>(from[i + 2], from[i + 3])));
      }
      to = bits_as<Pack<To, N>>(words);
    } else if constexpr (paired > 0) {
      ROWFUSE_UNROLL
      for (int i = 0; i < paired; i += 2) {
        const Pack<To, 2> pair = cast_pair<To>(from[i], from[i + 1]);
        to[i] = pair[0];
        to[i + 1] = pair[1];
      }
    }
    ROWFUSE_UNROLL
    for (int i = paired; i < N; ++i) to[i] = cast_scalar<To>(from[i]);
    return to;
  }
}

template <int N, class T>
ROWFUSE_HOST_DEVICE Pack<T, N> broadcast(T value) {
  Pack<T, N> pack{};
  ROWFUSE_UNROLL
  for (int i = 0; i < N; ++i) pack[i] = value;
  return pack;
}

/// A cast in any mode: first to a value that `To` holds, then as usual.
template <class To, Rounding R, Overflow O, class From, int N>
ROWFUSE_HOST_DEVICE Pack<To, N> round_pack(const Pack<From, N>& from,
                                           [[maybe_unused]] const Noise<N>& noise) {
  constexpr bool snaps = R != Rounding::nearest_even && can_be_inexact<From, To>;
  constexpr bool overflows = O == Overflow::ieee && is_fp8_v<To>;
  if constexpr (::cuda::std::is_same_v<From, To> || (!snaps && !overflows)) {
    return cast_pack<To>(from);
  } else if constexpr (is_packed<To> && !holds_integers<To> && !is_wider_than_float<From>) {
    // Their conversion would take as many instructions as the rounding. They have no NaN.
    Pack<unsigned, N> prefixes;
    ROWFUSE_UNROLL
    for (int i = 0; i < N; ++i) {
      const float value = exact::at_most(widen<float>(from[i]), Format<To>::max);
      prefixes[i] = rounded_prefix<To, R>(exact::maximum(value, Format<To>::lowest), noise[i]);
    }
    return pack_codes<To>(prefixes);
  } else {
    using Real = ::cuda::std::conditional_t<is_wider_than_float<From>, double, float>;
    Pack<Real, N> values;
    ROWFUSE_UNROLL
    for (int i = 0; i < N; ++i) {
      values[i] = widen<Real>(from[i]);
      if constexpr (snaps) values[i] = snap<To, R>(values[i], noise[i]);
    }
    Pack<To, N> to = cast_pack<To>(values);
    if constexpr (overflows) {
      // The code after the largest is E4M3's NaN and E5M2's Inf.
      ROWFUSE_UNROLL
      for (int i = 0; i < N; ++i) to[i].__x += rounds_past_largest<To>(values[i]) ? 1 : 0;
    }
    return to;
  }
}

}  // namespace detail

/// Converts by value, rounding once. Narrow formats and integers saturate; NaN becomes the integer
/// 0. Both sides have as many elements, or `From` is a scalar and fills `To`.
template <class From, class To, Rounding R = Rounding::nearest_even,
          Overflow O = Overflow::saturate>
struct CastFunctor {
 private:
  using Source = detail::Elements<::cuda::std::remove_cv_t<From>>;
  using Target = detail::Elements<::cuda::std::remove_cv_t<To>>;

 public:
  ROWFUSE_HOST_DEVICE To operator()(const From& from) const {
    static_assert(R != Rounding::stochastic,
                  "rowfuse: a stochastic cast takes noise as its second argument");
    return convert(from, {});
  }

  /// `noise` has 16 random bits for each element of `from`: a `uint16_t`, or a `Noise<N>`.
  template <class Bits>
  ROWFUSE_HOST_DEVICE To operator()(const From& from, const Bits& noise) const {
    using Expected = Noise<Source::count>;
    constexpr bool valid =
        R == Rounding::stochastic && ::cuda::std::is_same_v<detail::PackOf<Bits>, Expected>;
    static_assert(valid,
                  "rowfuse: only a stochastic cast takes noise: one uint16_t for each element");
    if constexpr (valid) {
      return convert(from, detail::to_pack(noise));
    } else {
      return To{};
    }
  }

 private:
  ROWFUSE_HOST_DEVICE static To convert([[maybe_unused]] const From& from,
                                        [[maybe_unused]] const Noise<Source::count>& noise) {
    using SourceElement = typename Source::Element;
    using TargetElement = typename Target::Element;
    constexpr bool known = has_format_v<SourceElement> && has_format_v<TargetElement>;
    constexpr bool sizes_fit = Source::count == Target::count || Source::count == 1;
    static_assert(known, "rowfuse: CastFunctor does not know this type; specialize rf::Format");
    static_assert(!known || sizes_fit,
                  "rowfuse: CastFunctor needs as many elements on both sides, or a scalar source");

    if constexpr (!known || !sizes_fit) {
      return To{};
    } else if constexpr (!detail::check_mode<SourceElement, TargetElement, R, O>()) {
      return To{};
    } else {
      const auto to = detail::round_pack<TargetElement, R, O>(detail::to_pack(from), noise);
      if constexpr (Source::count == Target::count) {
        return detail::from_pack<::cuda::std::remove_cv_t<To>>(to);
      } else {
        return detail::from_pack<::cuda::std::remove_cv_t<To>>(
            detail::broadcast<Target::count>(to[0]));
      }
    }
  }
};

/// `CastFunctor` with the source type deduced.
template <class To, class From>
ROWFUSE_HOST_DEVICE To cast(const From& from) {
  return CastFunctor<From, To>{}(from);
}

template <class To, Rounding R, Overflow O = Overflow::saturate, class From>
ROWFUSE_HOST_DEVICE To cast(const From& from) {
  return CastFunctor<From, To, R, O>{}(from);
}

template <class To, Overflow O = Overflow::saturate, class From, class Bits>
ROWFUSE_HOST_DEVICE To cast_stochastically(const From& from, const Bits& noise) {
  return CastFunctor<From, To, Rounding::stochastic, O>{}(from, noise);
}

ROWFUSE_NAMESPACE_END

// Casts between any two element types, for scalars, packs and CUDA's vector types.
#pragma once

#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "format.cuh"
#include "pack.cuh"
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

template <class To, class From, int N>
ROWFUSE_HOST_DEVICE Pack<To, N> cast_pack(const Pack<From, N>& from) {
  if constexpr (::cuda::std::is_same_v<From, To>) {
    return from;
  } else {
    constexpr int paired = casts_through_float<From, To> ? N / 2 * 2 : 0;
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
  Pack<T, N> pack;
  ROWFUSE_UNROLL
  for (int i = 0; i < N; ++i) pack[i] = value;
  return pack;
}

}  // namespace detail

/// Converts by value, rounding once to nearest even. FP8 and integers saturate; NaN becomes the
/// integer 0. Both sides have as many elements, or `From` is a scalar and fills `To`.
template <class From, class To>
struct CastFunctor {
  ROWFUSE_HOST_DEVICE To operator()(const From& from) const {
    using Source = detail::Elements<::cuda::std::remove_cv_t<From>>;
    using Target = detail::Elements<::cuda::std::remove_cv_t<To>>;
    using SourceElement = typename Source::Element;
    using TargetElement = typename Target::Element;
    constexpr bool known = has_format_v<SourceElement> && has_format_v<TargetElement>;
    constexpr bool sizes_fit = Source::count == Target::count || Source::count == 1;
    static_assert(known, "rowfuse: CastFunctor does not know this type; specialize rf::Format");
    static_assert(!known || sizes_fit,
                  "rowfuse: CastFunctor needs as many elements on both sides, or a scalar source");

    if constexpr (!known || !sizes_fit) {
      return To{};
    } else {
      const auto to = detail::cast_pack<TargetElement>(
          detail::bits_as<Pack<SourceElement, Source::count>>(from));
      if constexpr (Source::count == Target::count) {
        return detail::bits_as<::cuda::std::remove_cv_t<To>>(to);
      } else {
        return detail::bits_as<::cuda::std::remove_cv_t<To>>(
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

ROWFUSE_NAMESPACE_END

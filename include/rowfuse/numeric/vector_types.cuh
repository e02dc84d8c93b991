// Sees scalars, packs and CUDA's vector types alike: as an element type and a count.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <vector_types.h>

#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "format.cuh"
#include "pack.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class T, int N>
struct ElementsAre {
  using Element = T;
  static constexpr int count = N;
};

template <class T, class = void>
struct Elements : ElementsAre<T, 1> {};

template <class T, int N>
struct Elements<Pack<T, N>> : ElementsAre<T, N> {};

template <class T, class Member>
using IfLikeX = ::cuda::std::enable_if_t<::cuda::std::is_same_v<decltype(T::x), Member>>;

/// How many of the members x, y, z and w there are, of one type.
template <class T, class = void, class = void, class = void>
inline constexpr int coordinates = 1;
template <class T, class Z, class W>
inline constexpr int coordinates<T, IfLikeX<T, decltype(T::y)>, Z, W> = 2;
template <class T, class W>
inline constexpr int coordinates<T, IfLikeX<T, decltype(T::y)>, IfLikeX<T, decltype(T::z)>, W> = 3;
template <class T>
inline constexpr int coordinates<T, IfLikeX<T, decltype(T::y)>, IfLikeX<T, decltype(T::z)>,
                                 IfLikeX<T, decltype(T::w)>> = 4;

// float4, int2, half2 and their kin.
template <class T>
struct Elements<T, ::cuda::std::enable_if_t<!has_format_v<T> && has_format_v<decltype(T::x)> &&
                                            sizeof(T) == coordinates<T> * sizeof(T::x)>>
    : ElementsAre<decltype(T::x), coordinates<T>> {};

template <>
struct Elements<__nv_fp8x2_e4m3> : ElementsAre<__nv_fp8_e4m3, 2> {};
template <>
struct Elements<__nv_fp8x4_e4m3> : ElementsAre<__nv_fp8_e4m3, 4> {};
template <>
struct Elements<__nv_fp8x2_e5m2> : ElementsAre<__nv_fp8_e5m2, 2> {};
template <>
struct Elements<__nv_fp8x4_e5m2> : ElementsAre<__nv_fp8_e5m2, 4> {};
template <>
struct Elements<__nv_fp8x2_e8m0> : ElementsAre<__nv_fp8_e8m0, 2> {};
template <>
struct Elements<__nv_fp8x4_e8m0> : ElementsAre<__nv_fp8_e8m0, 4> {};
template <>
struct Elements<__nv_fp6x2_e2m3> : ElementsAre<__nv_fp6_e2m3, 2> {};
template <>
struct Elements<__nv_fp6x4_e2m3> : ElementsAre<__nv_fp6_e2m3, 4> {};
template <>
struct Elements<__nv_fp6x2_e3m2> : ElementsAre<__nv_fp6_e3m2, 2> {};
template <>
struct Elements<__nv_fp6x4_e3m2> : ElementsAre<__nv_fp6_e3m2, 4> {};
template <>
struct Elements<__nv_fp4x2_e2m1> : ElementsAre<__nv_fp4_e2m1, 2> {};
template <>
struct Elements<__nv_fp4x4_e2m1> : ElementsAre<__nv_fp4_e2m1, 4> {};

/// Whether `T` gives a whole byte to each element that a Pack would pack, as CUDA's FP6 vectors do.
template <class T, class E = Elements<T>>
inline constexpr bool spreads_elements = is_packed<typename E::Element> && sizeof(T) == E::count;
template <class T, int N, class E>
inline constexpr bool spreads_elements<Pack<T, N>, E> = false;

template <class T>
using PackOf = Pack<typename Elements<T>::Element, Elements<T>::count>;

template <class T>
ROWFUSE_HOST_DEVICE PackOf<T> to_pack(const T& vector) {
  if constexpr (spreads_elements<T>) {
    const auto bytes = bits_as<Pack<unsigned char, sizeof(T)>>(vector);
    PackOf<T> pack{};
    ROWFUSE_UNROLL
    for (int i = 0; i < pack.size; ++i) pack.set_codes(i, 1, bytes[i]);
    return pack;
  } else {
    return bits_as<PackOf<T>>(vector);
  }
}

template <class T>
ROWFUSE_HOST_DEVICE T from_pack(const PackOf<T>& pack) {
  if constexpr (spreads_elements<T>) {
    Pack<unsigned char, sizeof(T)> bytes;
    ROWFUSE_UNROLL
    for (int i = 0; i < pack.size; ++i) bytes[i] = bits_as<unsigned char>(pack[i]);
    return bits_as<T>(bytes);
  } else {
    return bits_as<T>(pack);
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

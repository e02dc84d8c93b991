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

}  // namespace detail
ROWFUSE_NAMESPACE_END

// Short vectors of numbers that move as one memory access.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "../core/config.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// The largest power of two that divides `bytes`, up to the widest memory access.
ROWFUSE_HOST_DEVICE constexpr int access_size(int bytes) {
  const int lowest_bit = bytes & -bytes;
  return lowest_bit < 16 ? lowest_bit : 16;
}

/// The bytes of `from` as a `To`. cuda::std::bit_cast refuses CUDA's paired types, which are not
/// trivially copyable.
template <class To, class From>
ROWFUSE_HOST_DEVICE To bits_as(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof(To));
  return to;
}

}  // namespace detail

/// `N` values of type `T`, aligned for vector access. An aggregate: `Pack<float, 2>{1, 2}`.
template <class T, int N>
struct alignas(detail::access_size(sizeof(T) * N)) Pack {
  using value_type = T;
  static constexpr int size = N;

  T values[N];

  ROWFUSE_HOST_DEVICE constexpr T& operator[](int i) { return values[i]; }
  ROWFUSE_HOST_DEVICE constexpr const T& operator[](int i) const { return values[i]; }
};

using half4 = Pack<__half, 4>;
using half8 = Pack<__half, 8>;
using bfloat164 = Pack<__nv_bfloat16, 4>;
using bfloat168 = Pack<__nv_bfloat16, 8>;
/// Eight floats, not an 8-bit float.
using float8 = Pack<float, 8>;

ROWFUSE_NAMESPACE_END

// Vector loads and stores.
#pragma once

#include <vector_types.h>

#include <cuda/std/cstdint>
#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../numeric/pack.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <int Bytes>
using Access = ::cuda::std::conditional_t<
    Bytes == 16, uint4,
    ::cuda::std::conditional_t<
        Bytes == 8, uint2,
        ::cuda::std::conditional_t<
            Bytes == 4, unsigned,
            ::cuda::std::conditional_t<Bytes == 2, unsigned short, unsigned char>>>>;

/// A pack as the widest words that can move it. Kept in this form until it is used, a pack of
/// 16-bit values stays two to a register across branches.
template <class T, int N>
struct RawPack {
  using Word = Access<alignof(Pack<T, N>)>;
  static constexpr int count = sizeof(Pack<T, N>) / sizeof(Word);
  Word words[count];
};

template <int N, class T>
ROWFUSE_HOST_DEVICE bool is_pack_aligned(const T* data) {
  return reinterpret_cast<::cuda::std::uintptr_t>(data) % alignof(Pack<T, N>) == 0;
}

template <int N, class T>
ROWFUSE_HOST_DEVICE RawPack<T, N> load_raw(const T* data) {
  RawPack<T, N> raw;
#ifdef __CUDA_ARCH__
  ROWFUSE_UNROLL
  for (int i = 0; i < raw.count; ++i) {
    raw.words[i] = reinterpret_cast<const typename RawPack<T, N>::Word*>(data)[i];
  }
#else
  memcpy(&raw, data, sizeof raw);
#endif
  return raw;
}

template <int N, class T>
ROWFUSE_HOST_DEVICE RawPack<T, N> load_raw(const T* data, int count) {
  if (count >= N && is_pack_aligned<N>(data)) return load_raw<N>(data);
  auto pack = bits_as<Pack<T, N>>(RawPack<T, N>{});
  ROWFUSE_UNROLL
  for (int i = 0; i < N; ++i) {
    if (i < count) pack[i] = data[i];
  }
  return bits_as<RawPack<T, N>>(pack);
}

}  // namespace detail

/// Reads `N` elements from an address that is aligned as `Pack<T, N>`.
template <int N, class T>
ROWFUSE_HOST_DEVICE Pack<T, N> load_pack(const T* data) {
  return detail::bits_as<Pack<T, N>>(detail::load_raw<N>(data));
}

/// Reads the first `count` elements, at most `N`, from any address. The rest have zero bits.
template <int N, class T>
ROWFUSE_HOST_DEVICE Pack<T, N> load_pack(const T* data, int count) {
  return detail::bits_as<Pack<T, N>>(detail::load_raw<N>(data, count));
}

/// Writes a pack to an address that is aligned as it is.
template <class T, int N>
ROWFUSE_HOST_DEVICE void store_pack(T* data, const Pack<T, N>& pack) {
  const auto raw = detail::bits_as<detail::RawPack<T, N>>(pack);
#ifdef __CUDA_ARCH__
  ROWFUSE_UNROLL
  for (int i = 0; i < raw.count; ++i) {
    reinterpret_cast<typename detail::RawPack<T, N>::Word*>(data)[i] = raw.words[i];
  }
#else
  memcpy(static_cast<void*>(data), &raw, sizeof raw);
#endif
}

/// Writes the first `count` elements, at most `N`, to any address.
template <class T, int N>
ROWFUSE_HOST_DEVICE void store_pack(T* data, const Pack<T, N>& pack, int count) {
  if (count >= N && detail::is_pack_aligned<N>(data)) {
    rowfuse::store_pack(data, pack);
    return;
  }
  ROWFUSE_UNROLL
  for (int i = 0; i < N; ++i) {
    if (i < count) data[i] = pack[i];
  }
}

ROWFUSE_NAMESPACE_END

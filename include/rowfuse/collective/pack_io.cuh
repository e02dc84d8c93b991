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

  [[nodiscard]] ROWFUSE_HOST_DEVICE RawPack aligned() const { return *this; }
};

/// What can be addressed alone: an element, or a byte of packed ones.
template <class T>
using Slot = ::cuda::std::conditional_t<is_packed<T>, unsigned char, T>;
template <class T, int N>
using Slots = Pack<Slot<T>, sizeof(Pack<T, N>) / sizeof(T)>;

template <class T>
ROWFUSE_HOST_DEVICE int slots_of(int elements) {
  constexpr int unit = unit_of(storage_bits<T>);
  return is_packed<T> ? (elements + unit - 1) / unit * (unit * storage_bits<T> / 8) : elements;
}

/// Clears the packed elements from `count` on, which may share a byte with those before.
template <class T, int N>
ROWFUSE_HOST_DEVICE Pack<T, N> first_elements(Pack<T, N> pack, [[maybe_unused]] int count) {
  if constexpr (is_packed<T>) {
    ROWFUSE_UNROLL
    for (int i = 1; i < N; ++i) {
      if (i >= count) pack.set_codes(i, 1, 0);
    }
  }
  return pack;
}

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
ROWFUSE_HOST_DEVICE RawPack<T, N> load_slots(const T* data, int count) {
  auto slots = bits_as<Slots<T, N>>(RawPack<T, N>{});
  ROWFUSE_UNROLL
  for (int i = 0; i < slots.size; ++i) {
    if (i < slots_of<T>(count)) slots[i] = reinterpret_cast<const Slot<T>*>(data)[i];
  }
  return bits_as<RawPack<T, N>>(first_elements(bits_as<Pack<T, N>>(slots), count));
}

template <class T, int N>
ROWFUSE_HOST_DEVICE void store_slots(T* data, const Pack<T, N>& pack, int count) {
  const auto slots = bits_as<Slots<T, N>>(first_elements(pack, count));
  ROWFUSE_UNROLL
  for (int i = 0; i < slots.size; ++i) {
    if (i < slots_of<T>(count)) reinterpret_cast<Slot<T>*>(data)[i] = slots[i];
  }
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
  const bool whole = count >= N && detail::is_pack_aligned<N>(data);
  return detail::bits_as<Pack<T, N>>(whole ? detail::load_raw<N>(data)
                                           : detail::load_slots<N>(data, count));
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

/// Writes the first `count` elements, at most `N`, to any address. Packed elements are followed by
/// zeros up to a multiple of 2 (4-bit) or 4 (6-bit).
template <class T, int N>
ROWFUSE_HOST_DEVICE void store_pack(T* data, const Pack<T, N>& pack, int count) {
  if (count >= N && detail::is_pack_aligned<N>(data)) {
    rowfuse::store_pack(data, pack);
    return;
  }
  detail::store_slots(data, pack, count);
}

ROWFUSE_NAMESPACE_END

// Short vectors of numbers that move as one memory access.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../core/element.cuh"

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
template <class T, int N, class Enable = void>
struct alignas(detail::access_size(sizeof(T) * N)) Pack {
  using value_type = T;
  static constexpr int size = N;

  T values[N];

  ROWFUSE_HOST_DEVICE constexpr T& operator[](int i) { return values[i]; }
  ROWFUSE_HOST_DEVICE constexpr const T& operator[](int i) const { return values[i]; }
};

/// Elements of 4 or 6 bits, packed from the lowest bits up. `pack[i]` can be read and assigned.
template <class T, int N>
struct alignas(detail::access_size((N * detail::storage_bits<T> + 7) / 8))
    Pack<T, N, ::cuda::std::enable_if_t<detail::is_packed<T>>> {
  using value_type = T;
  static constexpr int size = N;

  static constexpr int bits = detail::storage_bits<T>;
  static constexpr int bytes = (N * bits + 7) / 8;
  using Word = ::cuda::std::conditional_t<
      bytes % 4 == 0, unsigned,
      ::cuda::std::conditional_t<bytes % 2 == 0, unsigned short, unsigned char>>;
  static constexpr int word_bits = 8 * sizeof(Word);

  Word words[bytes / sizeof(Word)];

  struct Reference {
    Pack& pack;
    int index;

    ROWFUSE_HOST_DEVICE operator T() const { return static_cast<const Pack&>(pack)[index]; }
    // NOLINTBEGIN(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment): a proxy.
    ROWFUSE_HOST_DEVICE void operator=(T value) const {
      pack.set_codes(index, 1, detail::bits_as<unsigned char>(value));
    }
    ROWFUSE_HOST_DEVICE void operator=(const Reference& other) const { *this = T(other); }
    // NOLINTEND(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment)
    ROWFUSE_HOST_DEVICE Reference(Pack& of, int at) : pack(of), index(at) {}
    Reference(const Reference&) = default;
  };

  ROWFUSE_HOST_DEVICE Reference operator[](int i) { return {*this, i}; }
  ROWFUSE_HOST_DEVICE T operator[](int i) const {
    const int word = i * bits / word_bits;
    const int shift = i * bits % word_bits;
    unsigned code = static_cast<unsigned>(words[word]) >> shift;
    if (shift + bits > word_bits) {
      code |= static_cast<unsigned>(words[word + 1]) << (word_bits - shift);
    }
    return detail::bits_as<T>(static_cast<unsigned char>(code & ((1U << bits) - 1)));
  }

  /// Sets `count` elements, of at most 32 bits together, from the low bits of `codes`.
  ROWFUSE_HOST_DEVICE void set_codes(int first, int count, unsigned codes) {
    using Wide = ::cuda::std::uint64_t;
    const int shift = first * bits % word_bits;
    const Wide mask = ((Wide{1} << (count * bits)) - 1) << shift;
    const Wide field = (Wide{codes} << shift) & mask;
    ROWFUSE_UNROLL
    for (int done = 0; done < shift + count * bits; done += word_bits) {
      Word& word = words[(first * bits + done) / word_bits];
      word = static_cast<Word>((word & ~(mask >> done)) | (field >> done));
    }
  }
};

using half4 = Pack<__half, 4>;
using half8 = Pack<__half, 8>;
using bfloat164 = Pack<__nv_bfloat16, 4>;
using bfloat168 = Pack<__nv_bfloat16, 8>;
/// Eight floats, not an 8-bit float.
using float8 = Pack<float, 8>;

ROWFUSE_NAMESPACE_END

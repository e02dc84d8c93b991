// Packs at any address, moved as aligned words and shifted in registers. Element by element, each
// of a pack's eight accesses would touch every line that the warp covers.
#pragma once

#include <cuda/std/cstdint>

#include "../core/config.cuh"
#include "../numeric/pack.cuh"
#include "../numeric/window.cuh"
#include "merge_tree.cuh"
#include "pack_io.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// For narrow elements, 16-byte words take more selects than they save loads.
inline constexpr int max_shifted_word = 8;

/// As many bytes as `words` has, from `shift` bytes into it on. `next` follows it.
template <int Step, class Words, class Word>
ROWFUSE_HOST_DEVICE Words shifted(const Words& words, const Word& next, unsigned shift) {
  constexpr int count = sizeof words / 4;
  Pack<unsigned, count + sizeof next / 4> all;
  memcpy(all.values, &words, sizeof words);
  memcpy(all.values + count, &next, sizeof next);
  return bits_as<Words>(window<count, Step>(all, shift));
}

/// A pack `shift` bytes into a run of aligned words.
template <class T, int N>
struct ShiftedPack {
  using Raw = RawPack<T, N>;
  static constexpr int word_size =
      access_size(sizeof(Raw) | (sizeof(T) < 4 ? max_shifted_word : 16));
  using Word = Access<word_size>;
  static constexpr int count = sizeof(Raw) / word_size;
  static constexpr bool can_shift =
      word_size >= sizeof(unsigned) && sizeof(T) == alignof(T) && sizeof(T) < word_size;

  Pack<Word, count> words;
  Word next;
  unsigned shift;

  ROWFUSE_HOST_DEVICE static unsigned shift_of(const T* data) {
    return reinterpret_cast<::cuda::std::uintptr_t>(data) % word_size;
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE Raw aligned() const {
    if constexpr (can_shift) {
      return bits_as<Raw>(shifted<alignof(T)>(words, next, shift));
    } else {
      return bits_as<Raw>(words);
    }
  }
};

/// Reads the first `count` elements; the rest are unspecified. It may also read up to a pack before
/// them, and as much after. `shift` is `shift_of(data)`, the same for all packs of a row.
template <int N, class T>
ROWFUSE_DEVICE ShiftedPack<T, N> load_shifted(const T* data, unsigned shift, int count) {
  using Shifted = ShiftedPack<T, N>;
  Shifted pack{{}, {}, shift};
  const auto* const words =
      reinterpret_cast<const typename Shifted::Word*>(reinterpret_cast<const char*>(data) - shift);
  ROWFUSE_UNROLL
  for (int i = 0; i < Shifted::count; ++i) {
    if (count > 0) pack.words[i] = words[i];
  }
  if (shift != 0 && slots_of<T>(count) * static_cast<int>(sizeof(T)) >
                        static_cast<int>(sizeof pack.words - shift))
    pack.next = words[Shifted::count];
  return pack;
}

/// The same, reading nothing else. The rest have zero bits.
template <int N, class T>
ROWFUSE_HOST_DEVICE ShiftedPack<T, N> load_unshifted(const T* data, int count) {
  ShiftedPack<T, N> pack{};
  if (count > 0) pack.words = bits_as<decltype(pack.words)>(load_slots<N>(data, count));
  return pack;
}

/// Stores the consecutive packs of a warp that has no shared memory to stage them in. `left` counts
/// the values from `data` to the row's end.
template <class T, int N>
ROWFUSE_DEVICE void store_shifted(T* data, const Pack<T, N>& pack, int left) {
  // The slots that are left to store one by one.
  Pack<int, 2> rest{0, slots_of<T>(left < N ? left : N)};  // NOLINT(misc-const-correctness)
  using Raw = RawPack<T, N>;
  using Word = typename Raw::Word;
  if constexpr (ShiftedPack<T, N>::can_shift) {
    // A lane stores the aligned words that start within its pack. The last ends in the next lane's.
    const unsigned gap = (0U - reinterpret_cast<::cuda::std::uintptr_t>(data)) % sizeof(Word);
    const int head = static_cast<int>(gap / sizeof(T));
    const bool trades = __activemask() == whole_warp;
    auto raw = bits_as<Raw>(pack);
    if (trades) {
      raw = shifted<alignof(T)>(
          raw,
          shuffle_words(raw.words[0],
                        [](unsigned word) { return __shfl_down_sync(whole_warp, word, 1); }),
          gap);
    }
    const int lane = static_cast<int>(threadIdx.x % warp_size);
    const int reach = is_packed<T> && head > 0 ? N : head;
    if (left >= N + reach && (head == 0 || (trades && lane + 1 < warp_size))) {
      rowfuse::store_pack(data + head, bits_as<Pack<T, N>>(raw));
      rest[1] = head;
    }
    if (trades && lane > 0 && left >= reach) rest[0] = head;
  }
  if (rest[0] >= rest[1]) return;
  const unsigned alone = (1U << rest[1]) - (1U << rest[0]);
  const auto values = bits_as<Slots<T, N>>(first_elements(pack, left));
  ROWFUSE_UNROLL
  for (int i = 0; i < values.size; ++i) {
    if ((alone >> i & 1U) != 0) reinterpret_cast<Slot<T>*>(data)[i] = values[i];
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

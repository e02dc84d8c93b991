// Packs at any address, moved as aligned words and shifted in registers. Element by element, each
// of a pack's eight accesses would touch every line that the warp covers. Callers pass
// `shift_of(data)`, which is the same for all packs of a row.
#pragma once

#include <cuda/std/cstdint>

#include "../core/config.cuh"
#include "../numeric/pack.cuh"
#include "../numeric/window.cuh"
#include "merge_tree.cuh"
#include "pack_io.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// A pack `shift` bytes into a run of aligned words.
template <class T, int N>
struct ShiftedPack {
  using Raw = RawPack<T, N>;
  using Word = typename Raw::Word;
  static constexpr bool can_shift =
      sizeof(Word) >= sizeof(unsigned) && sizeof(T) == alignof(T) && sizeof(T) < sizeof(Word);

  Word words[Raw::count + 1];
  unsigned shift;

  ROWFUSE_HOST_DEVICE static unsigned shift_of(const T* data) {
    return reinterpret_cast<::cuda::std::uintptr_t>(data) % sizeof(Word);
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE Raw aligned() const {
    if constexpr (can_shift) {
      return bits_as<Raw>(window<sizeof(Raw) / 4, alignof(T)>(
          bits_as<Pack<unsigned, sizeof words / 4>>(words), shift));
    } else {
      return unshifted();
    }
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE Raw unshifted() const {
    Raw raw;
    ROWFUSE_UNROLL
    for (int i = 0; i < Raw::count; ++i) raw.words[i] = words[i];
    return raw;
  }
};

/// Reads the first `count` elements; the rest are unspecified. `room` says that it may also read up
/// to a pack before them, and as much after.
template <int N, class T>
ROWFUSE_HOST_DEVICE ShiftedPack<T, N> load_shifted(const T* data, [[maybe_unused]] unsigned shift,
                                                   int count, [[maybe_unused]] bool room) {
  using Shifted = ShiftedPack<T, N>;
  Shifted pack{};
#ifdef __CUDA_ARCH__
  if ((room && Shifted::can_shift) || (shift == 0 && count >= N)) {
    const auto* const words = reinterpret_cast<const typename Shifted::Word*>(
        reinterpret_cast<const char*>(data) - shift);
    pack.shift = shift;
    const bool spills_over =
        shift != 0 && slots_of<T>(count) > Slots<T, N>::size - static_cast<int>(shift / sizeof(T));
    ROWFUSE_UNROLL
    for (int i = 0; i <= Shifted::Raw::count; ++i) {
      if (i < Shifted::Raw::count ? count > 0 : spills_over) pack.words[i] = words[i];
    }
    return pack;
  }
#endif
  if (count > 0) {
    const auto raw = load_slots<N>(data, count);
    ROWFUSE_UNROLL
    for (int i = 0; i < raw.count; ++i) pack.words[i] = raw.words[i];
  }
  return pack;
}

/// The aligned words that start within a lane's pack. The last ends in the next lane's.
template <class T, int N>
struct OwnWords {
  using Shifted = ShiftedPack<T, N>;
  using Word = typename Shifted::Word;
  static constexpr int count = Shifted::Raw::count;

  /// The slots before the first word.
  int head;
  typename Shifted::Raw raw;

  /// If it `trades`, all lanes of the warp call it together. Else it needs a `head` of 0.
  ROWFUSE_DEVICE OwnWords(const Pack<T, N>& pack, unsigned shift, bool trades)
      : raw(bits_as<typename Shifted::Raw>(pack)) {
    Shifted run{};
    ROWFUSE_UNROLL
    for (int i = 0; i < count; ++i) run.words[i] = raw.words[i];
    run.shift = (0U - shift) % sizeof(Word);
    head = static_cast<int>(run.shift / sizeof(T));
    if (!trades) return;
    run.words[count] = shuffle_words(
        raw.words[0], [](unsigned word) { return __shfl_down_sync(whole_warp, word, 1); });
    raw = run.aligned();
  }

  ROWFUSE_DEVICE void store(T* data, bool with_last) const {
    ROWFUSE_UNROLL
    for (int i = 0; i < count; ++i) {
      if (i + 1 < count || with_last) reinterpret_cast<Word*>(data + head)[i] = raw.words[i];
    }
  }
};

/// Stores the consecutive packs of `lanes` lanes; `left` counts the values from `data` to the row's
/// end.
template <class T, int N>
ROWFUSE_DEVICE void store_shifted(T* data, [[maybe_unused]] unsigned shift, const Pack<T, N>& pack,
                                  int left, [[maybe_unused]] int lanes) {
  if (lanes == 1 && left <= 0) return;
  // The slots that are left to store one by one.
  Pack<int, 2> rest{0, slots_of<T>(left < N ? left : N)};  // NOLINT(misc-const-correctness)
  if constexpr (ShiftedPack<T, N>::can_shift) {
    const bool trades = lanes > 1 && __activemask() == whole_warp;
    const OwnWords<T, N> own(pack, shift, trades);
    const int lane = static_cast<int>(threadIdx.x) & (lanes - 1);
    const int reach = is_packed<T> && own.head > 0 ? N : own.head;
    if (left >= N + reach && (own.head == 0 || (trades && lane + 1 < lanes))) {
      own.store(data, /*with_last=*/true);
      rest[1] = own.head;
    }
    if (trades && lane > 0 && left >= reach) rest[0] = own.head;
  }
  if (rest[0] >= rest[1]) return;
  const unsigned alone = (1U << rest[1]) - (1U << rest[0]);
  const auto values = bits_as<Slots<T, N>>(first_elements(pack, left));
  ROWFUSE_UNROLL
  for (int i = 0; i < values.size; ++i) {
    if ((alone >> i & 1U) != 0) reinterpret_cast<Slot<T>*>(data)[i] = values[i];
  }
}

/// The same for a whole warp of whole packs. One instruction stores the slots at both ends: one a
/// slot would keep L2 as busy as half of the packs do.
template <class T, int N>
ROWFUSE_DEVICE void store_shifted_warp(T* data, unsigned shift, const Pack<T, N>& pack) {
  if constexpr (ShiftedPack<T, N>::can_shift) {
    using Word = typename OwnWords<T, N>::Word;
    constexpr int per_word = sizeof(Word) / sizeof(T);
    constexpr int per_pack = Slots<T, N>::size;
    const auto lane = static_cast<int>(threadIdx.x % warp_size);
    const OwnWords<T, N> own(pack, shift, /*trades=*/true);
    own.store(data, own.head == 0 || lane + 1 < warp_size);

    // Lane i takes slot i of the first word if that is in the head, and else of the last.
    const auto raw = bits_as<RawPack<T, N>>(pack);
    const bool in_head = lane < own.head;
    const Word end = shuffle_words(
        lane == 0 ? Word(raw.words[0]) : Word(raw.words[raw.count - 1]),
        [=](unsigned word) { return __shfl_sync(whole_warp, word, in_head ? 0 : warp_size - 1); });
    const auto words = window<(sizeof(T) + 3) / 4, alignof(T)>(
        bits_as<Pack<unsigned, sizeof(Word) / 2>>(Pack<Word, 2>{end, end}), lane * sizeof(T));
    const int slot = lane - lane * per_pack + (in_head ? 0 : warp_size * per_pack - per_word);
    if (lane < per_word && own.head > 0) {
      reinterpret_cast<Slot<T>*>(data)[slot] =
          bits_as<Pack<Slot<T>, sizeof words / sizeof(T)>>(words)[0];
    }
  } else {
    store_shifted(data, shift, pack, N, warp_size);
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

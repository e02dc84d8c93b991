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

/// A pack `shift` bytes into a run of aligned words.
template <class T, int N>
struct ShiftedPack {
  using Raw = RawPack<T, N>;
  using Word = typename Raw::Word;
  static constexpr bool can_shift = sizeof(Word) >= sizeof(unsigned);

  Word words[Raw::count + 1];
  unsigned shift;

  ROWFUSE_HOST_DEVICE static unsigned shift_of(const T* data) {
    return reinterpret_cast<::cuda::std::uintptr_t>(data) % sizeof(Word);
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE Raw aligned() const {
    Raw raw;
    ROWFUSE_UNROLL
    for (int i = 0; i < Raw::count; ++i) raw.words[i] = words[i];
    if constexpr (can_shift) {
      if (shift != 0) {
        raw = bits_as<Raw>(window<sizeof(Raw) / 4, alignof(T)>(
            bits_as<Pack<unsigned, sizeof words / 4>>(words), shift));
      }
    }
    return raw;
  }
};

/// Reads the first `count` elements; the rest are unspecified. If `has_room`, it may also read the
/// rest of the words that hold them.
template <int N, class T>
ROWFUSE_HOST_DEVICE ShiftedPack<T, N> load_shifted(const T* data, int count,
                                                   [[maybe_unused]] bool has_room) {
  using Shifted = ShiftedPack<T, N>;
  Shifted pack{};
#ifdef __CUDA_ARCH__
  if (Shifted::can_shift && has_room) {
    using Word = typename Shifted::Word;
    pack.shift = Shifted::shift_of(data);
    const auto* const words =
        reinterpret_cast<const Word*>(reinterpret_cast<const char*>(data) - pack.shift);
    const int bytes = slots_of<T>(count < N ? count : N) * static_cast<int>(sizeof(T));
    ROWFUSE_UNROLL
    for (int i = 0; i <= Shifted::Raw::count; ++i) {
      if (count > 0 && i * sizeof(Word) < pack.shift + bytes) pack.words[i] = words[i];
    }
    return pack;
  }
#endif
  const auto raw = load_raw<N>(data, count);
  ROWFUSE_UNROLL
  for (int i = 0; i < raw.count; ++i) pack.words[i] = raw.words[i];
  return pack;
}

/// Stores the consecutive packs of `lanes` lanes; `left` counts the values from `data` to the row's
/// end. Each lane writes the words that start with its neighbour's last elements.
template <class T, int N>
ROWFUSE_DEVICE void store_shifted(T* data, const Pack<T, N>& pack, int left, int lanes) {
  using Shifted = ShiftedPack<T, N>;
  using Word = typename Shifted::Word;
  constexpr int slots = Slots<T, N>::size;
  // NOLINTNEXTLINE(misc-const-correctness): it changes if the type can shift.
  unsigned alone = (1U << slots_of<T>(left < 0 ? 0 : left < N ? left : N)) - 1;  // A bit a slot.

  if constexpr (Shifted::can_shift) {
    if (__activemask() == whole_warp) {
      constexpr int count = Shifted::Raw::count;
      auto raw = bits_as<typename Shifted::Raw>(pack);
      const unsigned shift = Shifted::shift_of(data);
      Shifted run{};
      run.words[0] = shuffle_words(
          raw.words[count - 1], [](unsigned word) { return __shfl_up_sync(whole_warp, word, 1); });
      ROWFUSE_UNROLL
      for (int i = 0; i < count; ++i) run.words[i + 1] = raw.words[i];
      run.shift = sizeof(Word) - shift;
      if (shift != 0) raw = run.aligned();

      const int lane = static_cast<int>(threadIdx.x) & (lanes - 1);
      const unsigned head = (1U << (slots - shift / sizeof(T))) - 1;
      if (left >= N && (lane > 0 || shift == 0)) {
        auto* const words = reinterpret_cast<Word*>(reinterpret_cast<char*>(data) - shift);
        ROWFUSE_UNROLL
        for (int i = 0; i < count; ++i) words[i] = raw.words[i];
        alone &= ~head;
      }
      if (left >= 2 * N && lane + 1 < lanes) alone &= head;
    }
  }
  if (alone == 0) return;
  const auto values = bits_as<Slots<T, N>>(first_elements(pack, left));
  ROWFUSE_UNROLL
  for (int i = 0; i < slots; ++i) {
    if ((alone >> i & 1U) != 0) reinterpret_cast<Slot<T>*>(data)[i] = values[i];
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

// Loads that go to shared memory and take no registers, for a thread that asks for its next row
// before it works on this one.
#pragma once

#include "../collective/pack_io.cuh"
#include "../collective/team.cuh"
#include "../core/config.cuh"
#include "cursors.cuh"
#include "tile.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Copies a word, or zeros unless it is `held`. The toolkit's function branches on that.
template <class Word>
ROWFUSE_DEVICE void start_copy(Word* shared, const Word* global, bool held) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (sizeof(Word) >= 4) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(
                     static_cast<unsigned>(__cvta_generic_to_shared(shared))),
                 "l"(__cvta_generic_to_global(global)), "n"(sizeof(Word)),
                 "r"(held ? unsigned{sizeof(Word)} : 0U)
                 : "memory");
  } else
#endif
  {
    *shared = held ? *global : Word{};
  }
}

ROWFUSE_DEVICE void wait_for_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/// A thread's words, with those of the other threads between them.
template <class T, int Packs>
struct CopiedPacks {
  using Raw = RawPack<T, pack_size>;

  typename Raw::Word* words;

  [[nodiscard]] ROWFUSE_DEVICE auto* word(int p, int i) const {
    return words + (p * Raw::count + i) * max_team_size;
  }

  /// After `wait_for_copies`.
  template <class Tile>
  [[nodiscard]] ROWFUSE_DEVICE FetchedPacks<T, Raw, Packs> fetch(const Tile& /*tile*/,
                                                                 Index /*col*/) const {
    FetchedPacks<T, Raw, Packs> fetched;
    ROWFUSE_UNROLL
    for (int i = 0; i < Packs * Raw::count; ++i)
      fetched.raw[i / Raw::count].words[i % Raw::count] = *word(i / Raw::count, i % Raw::count);
    return fetched;
  }
};

/// The shared memory of a block that copies so many bits for each column.
template <int Packs>
ROWFUSE_HOST_DEVICE constexpr int copy_bytes(Index bits) {
  return static_cast<int>(Tile<Packs, true>::capacity(max_team_size) * bits / 8);
}

/// A tile whose operands are copied, one after another from `*free` on, unless they are late.
template <int Packs>
class CopyingTile : public Tile<Packs, true> {
  using Base = Tile<Packs, true>;

 public:
  static constexpr bool copies = true;

  ROWFUSE_DEVICE CopyingTile(const Base& tile, char** free) : Base(tile), free_(free) {}

  [[nodiscard]] ROWFUSE_DEVICE CopyingTile only_if(bool present) const {
    return {Base::only_if(present), free_};
  }

  template <class T>
  ROWFUSE_DEVICE CopiedPacks<T, Packs> copy(const T* first) const {
    using Raw = RawPack<T, pack_size>;
    using Word = typename Raw::Word;
    const CopiedPacks<T, Packs> copied{reinterpret_cast<Word*>(*free_) + threadIdx.y * blockDim.x +
                                       threadIdx.x};
    *free_ += copy_bytes<Packs>(storage_bits<T>);
    ROWFUSE_UNROLL
    for (int p = 0; p < Packs; ++p) {
      ROWFUSE_UNROLL
      for (int i = 0; i < Raw::count; ++i)
        start_copy(copied.word(p, i),
                   reinterpret_cast<const Word*>(step_by(first, this->offset(p))) + i,
                   this->holds(p));
    }
    return copied;
  }

 private:
  char** free_;
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

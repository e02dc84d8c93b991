// Stores packs at any address through shared memory, from where a warp copies whole aligned words,
// so that L2 sees each sector about once.
#pragma once

#include <cuda/std/cstdint>

#include "../core/config.cuh"
#include "../numeric/pack.cuh"
#include "../numeric/window.cuh"
#include "merge_tree.cuh"
#include "pack_io.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

inline constexpr unsigned word_bytes = sizeof(uint4);
/// The dynamic shared memory that each thread needs: for its packs, and for the shift of its row.
inline constexpr unsigned staging_bytes = 64 + word_bytes;

ROWFUSE_DEVICE char* staging_memory() {
  extern __shared__ uint4 staging[];
  return reinterpret_cast<char*>(staging);
}

/// How many packs of a thread can be staged at once.
template <class Pack>
inline constexpr int stageable_packs = (staging_bytes - word_bytes) / sizeof(Pack);

/// The same pack. Without this, nvcc takes narrow codes apart for one way of staging, and puts them
/// together again for the other.
template <class T, int N>
ROWFUSE_DEVICE Pack<T, N> kept_in_words(const Pack<T, N>& pack) {
  return shuffle_words(pack, [](unsigned word) {
    asm("" : "+r"(word));
    return word;
  });
}

/// Consecutive bytes, and the lanes that store them.
struct StagedRun {
  char* start;
  unsigned bytes;
  unsigned lanes;
  unsigned lane;

  /// The bytes before the first aligned word.
  [[nodiscard]] ROWFUSE_DEVICE unsigned gap() const {
    return (0U - reinterpret_cast<::cuda::std::uintptr_t>(start)) % word_bytes;
  }
};

/// The word at any place in shared memory. It may read three bytes past it.
ROWFUSE_DEVICE uint4 read_shifted_word(const char* from, unsigned shift) {
  const auto words = *reinterpret_cast<const Pack<unsigned, 5>*>(from - shift);
  return bits_as<uint4>(window<4, 1>(words, shift));
}

/// Copies a run that fills at most `Words` words a lane. `read` gives the word at an address.
template <class Unit, int Words, class Read>
ROWFUSE_DEVICE void copy_run(const StagedRun& run, const char* from, Read read) {
  const unsigned head = min(run.gap(), run.bytes);
  const unsigned body = (run.bytes - head) / word_bytes * word_bytes;
  ROWFUSE_UNROLL
  for (int i = 0; i < Words; ++i) {
    const unsigned at = head + (run.lane + i * run.lanes) * word_bytes;
    if (at < head + body) *reinterpret_cast<uint4*>(run.start + at) = read(from + at);
  }
  ROWFUSE_NO_UNROLL
  for (unsigned i = run.lane * sizeof(Unit); i < run.bytes - body; i += run.lanes * sizeof(Unit)) {
    const unsigned at = i < head ? i : i + body;
    *reinterpret_cast<Unit*>(run.start + at) = *reinterpret_cast<const Unit*>(from + at);
  }
}

/// Each `lanes` lanes store `Packs` packs each of one row, dealt to them in turn. `first` is where
/// a thread's first pack goes, and `left` counts the values from there to the row's end. All lanes
/// of the warp call it together.
template <int Packs, class T, int N>
ROWFUSE_DEVICE void store_staged(T* first, const Pack<T, N>* packs, int left, unsigned lanes) {
  using Address = ::cuda::std::uintptr_t;
  constexpr unsigned pack_bytes = sizeof(Pack<T, N>);
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  const unsigned lane = thread & (lanes - 1);
  const int cols =
      min(max(left + static_cast<int>(lane) * N, 0), static_cast<int>(lanes) * Packs * N);
  unsigned offset = lane * pack_bytes;
  StagedRun run{reinterpret_cast<char*>(first) - offset,
                static_cast<unsigned>(slots_of<T>(cols) * sizeof(T)), lanes, lane};

  using Unit = Access<alignof(T)>;
  constexpr int words = (Packs * pack_bytes + word_bytes - 1) / word_bytes;
  const auto region = [&] {
    const unsigned skipped = (thread - run.lane) * staging_bytes;
    return staging_memory() + skipped;
  };

  if (lanes == warp_size) {
    if (cols == warp_size * Packs * N && is_pack_aligned<N>(first)) {
      ROWFUSE_UNROLL
      for (int p = 0; p < Packs; ++p)
        rowfuse::store_pack(step_by(first, p * warp_size * N), packs[p]);
      return;
    }
    // One row goes in as whole packs, and is shifted on the way out.
    ROWFUSE_UNROLL
    for (int p = 0; p < Packs; ++p) {
      const int count = left - p * warp_size * N;
      const unsigned at = offset + p * warp_size * pack_bytes;
      rowfuse::store_pack(reinterpret_cast<T*>(region() + at),
                          count < N ? first_elements(packs[p], count) : packs[p]);
    }
    __syncwarp();
    copy_run<Unit, words>(run, region(),
                          [&](const char* at) { return read_shifted_word(at, run.gap() % 4); });
  } else {
    // Rows that follow each other without a gap make one run, laid out as it will lie.
    const int lane_bits = __popc(lanes - 1);
    const unsigned before = (thread % warp_size >> lane_bits) * run.bytes;
    const Address start = reinterpret_cast<Address>(run.start) - before;
    const bool follows = __shfl_sync(whole_warp, start, 0) == start && cols > 0;
    if (__ballot_sync(whole_warp, follows) == whole_warp) {
      offset += before;
      run = {run.start - before, (warp_size >> lane_bits) * run.bytes, warp_size,
             thread % warp_size};
    }
    char* const staged = region() + word_bytes - run.gap();
    ROWFUSE_UNROLL
    for (int p = 0; p < Packs; ++p) {
      const unsigned at = offset + p * lanes * pack_bytes;
      store_slots(reinterpret_cast<T*>(staged + at), packs[p],
                  left - p * static_cast<int>(lanes) * N);
    }
    __syncwarp();
    copy_run<Unit, words>(run, staged,
                          [](const char* at) { return *reinterpret_cast<const uint4*>(at); });
  }
  __syncwarp();
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

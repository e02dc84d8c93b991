// Stores packs at any address through shared memory, where a warp lays them out as they will lie in
// global memory. It then copies whole aligned words, so that L2 sees each sector about once.
#pragma once

#include <cuda/std/cstdint>

#include "../core/config.cuh"
#include "../numeric/pack.cuh"
#include "merge_tree.cuh"
#include "pack_io.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

inline constexpr unsigned word_bytes = sizeof(uint4);
/// The dynamic shared memory that each thread needs: for its packs, and for the shift of its row.
inline constexpr unsigned staging_bytes = 64 + word_bytes;

/// How many packs of a thread can be staged at once.
template <class Pack>
inline constexpr int stageable_packs = (staging_bytes - word_bytes) / sizeof(Pack);

/// Consecutive bytes, and the lanes that store them.
struct StagedRun {
  char* start;
  unsigned bytes;
  unsigned lanes;
  unsigned lane;
};

/// Copies a run that fills at most `Words` words a lane. `from` is aligned as its start.
template <class Unit, int Words>
ROWFUSE_DEVICE void copy_run(const StagedRun& run, const char* from, unsigned shift) {
  const unsigned head = min((0U - shift) % word_bytes, run.bytes);
  const unsigned body = (run.bytes - head) / word_bytes * word_bytes;
  ROWFUSE_UNROLL
  for (int i = 0; i < Words; ++i) {
    const unsigned at = head + (run.lane + i * run.lanes) * word_bytes;
    if (at < head + body)
      *reinterpret_cast<uint4*>(run.start + at) = *reinterpret_cast<const uint4*>(from + at);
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
  extern __shared__ uint4 staging[];
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  const unsigned lane = thread & (lanes - 1);
  const int cols =
      min(max(left + static_cast<int>(lane) * N, 0), static_cast<int>(lanes) * Packs * N);
  unsigned offset = lane * pack_bytes;
  StagedRun run{reinterpret_cast<char*>(first) - offset,
                static_cast<unsigned>(slots_of<T>(cols) * sizeof(T)), lanes, lane};

  if (lanes == warp_size) {
    if (cols == warp_size * Packs * N && is_pack_aligned<N>(first)) {
      ROWFUSE_UNROLL
      for (int p = 0; p < Packs; ++p)
        rowfuse::store_pack(step_by(first, p * warp_size * N), packs[p]);
      return;
    }
  } else {
    // Rows that follow each other without a gap make one run.
    const int lane_bits = __popc(lanes - 1);
    const unsigned before = (thread % warp_size >> lane_bits) * run.bytes;
    const Address start = reinterpret_cast<Address>(run.start) - before;
    const bool follows = __shfl_sync(whole_warp, start, 0) == start && cols > 0;
    if (__ballot_sync(whole_warp, follows) == whole_warp) {
      offset += before;
      run = {run.start - before, (warp_size >> lane_bits) * run.bytes, warp_size,
             thread % warp_size};
    }
  }

  const unsigned shift = reinterpret_cast<Address>(run.start) % word_bytes;
  const unsigned region = (thread - run.lane) * staging_bytes + shift;
  char* const staged = reinterpret_cast<char*>(staging) + region;
  ROWFUSE_UNROLL
  for (int p = 0; p < Packs; ++p) {
    const unsigned at = offset + p * lanes * pack_bytes;
    store_slots(reinterpret_cast<T*>(staged + at), packs[p],
                left - p * static_cast<int>(lanes) * N);
  }
  __syncwarp();
  copy_run<Access<alignof(T)>, (Packs * pack_bytes + word_bytes - 1) / word_bytes>(run, staged,
                                                                                   shift);
  __syncwarp();
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

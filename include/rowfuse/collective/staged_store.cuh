// Stores the narrow rows of one warp together, through shared memory. One by one, rows that start
// anywhere would write each sector of L2 many times.
#pragma once

#include <cuda/std/cstdint>

#include "../core/config.cuh"
#include "../numeric/pack.cuh"
#include "block_teams.cuh"
#include "pack_io.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Copies bytes `begin` to `end`, at least 16, between aligned addresses. `begin` is below 16.
ROWFUSE_DEVICE void copy_by_warp(char* to, const char* from, unsigned begin, unsigned end,
                                 unsigned lane) {
  constexpr unsigned word = sizeof(uint4);
  ROWFUSE_NO_UNROLL
  for (unsigned at = (lane + (begin > 0 ? 1 : 0)) * word; at + word <= end; at += warp_size * word)
    *reinterpret_cast<uint4*>(to + at) = *reinterpret_cast<const uint4*>(from + at);
  const unsigned at = lane < word ? lane : end / word * word + lane - word;
  if (lane < word ? begin > 0 && at >= begin : at < end) to[at] = from[at];
}

template <int Bytes>
ROWFUSE_DEVICE char* staging_of_warp(unsigned warp) {
  __shared__ uint4 staging[max_threads_of_shared_block / warp_size][Bytes / sizeof(uint4) + 1];
  return reinterpret_cast<char*>(staging[warp]);
}

/// For teams of `lanes` lanes, fewer than a warp. `first` is where a thread's first pack goes, and
/// `left` counts the values from there to the row's end. It does nothing, and returns false, unless
/// the whole warp is here and its rows follow each other without a gap, for at least 16 bytes.
template <class T, int N, int Packs>
ROWFUSE_DEVICE bool store_adjacent_rows(T* first, const Pack<T, N> (&packs)[Packs], int left,
                                        int lanes) {
  using Address = ::cuda::std::uintptr_t;
  constexpr unsigned pack_bytes = sizeof(Pack<T, N>);
  if (__activemask() != whole_warp) return false;
  const unsigned thread = threadIdx.y * lanes + threadIdx.x;
  const unsigned lane = thread % warp_size;
  const int cols = left + static_cast<int>(threadIdx.x) * N;
  const unsigned row_bytes = slots_of<T>(cols) * sizeof(T);
  const int lane_bits = __popc(lanes - 1);
  const unsigned offset = (lane >> lane_bits) * row_bytes + threadIdx.x * pack_bytes;
  const Address start = __shfl_sync(whole_warp, reinterpret_cast<Address>(first), 0);
  const unsigned bytes = (warp_size >> lane_bits) * row_bytes;
  if (__all_sync(whole_warp, cols > 0 && bytes >= sizeof(uint4) &&
                                 reinterpret_cast<Address>(first) == start + offset) == 0)
    return false;

  // Narrower types share the buffer of the 16-bit ones.
  char* const staging =
      staging_of_warp<warp_size * Packs*(pack_bytes < 16 ? 16 : pack_bytes)>(thread / warp_size);
  const unsigned begin = start % sizeof(uint4);
  ROWFUSE_UNROLL
  for (int p = 0; p < Packs; ++p) {
    const unsigned at = begin + offset + p * lanes * pack_bytes;
    store_slots(reinterpret_cast<T*>(staging + at), packs[p], left - p * lanes * N);
  }
  __syncwarp();
  copy_by_warp(reinterpret_cast<char*>(first) - offset - begin, staging, begin, begin + bytes,
               lane);
  __syncwarp();
  return true;
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

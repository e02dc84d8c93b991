// A run of bytes at a run-time offset within registers.
#pragma once

#include "../core/config.cuh"
#include "pack.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// `N` words from `bytes` into `words`, by selects and shifts: an index would leave the registers.
/// `bytes` is a multiple of `Step`, and below the size of the extra words, of which there are 1, 2
/// or 4.
template <int N, int Step, int M>
ROWFUSE_HOST_DEVICE Pack<unsigned, N> window(Pack<unsigned, M> words, unsigned bytes) {
  ROWFUSE_UNROLL
  for (int by = 2; by > 0; --by) {
    const bool moves = by < M - N && 4 * by >= Step && (bytes & (4U * by)) != 0;
    ROWFUSE_UNROLL
    for (int i = 0; i < M; ++i) {
      if (i + by < M) words[i] = moves ? words[i + by] : words[i];
    }
  }
  Pack<unsigned, N> result;
  ROWFUSE_UNROLL
  for (int i = 0; i < N; ++i) {
    const auto pair = (::cuda::std::uint64_t{words[i + 1]} << 32U) | words[i];
    result[i] = Step < 4 ? static_cast<unsigned>(pair >> (bytes % 4 * 8)) : words[i];
  }
  return result;
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

// All-reduce over a compile-time number of threads, on CUB. Every thread gets the same bits.
#pragma once

#include <cub/warp/warp_reduce.cuh>

#include "../core/config.cuh"
#include "../numeric/statistics.cuh"
#include "merge_tree.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// The merge of `Lanes` consecutive lanes, valid in the first.
template <int Lanes, class Statistic>
ROWFUSE_DEVICE typename Statistic::State reduce_lanes(const typename Statistic::State& state,
                                                      const Statistic& statistic) {
  if constexpr (Lanes == warp_size && has_warp_instruction<Statistic>) {
    return warp_abs_max(state);
  } else {
    using Reduce = ::cub::WarpReduce<typename Statistic::State, Lanes>;
    typename Reduce::TempStorage unused;  // A power of two of lanes only shuffles.
    return Reduce(unused).Reduce(state, statistic);
  }
}

ROWFUSE_DEVICE unsigned thread_in_block() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

}  // namespace detail

/// Merges the states of each aligned group of `Lanes` lanes. All lanes of a group must call it.
template <int Lanes = detail::warp_size, class State, class Statistic>
ROWFUSE_DEVICE auto warp_all_reduce(const State& state, const Statistic& statistic) {
  constexpr bool valid = Lanes >= 1 && Lanes <= detail::warp_size && (Lanes & (Lanes - 1)) == 0;
  static_assert(valid, "rowfuse: Lanes must be a power of two up to 32");
  constexpr int lanes = valid ? Lanes : 1;
  const unsigned group = detail::thread_in_block() % detail::warp_size / lanes;
  return ::cub::ShuffleIndex<lanes>(
      detail::reduce_lanes<lanes>(state, detail::checked_statistic(statistic)), 0,
      ::cub::WarpMask<lanes>(group));
}

/// Merges the states of a block of `Threads` threads, a multiple of 32.
///
/// cub::BlockReduce leaves the result in one thread, and a broadcast would add a serial trip
/// through shared memory. Here CUB reduces each warp and every thread merges the warps' states.
template <int Threads>
class BlockAllReduce {
  static_assert(Threads >= detail::warp_size && Threads <= 1024 && Threads % detail::warp_size == 0,
                "rowfuse: Threads must be a multiple of 32, up to 1024");
  static constexpr int warps = (Threads + detail::warp_size - 1) / detail::warp_size;

 public:
  /// Place it in shared memory. It serves every statistic.
  struct TempStorage {
    alignas(detail::max_state_size) unsigned char bytes[warps * detail::max_state_size];
  };

  ROWFUSE_DEVICE explicit BlockAllReduce(TempStorage& scratch) : scratch_(scratch) {}

  /// Every thread must call it, and gets the result. The scratch is free again on return.
  template <class State, class Statistic>
  ROWFUSE_DEVICE auto operator()(const State& state, const Statistic& statistic) const {
    const auto checked = detail::checked_statistic(statistic);
    if constexpr (warps == 1) {
      return rowfuse::warp_all_reduce(state, checked);
    } else {
      auto merged = detail::reduce_lanes<detail::warp_size>(state, checked);
      auto* const states = reinterpret_cast<decltype(merged)*>(scratch_.bytes);
      const unsigned thread = detail::thread_in_block();
      if (thread % detail::warp_size == 0) states[thread / detail::warp_size] = merged;
      __syncthreads();
      merged = detail::merge_tree<0, warps>([=](int warp) { return states[warp]; }, checked);
      __syncthreads();
      return merged;
    }
  }

 private:
  TempStorage& scratch_;
};

ROWFUSE_NAMESPACE_END

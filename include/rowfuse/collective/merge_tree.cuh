// The order in which threads' states merge, and the pieces that all collectives share.
//
// Every all-reduce is one binary tree over the threads: neighbours first, missing threads as the
// identity. So lanes, blocks and the host give the same bits for the same states.
#pragma once

#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../numeric/exact.cuh"
#include "../numeric/pack.cuh"
#include "../numeric/statistics.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

inline constexpr int warp_size = 32;
inline constexpr unsigned whole_warp = 0xFFFFFFFFU;

ROWFUSE_HOST_DEVICE constexpr int power_of_two_below(int count) {
  int power = 1;
  while (2 * power < count) power *= 2;
  return power;
}

/// Merges `state_at(First)` and the `Count - 1` states after it.
template <int First, int Count, class StateAt, class Statistic>
ROWFUSE_DEVICE typename Statistic::State merge_tree(const StateAt& state_at,
                                                    [[maybe_unused]] const Statistic& statistic) {
  if constexpr (Count == 1) {
    return state_at(First);
  } else {
    constexpr int left = power_of_two_below(Count);
    return statistic(merge_tree<First, left>(state_at, statistic),
                     merge_tree<First + left, Count - left>(state_at, statistic));
  }
}

/// Whether one instruction reduces a whole warp: magnitudes and NaN order as unsigned integers.
template <class Statistic>
inline constexpr bool has_warp_instruction =
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    ::cuda::std::is_same_v<Statistic, AbsMax>;
#else
    false;
#endif

ROWFUSE_DEVICE float warp_abs_max(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  value = exact::from_bits(__reduce_max_sync(whole_warp, exact::to_bits(value) & 0x7FFFFFFFU));
#endif
  return value;
}

/// Applies `shuffle` to each 32-bit word of a state.
template <class State, class Shuffle>
ROWFUSE_DEVICE State shuffle_words(const State& state, Shuffle shuffle) {
  constexpr int count = (sizeof(State) + 3) / 4;
  unsigned words[count] = {};
  memcpy(words, &state, sizeof state);
  ROWFUSE_UNROLL
  for (int i = 0; i < count; ++i) words[i] = shuffle(words[i]);
  State result = state;
  memcpy(static_cast<void*>(&result), words, sizeof result);
  return result;
}

/// The state of lane `lane` of each `width` lanes.
template <class State>
ROWFUSE_DEVICE State from_lane(const State& state, unsigned lane, int width = warp_size,
                               unsigned mask = whole_warp) {
  return shuffle_words(
      state, [=](unsigned word) { return __shfl_sync(mask, word, static_cast<int>(lane), width); });
}

/// The state of the lane whose number differs in the bits of `distance`.
template <class State>
ROWFUSE_DEVICE State from_other_lane(const State& state, int distance, unsigned mask = whole_warp) {
  return shuffle_words(state, [=](unsigned word) { return __shfl_xor_sync(mask, word, distance); });
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

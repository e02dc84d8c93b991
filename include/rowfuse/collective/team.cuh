// A team is the threads that share a row. Their number is a run-time value, for which CUB has no
// reductions. A team has:
//
//   size(), lanes()                   its threads, and how many of them share a warp
//   leads()                           true in one thread
//   all_reduce(statistic, state_of)   merges each state_of(worker), in the order of merge_tree.cuh
#pragma once

#include "../core/config.cuh"
#include "merge_tree.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

inline constexpr int max_team_size = 512;
inline constexpr int max_team_warps = max_team_size / warp_size;

/// A thread's work on one part of a row. Only the widest rows have more than one.
struct Worker {
  int thread;
  int part;
};

template <class Team>
class ClusterLayout;

/// The common part of teams on the GPU. By default a team is the block's x dimension, and the y
/// dimension holds further teams. `Team` adds `merge(state, statistic)`.
template <class Team>
class DeviceTeam {
 public:
  static constexpr bool on_host = false;
  /// Holds all that shares a scale, not one row: a square of `block_side`, or a tensor.
  static constexpr bool holds_scope = false;
  /// Whether a kernel with misaligned packs has the shared memory of staged_store.cuh.
  static constexpr bool has_staging = true;

  [[nodiscard]] ROWFUSE_DEVICE int size() const { return static_cast<int>(blockDim.x); }
  [[nodiscard]] ROWFUSE_DEVICE int lanes() const { return warp_size; }
  [[nodiscard]] ROWFUSE_DEVICE int thread() const { return static_cast<int>(threadIdx.x); }
  [[nodiscard]] ROWFUSE_DEVICE bool leads() { return self().thread() == 0; }
  /// Which of the grid's teams this is.
  [[nodiscard]] ROWFUSE_DEVICE Index index() const { return index_of_slot(threadIdx.y); }

  template <class Statistic, class StateOfWorker>
  ROWFUSE_DEVICE auto all_reduce(const Statistic& statistic, StateOfWorker state_of) {
    return self().merge(state_of(Worker{self().thread(), 0}), statistic);
  }

 protected:
  ROWFUSE_DEVICE static Index index_of_slot(unsigned slot) {
    return Index{blockIdx.x} * blockDim.y + slot;
  }

 private:
  friend Team;
  friend ClusterLayout<Team>;
  DeviceTeam() = default;
  ROWFUSE_DEVICE Team& self() { return static_cast<Team&>(*this); }
};

/// One level of the tree. The result is valid in the first lane of each group of 2 x `distance`.
template <class State, class Statistic>
ROWFUSE_DEVICE State merge_neighbours(const State& state, const Statistic& statistic, unsigned mask,
                                      int distance) {
  return statistic(state, from_other_lane(state, distance, mask));
}

/// The merge of a warp's first `Lanes` lanes, valid in the first. The others hold the identity.
template <int Lanes = warp_size, class State, class Statistic>
ROWFUSE_DEVICE State merge_warp(State state, [[maybe_unused]] const Statistic& statistic) {
  if constexpr (has_warp_instruction<Statistic>) {
    state = warp_abs_max(state);
  } else {
    ROWFUSE_UNROLL
    for (int distance = 1; distance < Lanes; distance *= 2) {
      state = merge_neighbours(state, statistic, whole_warp, distance);
    }
  }
  return state;
}

/// For a warp that does the work of two, with a state for each. It takes the first level of both
/// trees, and lays the results out so that `merge_warp` does the rest and merges the two.
template <class State, class Statistic>
ROWFUSE_DEVICE State fold_two_warps(const State& first, const State& second,
                                    const Statistic& statistic) {
  const unsigned lane = threadIdx.x % warp_size;
  const bool odd = lane % 2 != 0;
  const State got = from_lane(odd ? first : second, lane ^ 1U);
  return from_lane(statistic(odd ? got : first, odd ? second : got),
                   2 * lane + lane / (warp_size / 2));
}

/// Shared memory for the states of up to `Warps` warps, and the last levels of the tree.
template <class State, int Warps = max_team_warps>
struct WarpStates {
  static constexpr int words = (sizeof(State) + 3) / 4;
  using Slot = Pack<unsigned, words>;

  alignas(16) Slot slots[Warps];

  ROWFUSE_DEVICE static Slot slot_of(const State& state) {
    Slot slot{};
    memcpy(&slot, &state, sizeof state);
    return slot;
  }

  template <class Statistic>
  [[nodiscard]] ROWFUSE_DEVICE State get(unsigned warp, const Statistic& statistic) const {
    State state = statistic.identity();
    const Slot slot = slots[warp];
    memcpy(static_cast<void*>(&state), &slot, sizeof state);
    return state;
  }

  /// Merges the first `count` slots: all of them, or half. Those without a warp hold the identity.
  /// Every thread does this itself, which is done sooner than shuffles and a broadcast.
  template <class Statistic>
  ROWFUSE_DEVICE State merge(const Statistic& statistic, unsigned count = Warps) const {
    if constexpr (has_warp_instruction<Statistic>) {
      return warp_abs_max(get(threadIdx.x & (count - 1), statistic));
    } else {
      constexpr int half = Warps / 2;
      const auto at = [&](unsigned warp) { return get(warp, statistic); };
      const State lower = merge_tree<0, half>(at, statistic);
      return count == half ? lower : statistic(lower, merge_tree<half, half>(at, statistic));
    }
  }

  /// The same by shuffles, in half the instructions and fewer registers. It reads no more than
  /// `count` slots, which may be any number.
  template <class Statistic>
  ROWFUSE_DEVICE State merge_in_lanes(const Statistic& statistic, unsigned count) const {
    const unsigned lane = threadIdx.x % warp_size;
    const State state =
        merge_warp<Warps>(lane < count ? get(lane, statistic) : statistic.identity(), statistic);
    return has_warp_instruction<Statistic> ? state : from_lane(state, 0);
  }
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

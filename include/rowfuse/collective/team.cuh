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
  /// Holds a square of `block_side` rows and columns, not one row.
  static constexpr bool holds_square = false;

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
  return statistic(state, shuffle_words(state, [=](unsigned word) {
                     return __shfl_xor_sync(mask, word, distance);
                   }));
}

/// The merge of a whole warp, valid in its first lane.
template <class State, class Statistic>
ROWFUSE_DEVICE State merge_warp(State state, [[maybe_unused]] const Statistic& statistic) {
  if constexpr (has_warp_instruction<Statistic>) {
    state = warp_abs_max(state);
  } else {
    ROWFUSE_UNROLL
    for (int distance = 1; distance < warp_size; distance *= 2) {
      state = merge_neighbours(state, statistic, whole_warp, distance);
    }
  }
  return state;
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

  /// Merges the first `count` slots: all of them, or half. Those without a warp hold the identity.
  /// Every thread does this itself, which is quicker than shuffles and a broadcast.
  template <class Statistic>
  ROWFUSE_DEVICE State merge(const Statistic& statistic, unsigned count = Warps) const {
    const auto get = [&](unsigned warp) {
      State state = statistic.identity();
      const Slot slot = slots[warp];
      memcpy(static_cast<void*>(&state), &slot, sizeof state);
      return state;
    };
    if constexpr (has_warp_instruction<Statistic>) {
      return warp_abs_max(get(threadIdx.x & (count - 1)));
    } else {
      constexpr int half = Warps / 2;
      const State lower = merge_tree<0, half>(get, statistic);
      return count == half ? lower : statistic(lower, merge_tree<half, half>(get, statistic));
    }
  }
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

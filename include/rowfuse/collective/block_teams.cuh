// Teams within one block. team.cuh says what a team is.
#pragma once

#include "../core/config.cuh"
#include "merge_tree.cuh"
#include "team.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

class OneThread : public DeviceTeam<OneThread> {
 public:
  static constexpr bool has_staging = false;

  [[nodiscard]] ROWFUSE_DEVICE int thread() const { return 0; }

  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge(const State& state, const Statistic& /*statistic*/) const {
    return state;
  }
};

/// A power of two of lanes, up to a warp.
class LaneTeam : public DeviceTeam<LaneTeam> {
 public:
  [[nodiscard]] ROWFUSE_DEVICE int lanes() const { return size(); }
  ROWFUSE_DEVICE static unsigned mask() {
    return whole_warp >> (warp_size - blockDim.x) << (threadIdx.y * blockDim.x % warp_size);
  }

  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge(const State& state, const Statistic& statistic) const {
    if (ROWFUSE_UNLIKELY(__activemask() != whole_warp)) return merge_apart(state, statistic);
    State merged = state;
    ROWFUSE_UNROLL
    for (int distance = 1; distance < warp_size; distance *= 2) {
      if (distance >= size()) break;
      merged = merge_neighbours(merged, statistic, whole_warp, distance);
    }
    return from_lane(merged, 0, size());
  }

 private:
  /// Teams of one warp may take different branches. A run-time mask allows that, but costs four
  /// more instructions a shuffle.
  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge_apart(State state, const Statistic& statistic) const {
    if (size() == 1) return state;
    ROWFUSE_NO_UNROLL
    for (int distance = 1; distance < size(); distance *= 2) {
      state = merge_neighbours(state, statistic, mask(), distance);
    }
    return from_lane(state, 0, size(), mask());
  }
};

/// The lanes that hold one row of a square that is transposed.
template <int Width>
class SquareRowTeam : public LaneTeam {
 public:
  static constexpr bool has_staging = false;
  static constexpr int width = Width;

  /// The largest magnitude that this thread has to report, or 0.
  float peak = 0;

  [[nodiscard]] ROWFUSE_DEVICE int lanes() const { return width; }
};

inline constexpr int max_warps_teams_per_block = 4;

/// What a team saves: the time of one row, or instructions.
enum class Aim : unsigned char { latency, throughput };

/// Up to `MaxWarps` whole warps, with a barrier of their own, in a block of up to `MaxTeams` teams.
/// Knowing the first, and that a team is alone, each save a single row about 0.04 us.
template <int MaxTeams, int MaxWarps, Aim Goal = Aim::latency>
class WarpsTeam : public DeviceTeam<WarpsTeam<MaxTeams, MaxWarps, Goal>> {
  static constexpr bool alone = MaxTeams == 1;

 public:
  static constexpr int max_size = MaxWarps * warp_size;

  [[nodiscard]] ROWFUSE_DEVICE Index index() const {
    return alone ? blockIdx.x : this->index_of_slot(slot_);
  }

  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge(State state, const Statistic& statistic) {
    auto& states = next_scratch<State>();
    const unsigned warps = blockDim.x / warp_size;
    if (Goal == Aim::latency && threadIdx.x >= warps && threadIdx.x < MaxWarps) {
      states.slots[threadIdx.x] = states.slot_of(statistic.identity());
    }
    state = merge_warp(state, statistic);
    if (threadIdx.x % warp_size == 0) states.slots[threadIdx.x / warp_size] = states.slot_of(state);
    synchronize();
    if constexpr (Goal == Aim::throughput) {
      return states.merge_in_lanes(statistic, warps);
    } else {
      // A branch round the padding would cost more, by keeping the compiler from overlapping work.
      return states.merge(statistic);
    }
  }

 private:
  // Alternating between two buffers needs one barrier a reduction instead of two.
  template <class State>
  ROWFUSE_DEVICE WarpStates<State, MaxWarps>& next_scratch() {
    __shared__ WarpStates<State, MaxWarps> scratch[MaxTeams][2];
    parity_ ^= 1U;
    return scratch[slot_][parity_];
  }

  // The barrier's number is a constant in each case: for one in a register, ptxas reserves all 16
  // and so limits the blocks on a multiprocessor.
  ROWFUSE_DEVICE void synchronize() const {
    static_assert(max_warps_teams_per_block == 4);
    if (alone) {
      __syncthreads();
      return;
    }
    if (MaxTeams > max_warps_teams_per_block) {  // Such a block has its multiprocessor to itself.
      asm volatile("bar.sync %0, %1;" ::"r"(slot_ + 1), "r"(blockDim.x) : "memory");
      return;
    }
    asm volatile(
        "{ .reg .pred is0, is1, is2, is3;"
        "  setp.eq.u32 is0, %0, 0; setp.eq.u32 is1, %0, 1;"
        "  setp.eq.u32 is2, %0, 2; setp.eq.u32 is3, %0, 3;"
        "  @is0 bar.sync 0, %1; @is1 bar.sync 1, %1;"
        "  @is2 bar.sync 2, %1; @is3 bar.sync 3, %1; }" ::"r"(slot_),
        "r"(blockDim.x)
        : "memory");
  }

  // The shuffle tells the compiler that a warp's lanes agree, which saves it checks for divergence.
  unsigned slot_ = alone ? 0 : __shfl_sync(whole_warp, threadIdx.y, 0);
  unsigned parity_ = 0;
};

using BlockTeam = WarpsTeam<1, max_team_warps>;
using LeanBlockTeam = WarpsTeam<1, max_team_warps, Aim::throughput>;
using HalfBlockTeam = WarpsTeam<1, max_team_warps / 2>;
using SharingTeam = WarpsTeam<max_warps_teams_per_block, max_team_warps / 4>;

inline constexpr int max_threads_of_shared_block = 2 * SharingTeam::max_size;

/// A whole block on a square of up to 128 rows, with four lanes to each row.
class SquareTeam : public DeviceTeam<SquareTeam> {
 public:
  static constexpr bool holds_scope = true;
  static constexpr int lanes_per_row = 4;

  [[nodiscard]] ROWFUSE_DEVICE int lanes() const { return lanes_per_row; }
  [[nodiscard]] ROWFUSE_DEVICE int thread() const {
    return static_cast<int>(threadIdx.x % lanes_per_row);
  }
  [[nodiscard]] ROWFUSE_DEVICE int row() const {
    return static_cast<int>(threadIdx.x / lanes_per_row);
  }
  [[nodiscard]] ROWFUSE_DEVICE bool leads() const { return threadIdx.x == 0; }
  [[nodiscard]] ROWFUSE_DEVICE Index index() const { return blockIdx.x; }

  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge(const State& state, const Statistic& statistic) {
    return block_.merge(state, statistic);
  }

 private:
  BlockTeam block_;
};

/// Lanes or `Warps`, chosen by the block's shape: one kernel for the paths where size beats speed.
template <class Warps>
class EitherTeam : public DeviceTeam<EitherTeam<Warps>> {
 public:
  [[nodiscard]] ROWFUSE_DEVICE int lanes() const { return min(this->size(), warp_size); }

  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge(const State& state, const Statistic& statistic) {
    return this->size() > warp_size ? warps_.merge(state, statistic)
                                    : lanes_.merge(state, statistic);
  }

 private:
  LaneTeam lanes_;
  Warps warps_;
};

using AnyTeam = EitherTeam<WarpsTeam<max_warps_teams_per_block, max_team_warps>>;
/// More than a warp has its block to itself.
using AnyLeanTeam = EitherTeam<LeanBlockTeam>;
/// As many teams as fill the largest block.
using CrowdTeam = EitherTeam<WarpsTeam<max_team_warps / 2, max_team_warps, Aim::throughput>>;

}  // namespace detail
ROWFUSE_NAMESPACE_END

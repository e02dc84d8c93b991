// Teams of a block that takes a strip of rows, in order to transpose it. team.cuh says what a team
// is.
#pragma once

#include "../core/config.cuh"
#include "block_teams.cuh"
#include "team.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// The lanes that hold one row of a square.
class SquareRowTeam : public LaneTeam {
 public:
  static constexpr bool has_staging = false;
  static constexpr int width = 8;

  [[nodiscard]] ROWFUSE_DEVICE int size() const { return width; }
  [[nodiscard]] ROWFUSE_DEVICE int lanes() const { return width; }
};

/// One warp that plays each warp of a plan in turn, and so has that plan's bits.
class SerialWarpTeam {
 public:
  static constexpr bool on_host = false;
  static constexpr int max_parts = warp_size;

  ROWFUSE_DEVICE SerialWarpTeam(int size, int parts) : size_(size), parts_(parts) {}

  [[nodiscard]] ROWFUSE_DEVICE int size() const { return size_; }
  [[nodiscard]] ROWFUSE_DEVICE int lanes() const { return min(size_, warp_size); }
  [[nodiscard]] ROWFUSE_DEVICE bool leads() const { return lane() == 0; }
  /// It prefetches nothing along the way.
  [[nodiscard]] ROWFUSE_DEVICE int own_parts() const { return 0; }
  [[nodiscard]] ROWFUSE_DEVICE int first_part() const { return 0; }

  template <class Statistic, class StateOfWorker>
  ROWFUSE_DEVICE auto all_reduce(const Statistic& statistic, StateOfWorker state_of) const {
    return merge_each(statistic, parts_, [&](int part) {
      return merge_each(statistic, (size_ + warp_size - 1) / warp_size, [&](int warp) {
        const int thread = warp * warp_size + lane();
        return merge_lanes(thread < size_ ? state_of(Worker{thread, part}) : statistic.identity(),
                           statistic);
      });
    });
  }

  ROWFUSE_DEVICE static int lane() {
    return static_cast<int>((threadIdx.y * SquareRowTeam::width + threadIdx.x) % warp_size);
  }

 private:
  template <class State, class Statistic>
  ROWFUSE_DEVICE static State merge_lanes(const State& state, const Statistic& statistic) {
    return from_lane(merge_warp(state, statistic), 0);
  }

  /// Lane i keeps state i, which all lanes are given.
  template <class Statistic, class StateAt>
  ROWFUSE_DEVICE static auto merge_each(const Statistic& statistic, int count, StateAt state_at) {
    auto kept = statistic.identity();
    ROWFUSE_NO_UNROLL
    for (int i = 0; i < count; ++i) {
      const auto state = state_at(i);
      if (lane() == i || count == 1) kept = state;
    }
    return count == 1 ? kept : merge_lanes(kept, statistic);
  }

  int size_;
  int parts_;
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

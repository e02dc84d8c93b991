// A team for the host executor. team.cuh says what a team is.
#pragma once

#include "../core/config.cuh"
#include "team.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// One host thread that plays every thread of a team in turn.
class HostTeam {
 public:
  static constexpr bool on_host = true;
  static constexpr bool holds_square = false;

  ROWFUSE_HOST_DEVICE explicit HostTeam(int size) : size_(size) {}

  [[nodiscard]] ROWFUSE_HOST_DEVICE int size() const { return size_; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE int lanes() const {
    return size_ < warp_size ? size_ : warp_size;
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE bool leads() const { return true; }

  template <class Statistic, class StateOfThread>
  ROWFUSE_HOST_DEVICE auto all_reduce(const Statistic& statistic, StateOfThread state_of) const {
    typename Statistic::State states[max_team_size];
    states[0] = state_of(0);
    for (int thread = 1; thread < size_; ++thread) states[thread] = state_of(thread);
    for (int distance = 1; distance < size_; distance *= 2) {
      for (int thread = 0; thread + distance < size_; thread += 2 * distance) {
        states[thread] = statistic(states[thread], states[thread + distance]);
      }
    }
    return states[0];
  }

 private:
  int size_;
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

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
  static constexpr bool holds_scope = false;
  static constexpr bool has_staging = false;

  ROWFUSE_HOST_DEVICE HostTeam(int size, int parts) : size_(size), parts_(parts) {}

  [[nodiscard]] ROWFUSE_HOST_DEVICE int size() const { return size_; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE int lanes() const {
    return size_ < warp_size ? size_ : warp_size;
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE bool leads() const { return true; }

  template <class Statistic, class StateOfWorker>
  ROWFUSE_HOST_DEVICE auto all_reduce(const Statistic& statistic, StateOfWorker state_of) const {
    return merge(statistic, parts_, [&](int part) {
      return merge(statistic, size_, [&](int thread) { return state_of(Worker{thread, part}); });
    });
  }

 private:
  template <class Statistic, class StateAt>
  ROWFUSE_HOST_DEVICE static auto merge(const Statistic& statistic, int count, StateAt state_at) {
    typename Statistic::State states[max_team_size];
    states[0] = state_at(0);
    for (int i = 1; i < count; ++i) states[i] = state_at(i);
    for (int distance = 1; distance < count; distance *= 2) {
      for (int i = 0; i + distance < count; i += 2 * distance) {
        states[i] = statistic(states[i], states[i + distance]);
      }
    }
    return states[0];
  }

  int size_;
  int parts_;
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

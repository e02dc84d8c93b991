// The team for a small tensor with one scale. team.cuh says what a team is.
#pragma once

#include "../core/config.cuh"
#include "cluster_team.cuh"
#include "parts_team.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// The first cluster holds a whole tensor, in segments of a few lanes each.
class TensorTeam : public ClusterLayout<TensorTeam> {
 public:
  static constexpr bool holds_scope = true;
  static constexpr int lanes_per_segment = 8;

  [[nodiscard]] ROWFUSE_DEVICE int lanes() const { return lanes_per_segment; }
  [[nodiscard]] ROWFUSE_DEVICE int thread() const {
    return static_cast<int>(threadIdx.x % lanes_per_segment);
  }
  [[nodiscard]] ROWFUSE_DEVICE bool leads() const { return index() == 0 && threadIdx.x == 0; }
  /// Of the thread's segment.
  [[nodiscard]] ROWFUSE_DEVICE Index index() const {
    return (cluster_index() * size() + ClusterLayout::thread()) / lanes_per_segment;
  }

  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge(const State& state, const Statistic& statistic) {
    return whole_.merge(state, statistic);
  }

 private:
  WideTeam whole_;
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

// A team with a thread for each pack of a row. team.cuh says what a team is.
#pragma once

#include "../core/config.cuh"
#include "../numeric/statistics.cuh"
#include "block_teams.cuh"
#include "cluster_team.cuh"
#include "staged_store.cuh"
#include "team.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Lanes, a block, or a cluster whose blocks each stand for a power of two of the plan's warps. The
/// states of each thread of the plan first become neighbours, so the row keeps its bits. Warps
/// trade them through the memory of staged_store.cuh.
class PackTeam : public ClusterLayout<PackTeam> {
  static_assert(max_state_size <= staging_bytes);

 public:
  /// The plan has 2 or 4 packs a thread.
  ROWFUSE_DEVICE explicit PackTeam(int packs) : pack_bits_(packs / 2) {}

  [[nodiscard]] ROWFUSE_DEVICE int lanes() const { return block_.lanes(); }
  [[nodiscard]] ROWFUSE_DEVICE Index index() const {
    return cluster_index() * blockDim.y + threadIdx.y;
  }

  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge(State state, const Statistic& statistic) {
    const unsigned span = min(blockDim.x, unsigned{warp_size} << pack_bits_);
    const unsigned within = threadIdx.x & (span - 1);
    const unsigned pack = within & ((1U << pack_bits_) - 1);
    const unsigned source = threadIdx.x - within + ((within + pack * span) >> pack_bits_);
    if (blockDim.x <= warp_size) {
      state = from_lane(state, source, block_.size(), LaneTeam::mask());
    } else {
      // The barrier of the merge before this has seen all of its slots read.
      auto& states = *reinterpret_cast<WarpStates<State, max_team_size>*>(staging_memory());
      states.slots[threadIdx.x] = states.slot_of(state);
      __syncthreads();
      state = states.get(source, statistic);
    }
    state = block_.merge(state, statistic);
    return gridDim.x > 1 ? cluster_.merge_runs(state, statistic, /*of_warps=*/false) : state;
  }

 private:
  unsigned pack_bits_;
  AnyLeanTeam block_;
  ClusterExchange cluster_{gridDim.x > 1};
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

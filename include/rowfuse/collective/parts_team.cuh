// Teams for rows that are cut into parts, each of which one block reduces. The parts' states merge
// in one more tree, whichever blocks made them. team.cuh says what a team is.
#pragma once

#include "../core/config.cuh"
#include "block_teams.cuh"
#include "cluster_team.cuh"
#include "grid_exchange.cuh"
#include "team.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// A cluster that holds a row in registers: a part in each block, or one part over all of them.
class WideClusterTeam : public ClusterLayout<WideClusterTeam> {
 public:
  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge(const State& state, const Statistic& statistic) {
    if (size() <= max_team_size) return cluster_.merge_warps(state, statistic);
    return cluster_.merge_blocks(block_.merge(state, statistic), statistic);
  }

 private:
  BlockTeam block_;
  ClusterExchange cluster_;
};

/// The blocks along x share out a row's parts if they are a cluster or have mailboxes. Else each
/// has a row of its own.
class PartsTeam {
 public:
  static constexpr bool on_host = false;
  static constexpr bool holds_square = false;

  ROWFUSE_DEVICE PartsTeam(int parts, int blocks_per_row, Mailboxes* boxes)
      : cluster_(blocks_per_row > 1 && boxes == nullptr),
        grid_(boxes),
        shared_(blocks_per_row > 1 || boxes != nullptr),
        parts_(parts),
        own_parts_(parts / blocks_per_row) {}

  [[nodiscard]] ROWFUSE_DEVICE int size() const { return block_.size(); }
  [[nodiscard]] ROWFUSE_DEVICE int lanes() const { return warp_size; }
  [[nodiscard]] ROWFUSE_DEVICE bool leads() const { return threadIdx.x == 0 && first_part() == 0; }
  [[nodiscard]] ROWFUSE_DEVICE Index index() const {
    return shared_ ? cluster_index() : blockIdx.x;
  }
  [[nodiscard]] ROWFUSE_DEVICE int parts() const { return parts_; }
  [[nodiscard]] ROWFUSE_DEVICE int own_parts() const { return own_parts_; }
  [[nodiscard]] ROWFUSE_DEVICE int first_part() const {
    return shared_ ? static_cast<int>(blockIdx.x) * own_parts_ : 0;
  }
  /// The team for work within the block's own parts.
  ROWFUSE_DEVICE BlockTeam& block() { return block_; }

  template <class Statistic, class StateOfWorker>
  ROWFUSE_DEVICE auto all_reduce(const Statistic& statistic, StateOfWorker state_of) {
    // Thread i keeps the state of the block's part i. A round merges those, and one more the
    // blocks.
    auto kept = statistic.identity();
    auto merged = kept;
    const int own_rounds = own_parts_ == 1 ? 1 : own_parts_ + 1;
    ROWFUSE_NO_UNROLL
    for (int i = 0; i < own_rounds + (grid_.is_used() ? 1 : 0); ++i) {
      auto state = kept;
      if (i < own_parts_) state = state_of(Worker{block_.thread(), first_part() + i});
      if (i == own_rounds) state = grid_.gather(merged, statistic);
      merged = block_.merge(state, statistic);
      if (block_.thread() == i) kept = merged;
    }
    return shared_ && !grid_.is_used() ? cluster_.merge_blocks(merged, statistic) : merged;
  }

 private:
  BlockTeam block_;
  ClusterExchange cluster_;
  GridExchange grid_;
  bool shared_;
  int parts_;
  int own_parts_;
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

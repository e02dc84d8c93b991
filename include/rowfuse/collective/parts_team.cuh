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

/// The blocks along x hold a row in registers: a part in each, or one part over all of them. They
/// are a cluster or, if they have mailboxes, part of a cooperative launch.
class WideTeam : public ClusterLayout<WideTeam> {
 public:
  ROWFUSE_DEVICE explicit WideTeam(Mailboxes* boxes = nullptr)
      : cluster_(boxes == nullptr), grid_(boxes) {}

  /// Read afresh each time, or nvcc would keep all that follows from it in registers between rows.
  [[nodiscard]] ROWFUSE_DEVICE int thread() const {
    unsigned in_block = 0;  // NOLINT(misc-const-correctness): the asm writes it.
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(in_block));
    return static_cast<int>(blockIdx.x * blockDim.x + in_block);
  }

  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge(State state, const Statistic& statistic) {
    const bool one_part = size() <= max_team_size;
    if (one_part) {
      state = from_lane(merge_warp(state, statistic), 0);
    } else {
      state = block_.merge(state, statistic);
      if (grid_.is_used()) return block_.merge(grid_.gather(state, statistic), statistic);
    }
    return cluster_.merge_runs(state, statistic, /*of_warps=*/one_part);
  }

 private:
  LeanBlockTeam block_;
  ClusterExchange cluster_;
  GridExchange grid_;
};

/// One block, or a cluster with a block for each part.
class BlocksTeam : public ClusterLayout<BlocksTeam> {
 public:
  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge(State state, const Statistic& statistic) {
    state = block_.merge(state, statistic);
    return gridDim.x > 1 ? cluster_.merge_runs(state, statistic, /*of_warps=*/false) : state;
  }

 private:
  LeanBlockTeam block_;
  ClusterExchange cluster_{gridDim.x > 1};
};

/// The blocks of a row, where each reads one part after another.
class PartsTeam {
 public:
  static constexpr bool on_host = false;
  static constexpr bool holds_scope = false;

  ROWFUSE_DEVICE PartsTeam(int own_parts, Mailboxes* boxes)
      : cluster_(gridDim.x > 1 && boxes == nullptr), grid_(boxes), own_parts_(own_parts) {}

  [[nodiscard]] ROWFUSE_DEVICE int size() const { return block_.size(); }
  [[nodiscard]] ROWFUSE_DEVICE int lanes() const { return warp_size; }
  [[nodiscard]] ROWFUSE_DEVICE bool leads() const { return threadIdx.x == 0 && blockIdx.x == 0; }
  [[nodiscard]] ROWFUSE_DEVICE Index index() const { return cluster_index(); }
  [[nodiscard]] ROWFUSE_DEVICE int own_parts() const { return own_parts_; }
  [[nodiscard]] ROWFUSE_DEVICE int first_part() const {
    return static_cast<int>(blockIdx.x) * own_parts_;
  }
  /// The team for work within the block's own parts.
  ROWFUSE_DEVICE LeanBlockTeam& block() { return block_; }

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
    return gridDim.x > 1 && !grid_.is_used()
               ? cluster_.merge_runs(merged, statistic, /*of_warps=*/false)
               : merged;
  }

 private:
  LeanBlockTeam block_;
  ClusterExchange cluster_;
  GridExchange grid_;
  int own_parts_;
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

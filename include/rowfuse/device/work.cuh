// What a launch tells its kernel, and how a team finds its share of that.
#pragma once

#include "../collective/cluster_team.cuh"
#include "../collective/dependent_launch.cuh"
#include "../collective/grid_exchange.cuh"
#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../core/views.cuh"
#include "../engine/shared_scales.cuh"
#include "../engine/stage_cursors.cuh"
#include "../engine/stage_runner.cuh"
#include "grid.cuh"
#include "plan.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

struct Work {
  Index teams;
  Index rows;
  RowWidth width;
  unsigned segments_per_row;
  IndexDivisor by_segments;
  /// Of a row's last segment.
  int last_cols;
  unsigned early_teams;
  /// The parts that each block reads.
  int own_parts;
  /// As in `Grid`.
  unsigned char short_rows;
  /// As in `PartStarts`.
  unsigned char cuts;
  bool pads;
  bool measuring;
  /// As in `RowPass`.
  bool doubled;
  /// If not 0, the teams are PackTeams, for a plan of so many packs a thread.
  unsigned char plan_packs;
  /// The launch only clears `boxes`, for the next.
  bool clears;
  Index part_cols;
  /// Set if the blocks of a row are no cluster. The grid then takes a few rows at a time.
  Mailboxes* boxes;
  LookAhead look_ahead;
};
static_assert(sizeof(Work) <= 128, "nvcc reads a larger parameter late, which costs registers");

template <class Stages>
constexpr Index segment_cols(const Grid& grid) {
  return runs_in_squares<Stages> ? block_side : Index{grid.team_size} * grid.packs * pack_size;
}

template <class Stages>
Work work_of(Index rows, Index cols, const Plan& plan, const Grid& grid) {
  return {grid.teams,
          rows,
          RowWidth(cols),
          static_cast<unsigned>(grid.segments_per_row),
          IndexDivisor(grid.segments_per_row),
          static_cast<int>(cols - (grid.segments_per_row - 1) * segment_cols<Stages>(grid)),
          /*early_teams=*/0,
          /*own_parts=*/1,
          static_cast<unsigned char>(grid.short_rows),
          /*cuts=*/0,
          grid.padding_jobs > 0,
          /*measuring=*/false,
          /*doubled=*/any_reduces<Stages> && grid.packs > plan.packs_per_thread,
          static_cast<unsigned char>(grid.packs == 1 ? plan.packs_per_thread : 0),
          /*clears=*/false,
          part_cols(plan, cols),
          /*boxes=*/nullptr,
          {}};
}

template <class Stages, class AnyWork>
ROWFUSE_DEVICE bool is_measuring(const AnyWork& work) {
  return takes_two_passes<Stages> && work.measuring;
}

/// The part of the matrix that one team takes.
struct Share {
  Index row;
  Index first_col;
  int cols;
};

template <class Tile, class Stages, class Team>
ROWFUSE_DEVICE Share share_of(const Work& work, [[maybe_unused]] const Team& team, Index index) {
  // Each pass then starts with what the one before it has left in L2.
  if (is_measuring<Stages>(work)) index = work.teams - 1 - index;
  if (any_reduces<Stages> || (!Team::holds_scope && work.segments_per_row == 1)) {
    return {index, 0, static_cast<int>(work.width.cols)};
  }
  const int capacity =
      Team::holds_scope ? block_side : Tile::capacity(static_cast<int>(blockDim.x));
  const Index row = work.by_segments.divide(static_cast<unsigned>(index));
  const auto segment = static_cast<unsigned>(index - row * work.segments_per_row);
  const Index first_col = Index{segment} * static_cast<unsigned>(capacity);
  const int cols = segment + 1 == work.segments_per_row ? work.last_cols : capacity;
  if constexpr (Team::holds_scope) {
    Index own = row;  // NOLINT(misc-const-correctness)
    if constexpr (runs_in_squares<Stages>) own = row * block_side + team.row();
    return {own < work.rows ? own : work.rows - 1, first_col, own < work.rows ? cols : 0};
  } else {
    return {row, first_col, cols};
  }
}

/// Spreads a job over all threads of the grid, the last first: they are the likeliest to be idle.
template <class Job>
ROWFUSE_DEVICE void share_over_grid(Job job) {
  const unsigned block_size = blockDim.x * blockDim.y;
  const Index workers = Index{gridDim.x} * gridDim.y * gridDim.z * block_size;
  const Index block = cluster_index() * gridDim.x + blockIdx.x;
  job(workers - 1 - (block * block_size + Index{threadIdx.y} * blockDim.x + threadIdx.x), workers);
}

template <class Stages>
ROWFUSE_DEVICE void write_padding(const Stages& stages, bool pads) {
  if (!pads) return;
  share_over_grid([&](Index worker, Index workers) { zero_padding(stages, worker, workers); });
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

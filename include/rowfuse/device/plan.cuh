// How a row is spread over threads. Pure host functions.
#pragma once

#include "../collective/cluster_team.cuh"
#include "../collective/grid_exchange.cuh"
#include "../collective/team.cuh"
#include "../core/config.cuh"
#include "../core/element.cuh"
#include "../core/stage.cuh"
#include "../core/status.cuh"

ROWFUSE_NAMESPACE_BEGIN

enum class Residence : unsigned char {
  registers,  ///< Read once, if the GPU can hold it. The row must fit `capacity()`.
  reread,     ///< Read again for each reduction. Any width.
};

/// A plan fixes the order of a row's sums, and with it the last bits of a norm.
struct Plan {
  Residence residence;
  int threads_per_row;   ///< A multiple of 32 up to 512; or 1 to 16, a power of two, for 2 packs.
  int packs_per_thread;  ///< Packs of 8 values: 4, or 2 in registers.
  /// How many blocks can share the row, each part with `threads_per_row` threads: a power of two up
  /// to 256. More than 1 needs 4 packs and over 256 threads.
  int parts = 1;

  /// The columns that the threads hold at once.
  [[nodiscard]] constexpr Index capacity() const {
    return Index{threads_per_row} * packs_per_thread * detail::pack_size * parts;
  }

  friend constexpr bool operator==(const Plan& a, const Plan& b) {
    return a.residence == b.residence && a.threads_per_row == b.threads_per_row &&
           a.packs_per_thread == b.packs_per_thread && a.parts == b.parts;
  }
  friend constexpr bool operator!=(const Plan& a, const Plan& b) { return !(a == b); }
};

namespace detail {

// Two packs a thread are the fastest for one row and for many; four serve rows that two cannot.
inline constexpr int small_tile = 2;
inline constexpr int large_tile = 4;
inline constexpr int max_parts = 256;

/// The columns of each part. Only the last has a partial tile.
constexpr Index part_cols(const Plan& plan, Index cols) {
  if (plan.parts == 1) return cols;
  return divide_up(cols, plan.capacity()) * (plan.capacity() / plan.parts);
}

/// The smallest team of at least `threads`.
constexpr Index team_size_for(Index threads) {
  if (threads > warp_size) return round_up(threads, warp_size);
  Index size = 1;
  while (size < threads) size *= 2;
  return size;
}

inline Status check_plan(const Plan& plan, Index cols) {
  const auto refuse = [](const char* problem, auto... args) {
    return Status::failure(StatusCode::invalid_argument, "plan", problem, args...);
  };
  const int threads = plan.threads_per_row;
  const bool in_registers = plan.residence != Residence::reread;
  const bool small = plan.packs_per_thread == small_tile;
  if (threads > max_team_size || threads != team_size_for(threads)) {
    return refuse("threads_per_row is %d, not a power of two up to 32 or a multiple of 32 up to %d",
                  threads, max_team_size);
  }
  if (plan.packs_per_thread != large_tile && (!small || !in_registers)) {
    return refuse("packs_per_thread is %d; it can be 4, or 2 in registers", plan.packs_per_thread);
  }
  if (threads < warp_size && !small) return refuse("4 packs a thread need at least 32 threads");
  const int parts = plan.parts;
  const bool can_cut = !small && threads > max_team_size / 2;
  if (parts < 1 || (parts & (parts - 1)) != 0 ||  // NOLINT(bugprone-signed-bitwise)
      parts > (can_cut ? max_parts : 1)) {
    return refuse(
        "parts is %d; it is 1 or, with 4 packs and over 256 threads, a power of two up to 256",
        parts);
  }
  if (in_registers && cols > plan.capacity()) {
    return refuse("holds %lld columns in registers, but the input has %lld",
                  static_cast<long long>(plan.capacity()), static_cast<long long>(cols));
  }
  return {};
}

}  // namespace detail

/// The default plan. It depends on the width alone, so that a row has the same bits in any batch,
/// layout and pipeline.
constexpr Plan plan_for(Index cols) {
  using namespace detail;
  const int packs = cols <= Index{max_team_size} * small_tile * pack_size ? small_tile : large_tile;
  const Index threads = divide_up(cols, Index{packs} * pack_size);
  int parts = 1;
  while (parts < max_parts && threads > Index{parts} * max_team_size) parts *= 2;
  const Index tiles =
      threads > max_team_size ? round_up(divide_up(threads, max_team_size), parts) : 1;
  return {tiles <= parts ? Residence::registers : Residence::reread,
          static_cast<int>(team_size_for(divide_up(threads, tiles))), packs, parts};
}

/// The bytes of `LaunchOptions::workspace` that a pipeline needs if it reduces whole rows. They are
/// 0 for `plan_for(cols)` up to 262,144 columns.
constexpr Index workspace_bytes(const Plan& plan) {
  return plan.parts > detail::max_cluster_size ? sizeof(detail::Mailboxes) : 0;
}

ROWFUSE_NAMESPACE_END

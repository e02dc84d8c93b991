// How a row is spread over threads. Pure host functions.
#pragma once

#include "../collective/team.cuh"
#include "../core/config.cuh"
#include "../core/element.cuh"
#include "../core/stage.cuh"
#include "../core/status.cuh"

ROWFUSE_NAMESPACE_BEGIN

enum class Residence : unsigned char {
  registers,  ///< Read once. The row must fit: threads x packs x 8 columns.
  reread,     ///< Read again for each reduction. Any width.
};

/// A plan fixes the order of a row's sums, and with it the last bits of a norm.
struct Plan {
  Residence residence;
  int threads_per_row;   ///< A multiple of 32 up to 512; or 1 to 16, a power of two, for 2 packs.
  int packs_per_thread;  ///< Packs of 8 values: 4, or 2 in registers.

  /// The columns that the threads hold at once.
  [[nodiscard]] constexpr Index capacity() const {
    return Index{threads_per_row} * packs_per_thread * detail::pack_size;
  }

  friend constexpr bool operator==(const Plan& a, const Plan& b) {
    return a.residence == b.residence && a.threads_per_row == b.threads_per_row &&
           a.packs_per_thread == b.packs_per_thread;
  }
  friend constexpr bool operator!=(const Plan& a, const Plan& b) { return !(a == b); }
};

namespace detail {

// Two packs a thread are the fastest for one row and for many; four serve rows that two cannot.
inline constexpr int small_tile = 2;
inline constexpr int large_tile = 4;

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
  for (const int packs : {detail::small_tile, detail::large_tile}) {
    const Index threads = detail::divide_up(cols, Index{packs} * detail::pack_size);
    if (threads <= detail::max_team_size) {
      return {Residence::registers, static_cast<int>(detail::team_size_for(threads)), packs};
    }
  }
  return {Residence::reread, detail::max_team_size, detail::large_tile};
}

ROWFUSE_NAMESPACE_END

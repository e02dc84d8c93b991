// Scales that many rows share: a tensor's, or a block's. Unless one team holds them all, a first
// pass raises the scale in place, by an atomic maximum. That needs no scratch and has no order.
#pragma once

#include <cuda/std/type_traits>

#include "../collective/team.cuh"
#include "../core/config.cuh"
#include "../core/scale_layout.cuh"
#include "../core/stage.cuh"
#include "../core/tuple.cuh"
#include "../numeric/exact.cuh"
#include "../numeric/statistics.cuh"
#include "cursors.cuh"
#include "group_runner.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Whether a team can take a whole block, and so finish in one pass.
template <class Stages>
inline constexpr bool runs_in_squares = false;
template <class... Ts>
inline constexpr bool runs_in_squares<Tuple<Ts...>> =
    (measures_blocks<Ts> || ...) && measuring_stages<Tuple<Ts...>> == 1 &&
    !any_reduces<Tuple<Ts...>> && !any_grouped<Tuple<Ts...>> &&
    transposing_stages<Tuple<Ts...>> == 0;

template <class Stages>
inline constexpr bool takes_two_passes = measuring_stages<Stages> > 0 && !runs_in_squares<Stages>;

/// Whether a cluster that holds a small tensor can finish in one pass all the same.
template <class Stages>
inline constexpr bool can_hold_tensor = false;
template <class... Ts>
inline constexpr bool can_hold_tensor<Tuple<Ts...>> =
    takes_two_passes<Tuple<Ts...>> && !((measures_blocks<Ts> || Ts::reduces) || ...);

/// Whether a team needs two lanes or more, because pairs of them reduce groups.
template <class Stages>
inline constexpr bool needs_paired_lanes = any_grouped<Stages> || takes_two_passes<Stages>;

/// Positive floats, and NaN above them, order as their bits do.
ROWFUSE_HOST_DEVICE void raise_scale(float* scale, float to) {
#ifdef __CUDA_ARCH__
  atomicMax(reinterpret_cast<unsigned*>(scale), exact::to_bits(to));
#else
  if (exact::to_bits(to) > exact::to_bits(*scale)) *scale = to;
#endif
}

/// One worker's share of setting each shared scale to that of zeros.
template <class Stages>
ROWFUSE_HOST_DEVICE void reset_shared_scales(const Stages& stages, Index worker, Index workers) {
  for_each_item(stages, [&]([[maybe_unused]] const auto& stage) {
    using S = ::cuda::std::decay_t<decltype(stage)>;
    if constexpr (measures_blocks<S>) {
      const auto scales = item<0>(stage.operands());
      for (Index i = worker; i < scales.grid.count(); i += workers) {
        scales.buffer.data()[i] = stage.measure(0.0F);
      }
    } else if constexpr (S::measures) {
      if (worker == 0) *item<0>(stage.operands()).data() = stage.measure(0.0F);
    }
  });
}

/// Calls `visit(group, peak)` for each group of `Cols` columns of a tile.
template <int Cols, class Fetched, class Team, class Tile, class Visit>
ROWFUSE_HOST_DEVICE void for_each_peak(const Fetched& fetched, const Team& team, const Tile& tile,
                                       const typename Tile::Values& values, Visit visit) {
  const auto fit = [&](const Group& group, float peak) {
    visit(group, peak);
    return NoState{};
  };
  for_each_group<Cols>(team, tile, fetched, values, AbsMax{}, fit,
                       [](int /*p*/, NoState /*state*/) {});
}

/// The scale of all that a team holds.
template <class S, class Fetched, class Team, class Tile>
ROWFUSE_HOST_DEVICE float scale_of_team(const S& stage, [[maybe_unused]] const Fetched& fetched,
                                        Team& team, const Tile& tile,
                                        const typename Tile::Values& values) {
  float own = 0.0F;
  if constexpr (S::group_cols > 0) {
    // A group with NaN or Inf says so in its own scale.
    for_each_peak<S::group_cols>(fetched, team, tile, values,
                                 [&](const Group& /*group*/, float peak) {
                                   if (exact::is_finite(peak)) own = exact::maximum(own, peak);
                                 });
  } else {
    own = tile.accumulate(values, AbsMax{});
  }
  return stage.measure(team.all_reduce(AbsMax{}, [&](Worker /*worker*/) { return own; }));
}

/// The first pass over a tile.
template <class S, class Fetched, class Team, class Tile>
ROWFUSE_HOST_DEVICE void measure_tile(const S& stage, const Fetched& fetched, Team& team,
                                      const Tile& tile, const typename Tile::Values& values) {
  const auto scales = item<0>(stage.operands());
  if constexpr (measures_blocks<S>) {
    for_each_peak<block_side>(fetched, team, tile, values, [&](const Group& group, float peak) {
      if (group.writes) raise_scale(scales.at(group.row, group.col), stage.measure(peak));
    });
  } else {
    const float scale = scale_of_team(stage, fetched, team, tile, values);
    // The scale as it was read may be stale, which costs only a needless atomic.
    const float known = item<0>(fetched.operands).value;
    if (team.leads() && exact::to_bits(scale) > exact::to_bits(known)) {
      raise_scale(scales.data(), scale);
    }
  }
}

/// Writes the scale of a block or a tensor that the team holds, and gives the operands with it.
template <class S, class Fetched, class Team, class Tile>
ROWFUSE_HOST_DEVICE auto measure_scope(const S& stage, const Fetched& fetched, Team& team,
                                       const Tile& tile, const typename Tile::Values& values) {
  const float scale = scale_of_team(stage, fetched, team, tile, values);
  const auto scales = item<0>(stage.operands());
  if constexpr (measures_blocks<S>) {
    if (team.leads() && tile.holds(0)) *scales.at(fetched.row, fetched.col) = scale;
  } else if (team.leads()) {
    *scales.data() = scale;
  }
  return fetched.with(with_items(fetched.operands, [&](const auto& /*stale*/, const auto&... rest) {
    return tuple_of(Uniform<float>{scale}, rest...);
  }));
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

// Raises the amax of a sink that records one.
#pragma once

#include <cuda/std/type_traits>

#include "../collective/cluster_team.cuh"
#include "../collective/pack_team.cuh"
#include "../core/config.cuh"
#include "../numeric/statistics.cuh"
#include "shared_scales.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Whether the transposing kernel raises a stage's amax, once for its whole square.
template <class S, class = void>
inline constexpr bool leaves_peak_to_square = false;
template <class S>
inline constexpr bool
    leaves_peak_to_square<S, ::cuda::std::enable_if_t<S::transposes && S::records_peak>> =
        sizeof(typename S::Turned) < sizeof(float);  // Floats fill an old GPU's shared memory.

template <class S>
ROWFUSE_HOST_DEVICE float* amax_of(const S& stage) {
  return item<decltype(stage.operands())::size - 1>(stage.operands()).data();
}

/// Raises a sink's amax. The value that was read may be stale, which costs only a needless atomic.
/// But all of a launch's first warps read 0, and an atomic from each would hold it up for 5 us.
template <class S, class Fetched, class Pass, class Tile>
ROWFUSE_HOST_DEVICE void record_peak(const S& stage, const Fetched& fetched, const Pass& pass,
                                     const Tile& tile, typename Tile::Values& values) {
  using Team = typename Pass::Team;
  const unsigned known =
      exact::to_bits(item<decltype(stage.operands())::size - 1>(fetched.operands).value);
  const float own = tile.ready_for(values, AbsMax{}).accumulate(values, AbsMax{});
  const auto raise = [&](float peak) {
    if (exact::to_bits(peak) > known) raise_scale(amax_of(stage), peak);
  };
  // A PackTeam has more warps than any other for its values.
  constexpr bool reduces_first = (::cuda::std::is_same_v<Team, PackTeam> ||
                                  !::cuda::std::is_base_of_v<ClusterLayout<Team>, Team>) &&
                                 ::cuda::std::is_same_v<typename Pass::Across, None>;
  if constexpr (leaves_peak_to_square<S> && !Team::on_host) {
    if (exact::to_bits(own) > known) pass.team.peak = exact::maximum(pass.team.peak, own);
  } else if (reduces_first && pass.team.size() > warp_size) {
    const float peak = pass.team.all_reduce(AbsMax{}, [&](Worker /*worker*/) { return own; });
    if (pass.team.leads()) raise(peak);
  } else {
    raise(own);
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

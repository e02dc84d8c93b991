// Writes a piece of a row of the transposed matrix.
#pragma once

#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "square.cuh"
#include "stage_cursors.cuh"
#include "stage_runner.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// `at` is the tile's first value in the transposed matrix, and `square` holds the tile.
template <class Stages, int Side, class Team, class Tile>
ROWFUSE_HOST_DEVICE void write_turned(const Stages& stages,
                                      const Square<TurnedElement<Stages>, Side>& square,
                                      Position at, bool present, Team& team, const Tile& tile) {
  const auto& stage = transposer_of(stages);
  const auto fetched =
      cursors_of(stage.turned, at, noise_sources<Stages>, at.row, present).open().fetch(tile, 0);
  const auto pack = [&](int p) { return square.down(at.col + tile.offset(p), at.row); };
  constexpr bool copies = ::cuda::std::decay_t<decltype(stage)>::copies;
  if constexpr (copies && stores_together<Team, Tile, TurnedElement<Stages>>) {
    store_together<Team>(tile.only_if(present), fetched.target, {pack(0), pack(1)});
  } else if constexpr (copies) {
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; ++p) tile.only_if(present).store(fetched.target, p, pack(p));
  } else {
    typename Tile::Values values;
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; ++p) values[p] = pack(p);
    bool decoded = false;
    apply_stage<true>(stage.turned, NoState{}, fetched, RowPass<Team>{team, RowWidth(1), false},
                      tile, values, decoded);
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

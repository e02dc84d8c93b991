// Runs stages over a row that its team holds in registers: one read, whatever the stages are.
#pragma once

#include "../core/config.cuh"
#include "../core/tuple.cuh"
#include "stage_cursors.cuh"
#include "stage_runner.cuh"
#include "tile.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// `cursors` stand at the tile's first column.
template <int... I, class... Stages, class Cursors, class Team, class Tile>
ROWFUSE_DEVICE void run_in_registers(const TupleItems<IndexList<I...>, Stages...>& stages,
                                     const Cursors& cursors, const RowPass<Team>& pass,
                                     const Tile& tile, typename Tile::Values& values) {
  const auto fetched = fetch_operands(open_operands(cursors), tile, 0);
  const auto accumulate = [&](int /*thread*/, const auto& statistic, const auto& map) {
    return tile.accumulate(values, statistic, map);
  };
  const auto adjust = [&](Line line) { adjust_values(values, line); };
  bool decoded = false;
  (apply_stage<true>(item<I>(stages),
                     reduce_stage(item<I>(stages), item<I>(fetched), pass, accumulate, adjust),
                     item<I>(fetched), pass, tile, values, decoded),
   ...);
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

// Runs stages on the host, merging in the order of the GPU's threads.
#pragma once

#include "../collective/host_team.cuh"
#include "../core/config.cuh"
#include "reread_row.cuh"
#include "tile.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <int Packs, class Stages>
void execute_on_host(const Stages& stages, Index rows, Index cols, HostTeam team, Index part_cols) {
  const auto run_pass = [&](bool measuring) {
    for (Index row = 0; row < rows; ++row) {
      RereadRow<Tile<Packs, false>, Stages, HostTeam>(stages, {team, RowWidth(cols), measuring},
                                                      row, part_cols)
          .run();
    }
  };
  if constexpr (measuring_stages<Stages> > 0) {
    reset_shared_scales(stages, 0, 1);
    run_pass(true);
  }
  run_pass(false);
  zero_padding(stages, 0, 1);
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

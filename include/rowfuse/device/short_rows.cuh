// Rows of a few columns, of which a thread takes several.
#pragma once

#include "../collective/block_teams.cuh"
#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../engine/element_tile.cuh"
#include "../engine/register_row.cuh"
#include "grid.cuh"
#include "work.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class Stages>
inline constexpr bool can_take_short_rows =
    !any_grouped<Stages> && measuring_stages<Stages> == 0 && !any_keeps_row<Stages>;

/// Each warp takes a run of rows, and deals them to its lanes in turn.
template <class Stages>
ROWFUSE_DEVICE void run_short_rows(const Stages& stages, const Work& work) {
  OneThread team;
  const int lane = static_cast<int>(threadIdx.y % warp_size);
  const Index first = (team.index() - lane) * work.short_rows;
  const ElementTile tile(min(static_cast<int>(work.width.cols), max_short_cols), 0, 1);
  const auto cursors_of_row = [&](Index row) {
    return cursors_at(stages, {row, 0, work.width.cols});
  };
  // Between them, the lanes bring in the whole run.
  if (const Index row = first + Index{lane} * work.short_rows; row < work.rows)
    prefetch_operands(cursors_of_row(row), tile, /*weights=*/false);
  take_turn();
  const Index end = min(first + Index{warp_size} * work.short_rows, work.rows);
  ROWFUSE_NO_UNROLL
  for (Index row = first + lane; row < end; row += warp_size) {
    ElementTile::Values values{};
    run_in_registers(stages, cursors_of_row(row), RowPass<OneThread>{team, work.width, false}, tile,
                     values);
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

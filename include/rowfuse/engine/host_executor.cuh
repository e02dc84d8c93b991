// Runs stages on the host, merging in the order of the GPU's threads.
#pragma once

#include <algorithm>
#include <memory>

#include "../collective/host_team.cuh"
#include "../core/config.cuh"
#include "column_sums.cuh"
#include "reread_row.cuh"
#include "square.cuh"
#include "tile.cuh"
#include "turned_row.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// `run(first, end, across)` runs the stages over those rows.
template <class Stages, class Run>
void sum_on_host(const Stages& stages, Index rows, Index cols, Run run) {
  constexpr int count = column_sums_of<Stages>;
  const Index packs = divide_up(cols, pack_size);
  const auto totals = std::make_unique<double[]>(count * cols);
  // Few rows to a float, as on the GPU.
  for (Index first = 0; first < rows; first += block_side) {
    const auto memory = std::make_unique<float8[]>(count * packs);
    const PartialSums partials{reinterpret_cast<float*>(memory.get()), 1, packs * pack_size};
    run(first, std::min(first + block_side, rows), SumsInMemory<count>{partials, 0});
    for (Index i = 0; i < count * cols; ++i)
      totals[i] += partials.of(static_cast<int>(i / cols), 0)[i % cols];
  }
  const SumOutputs outputs = sum_outputs(stages);
  for (Index i = 0; i < count * cols; ++i)
    write_column_sum(outputs.each[i / cols], i % cols, totals[i]);
}

template <class Stages, class Run>
void transpose_on_host(const Stages& stages, Index rows, Index cols, Run run) {
  using T = TurnedElement<Stages>;
  const auto memory = std::make_unique<Square<T>[]>(divide_up(cols, block_side));
  const Squares<T, false> squares{memory.get()};
  HostTeam alone(1, 1);
  for (Index first = 0; first < rows; first += block_side) {
    const Index end = std::min(first + block_side, rows);
    run(first, end, squares);
    const Tile<block_side / pack_size, false> tile(static_cast<int>(end - first), 0, 1);
    for (Index col = 0; col < cols; ++col)
      write_turned(stages, squares.at(col), {col, first, rows}, true, alone, tile);
  }
  zero_padding(tuple_of(transposer_of(stages).turned), 0, 1);
}

template <int Packs, class Stages>
void execute_on_host(const Stages& stages, Index rows, Index cols, HostTeam team, Index part_cols) {
  const auto run_pass = [&](bool measuring, Index first, Index end, auto across) {
    const RowPass<HostTeam, decltype(across)> pass{team, RowWidth(cols), measuring, across};
    for (Index row = first; row < end; ++row)
      RereadRow<Tile<Packs, false>, Stages, decltype(pass)>(stages, pass, row, {part_cols}).run();
  };
  [[maybe_unused]] const auto write = [&](Index first, Index end, auto across) {
    run_pass(false, first, end, across);
  };
  if constexpr (measuring_stages<Stages> > 0) {
    if (rows > 0) reset_shared_scales(stages, 0, 1);
    run_pass(true, 0, rows, None{});
  }
  if constexpr (summing_stages<Stages> > 0 && transposing_stages<Stages> > 0) {
    execute_on_host<Packs>(untransposed(stages), rows, cols, team, part_cols);
    execute_on_host<Packs>(turned_copy(stages), rows, cols, team, part_cols);
  } else if constexpr (summing_stages<Stages> > 0) {
    sum_on_host(stages, rows, cols, write);
  } else if constexpr (transposing_stages<Stages> > 0) {
    transpose_on_host(stages, rows, cols, write);
  } else {
    write(0, rows, None{});
  }
  zero_padding(stages, 0, 1);
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

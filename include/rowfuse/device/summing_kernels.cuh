// The kernels of pipelines that also sum over rows. Blocks stay for many rows, and each leaves its
// sums in a slot of the workspace. One more kernel adds the slots, in a fixed order.
#pragma once

#include "../collective/block_teams.cuh"
#include "../collective/parts_team.cuh"
#include "../collective/staged_store.cuh"
#include "../core/config.cuh"
#include "../engine/column_sums.cuh"
#include "../engine/layout.cuh"
#include "../engine/register_row.cuh"
#include "../engine/reread_row.cuh"
#include "plan.cuh"
#include "work.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

struct SumWork {
  Index rows;
  RowWidth width;
  PartialSums partials;
  Index part_cols;
  int own_parts;
  bool measuring;
  bool pads;
  /// Its teams are rows.
  LookAhead look_ahead;
};

/// Four packs leave no registers for their sums.
template <int Packs, class Stages>
using OwnSums =
    ::cuda::std::conditional_t<Packs == small_tile, SumsInRegisters<Packs, column_sums_of<Stages>>,
                               SumsInShared<Packs, column_sums_of<Stages>>>;

/// Whether a thread has the registers to load its next row while it works on this one.
template <class Tile, class Stages>
inline constexpr bool loads_ahead =
    Tile::aligned && Tile::packs * column_cost<Stages>.bits_read <= 96;

/// Adds up the teams of a block, which all have the same columns, into the block's slot.
template <int Sums, class Own, class Tile>
ROWFUSE_DEVICE void write_slot(const Own& sums, const Tile& tile, const SumWork& work) {
  static_assert(staging_bytes >= small_tile * sizeof(float8));
  extern __shared__ uint4 staging[];
  auto* const shared = reinterpret_cast<float*>(staging);
  const int capacity = Tile::capacity(static_cast<int>(blockDim.x));
  ROWFUSE_UNROLL
  for (int k = 0; k < Sums; ++k) {
    float* const slot = work.partials.of(k, blockIdx.x);
    const bool alone = Tile::packs != small_tile || blockDim.y == 1;
    if (!alone) __syncthreads();
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; ++p) {
      const int col = tile.first_col() + tile.offset(p);
      if (!alone) {
        rowfuse::store_pack(shared + threadIdx.y * capacity + col, sums.get(p)[k]);
      } else if (tile.holds(p)) {
        rowfuse::store_pack(slot + col, sums.get(p)[k]);
      }
    }
    if (alone) continue;
    __syncthreads();
    for (unsigned col = threadIdx.y * blockDim.x + threadIdx.x; col < work.width.cols;
         col += blockDim.x * blockDim.y) {
      double total = 0;
      for (unsigned team = 0; team < blockDim.y; ++team)
        total += exact::to_double(shared[team * capacity + col]);
      slot[col] = exact::to_float(total);
    }
  }
}

/// One block for each multiprocessor, with the sums on chip.
template <class Tile, class Team, class Stages>
static __global__ void __launch_bounds__(max_team_size, 1)
    summing_kernel(const __grid_constant__ Stages stages, const SumWork work) {
  constexpr int count = column_sums_of<Stages>;
  Team team;
  const Tile tile(static_cast<int>(work.width.cols), team.thread(), team.lanes());
  const Index step = Index{gridDim.x} * blockDim.y;
  const auto cursors_of_row = [&](Index row) {
    return cursors_at(stages, {row, tile.first_col(), work.width.cols}, row < work.rows);
  };
  const auto fetch = [&](Index row, const auto& by) {
    const auto cursors = cursors_of_row(row);
    const auto fetched = fetch_operands(open_operands(cursors), by, 0);
    if (row < work.look_ahead.teams) prefetch_ahead(cursors, tile, work.look_ahead);
    return fetched;
  };

  // Dealt to the blocks first, so that they all have as many rows.
  const unsigned teams_per_warp = max(warp_size / blockDim.x, 1U);
  const unsigned in_warp = threadIdx.y & (teams_per_warp - 1);
  Index row = Index{threadIdx.y - in_warp} * gridDim.x + blockIdx.x * teams_per_warp + in_warp;
  if (row < work.rows) prefetch_operands(cursors_of_row(row), tile, /*weights=*/row == 0);
  take_turn();
  write_padding(stages, work.pads);

  using Sums = OwnSums<Tile::packs, Stages>;
  typename Sums::Storage storage;
  const RowPass<Team, Sums> pass{team,  work.width, takes_two_passes<Stages> && work.measuring,
                                 false, false,      Sums(storage)};
  const auto run = [&](const auto& fetched) {
    typename Tile::Values values{};
    run_fetched(stages, fetched, pass, tile, values);
  };
  // The teams of a warp stay together, because they shuffle together.
  if constexpr (loads_ahead<Tile, Stages>) {
    const detail::Tile<Tile::packs, true, true> without_weights(tile);
    auto next = fetch(row, without_weights);
    ROWFUSE_NO_UNROLL
    for (; row - in_warp < work.rows; row += step) {
      // Loads return in order, so a weight that came after the next row would wait for memory.
      const auto current = fetch_operands(next, tile, 0);
      next = fetch(row + step, without_weights);
      run(current);
    }
  } else {
    ROWFUSE_NO_UNROLL
    for (; row - in_warp < work.rows; row += step) run(fetch(row, tile));
  }
  write_slot<count>(pass.across, tile, work);
}

/// For wider rows. The blocks along x share a slot, and keep their sums in it.
template <class Tile, class Stages>
static __global__ void __launch_bounds__(max_team_size, 1)
    summing_reread_kernel(const __grid_constant__ Stages stages, const SumWork work) {
  constexpr int count = column_sums_of<Stages>;
  PartsTeam team(work.own_parts, nullptr);
  take_turn();
  write_padding(stages, work.pads);
  const Index slot = blockIdx.y;
  const Index end =
      min((team.first_part() + work.own_parts) * work.part_cols, work.partials.stride);
  for (int k = 0; k < count; ++k) {
    for (Index col = team.first_part() * work.part_cols + threadIdx.x; col < end; col += blockDim.x)
      work.partials.of(k, slot)[col] = 0.0F;
  }
  __syncthreads();
  const RowPass<PartsTeam, SumsInMemory<count>> pass{
      team,  work.width, takes_two_passes<Stages> && work.measuring,
      false, false,      {work.partials, slot}};
  for (Index row = slot; row < work.rows; row += gridDim.y)
    RereadRow<Tile, Stages, decltype(pass)>(stages, pass, row, work.part_cols).run();
}

struct SlotsWork {
  static constexpr int lanes = 4;
  static constexpr int height = 32;
  static constexpr int cols = 4 * lanes;

  PartialSums partials;
  SumOutputs outputs;
};

/// A block takes a few columns of the sum along y, and deals the slots to its threads along y.
template <class Work>
static __global__ void __launch_bounds__(Work::lanes* Work::height)
    add_slots_kernel(const __grid_constant__ Work work) {
  using Word = Pack<float, 4>;
  constexpr int batch = 5;
  __shared__ Word shared[Work::height][Work::lanes];
  const ColumnSum& output = work.outputs.each[blockIdx.y];
  const Index first_col = Index{blockIdx.x} * Work::cols;
  const float* const words = work.partials.of(static_cast<int>(blockIdx.y), 0) + first_col;
  take_turn();
  Word total{};
  for (Index first = threadIdx.y; first < work.partials.slots;
       first += Index{batch} * Work::height) {
    Word loaded[batch] = {};
    ROWFUSE_UNROLL
    for (int i = 0; i < batch; ++i) {
      const Index slot = first + Index{i} * Work::height;
      if (slot < work.partials.slots && first_col + threadIdx.x * Word::size < output.size)
        loaded[i] =
            rowfuse::load_pack<4>(words + slot * work.partials.stride + threadIdx.x * Word::size);
    }
    ROWFUSE_UNROLL
    for (int i = 0; i < Word::size; ++i) {
      total[i] =
          exact::add(total[i], merge_tree<0, batch>([&](int j) { return loaded[j][i]; }, Sum{}));
    }
  }
  shared[threadIdx.y][threadIdx.x] = total;
  __syncthreads();
  const unsigned col = threadIdx.y * Work::lanes + threadIdx.x;
  if (col >= Work::cols || first_col + col >= output.size) return;
  const auto of_height = [&](int y) {
    return shared[y][col / Word::size][static_cast<int>(col % Word::size)];
  };
  write_column_sum(output, first_col + col,
                   exact::to_double(merge_tree<0, Work::height>(of_height, Sum{})));
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

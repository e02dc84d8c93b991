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
};

/// Whether a thread has the registers to load its next row while it works on this one.
template <class Tile, class Stages>
inline constexpr bool loads_ahead =
    Tile::packs == small_tile && Tile::aligned && column_cost<Stages>.bits_held <= 80;

/// Adds up the teams of a block, which all have the same columns, into the block's slot.
template <class Tile, int Sums>
ROWFUSE_DEVICE void write_slot(const Pack<float8, Sums> (&sums)[Tile::packs], const Tile& tile,
                               const SumWork& work) {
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
        rowfuse::store_pack(shared + threadIdx.y * capacity + col, sums[p][k]);
      } else if (tile.holds(p)) {
        rowfuse::store_pack(slot + col, sums[p][k]);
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

/// One block for each multiprocessor, with the sums in registers.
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
  const auto prefetch = [&](Index row, bool weights) {
    if (row < work.rows) prefetch_operands(cursors_of_row(row), tile, weights);
  };
  const auto fetch = [&](Index row) {
    return fetch_operands(open_operands(cursors_of_row(row)), tile, 0);
  };

  // Dealt to the blocks first, so that they all have as many rows.
  const unsigned teams_per_warp = max(warp_size / blockDim.x, 1U);
  const unsigned in_warp = threadIdx.y & (teams_per_warp - 1);
  Index row = Index{threadIdx.y - in_warp} * gridDim.x + blockIdx.x * teams_per_warp + in_warp;
  prefetch(row, row == 0);
  take_turn();
  write_padding(stages, work.pads);

  Pack<float8, count> sums[Tile::packs] = {};
  const RowPass<Team, SumsInRegisters<Tile::packs, count>> pass{
      team, work.width, takes_two_passes<Stages> && work.measuring, false, false, {sums}};
  const auto run = [&](const auto& fetched) {
    typename Tile::Values values{};
    run_fetched(stages, fetched, pass, tile, values);
  };
  // The teams of a warp stay together, because they shuffle together.
  if constexpr (loads_ahead<Tile, Stages>) {
    auto next = fetch(row);
    ROWFUSE_NO_UNROLL
    for (; row - in_warp < work.rows; row += step) {
      const auto current = next;
      next = fetch(row + step);
      run(current);
    }
  } else {
    ROWFUSE_NO_UNROLL
    for (; row - in_warp < work.rows; row += step) {
      const auto current = fetch(row);
      prefetch(row + step, false);
      run(current);
    }
  }
  write_slot(sums, tile, work);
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
  static constexpr int warps = max_team_warps;

  PartialSums partials;
  SumOutputs outputs;
};

/// A block takes 32 columns of the sum along y, and deals the slots to its warps.
template <class Work>
static __global__ void __launch_bounds__(max_team_size)
    add_slots_kernel(const __grid_constant__ Work work) {
  __shared__ double of_warps[Work::warps][warp_size];
  const auto sum = static_cast<int>(blockIdx.y);
  const ColumnSum& output = work.outputs.each[sum];
  const Index col = Index{blockIdx.x} * warp_size + threadIdx.x;
  take_turn();
  double total = 0;
  constexpr int batch = 9;
  for (Index first = threadIdx.y; first < work.partials.slots && col < output.size;
       first += Index{batch} * Work::warps) {
    float loaded[batch];
    ROWFUSE_UNROLL
    for (int i = 0; i < batch; ++i) {
      const Index slot = first + Index{i} * Work::warps;
      loaded[i] = slot < work.partials.slots ? work.partials.of(sum, slot)[col] : 0.0F;
    }
    ROWFUSE_UNROLL
    for (int i = 0; i < batch; ++i) total += exact::to_double(loaded[i]);
  }
  of_warps[threadIdx.y][threadIdx.x] = total;
  __syncthreads();
  if (threadIdx.y > 0 || col >= output.size) return;
  ROWFUSE_UNROLL
  for (int warp = 1; warp < Work::warps; ++warp) total += of_warps[warp][threadIdx.x];
  write_column_sum(output, col, total);
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

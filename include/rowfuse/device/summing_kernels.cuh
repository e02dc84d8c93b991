// The kernels of pipelines that also sum over rows. Blocks stay for many rows, and each leaves its
// sums in a slot of the workspace. One more kernel adds the slots, in a fixed order.
#pragma once

#include <algorithm>

#include "../collective/block_teams.cuh"
#include "../collective/parts_team.cuh"
#include "../collective/staged_store.cuh"
#include "../core/config.cuh"
#include "../engine/column_sums.cuh"
#include "../engine/copied_packs.cuh"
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

/// Four packs leave no registers for their sums. Those follow the memory that stages shifted packs.
template <class Tile, class Stages>
using OwnSums =
    ::cuda::std::conditional_t<Tile::packs == small_tile,
                               SumsInRegisters<Tile::packs, column_sums_of<Stages>>,
                               SumsInShared<Tile::packs, column_sums_of<Stages>,
                                            Tile::shifts ? max_team_size * staging_bytes : 0>>;

template <int Packs, class Stages>
inline constexpr int bytes_with_next_row =
    OwnSums<Tile<Packs, true>, Stages>::bytes +
    copy_bytes<Packs>(Tile<Packs, true>::late_weights ? column_cost<Stages>.bits_read
                                                      : column_cost<Stages>.bits_held);

/// Whether a GPU can have the shared memory for the next row, after that for the sums.
template <class Tile, class Stages>
inline constexpr bool copies_next_row =
    Tile::aligned && bytes_with_next_row<Tile::packs, Stages> < (227 << 10);

/// A kernel's shared memory. At the end, the teams add up their sums in it.
template <class Tile, class Stages>
inline constexpr int summing_bytes =
    std::max<int>(copies_next_row<Tile, Stages> ? bytes_with_next_row<Tile::packs, Stages>
                                                : OwnSums<Tile, Stages>::bytes,
                  max_team_size* staging_bytes);

/// Adds up the teams of a block, which all have the same columns, into the first. In each round,
/// the upper half hands its sums to the lower.
template <int Sums, class Own, class Tile>
ROWFUSE_DEVICE void add_teams(const Own& sums, const Tile& tile) {
  using Words = Pack<Pack<float, 4>, 2 * Sums>;
  static_assert(Tile::packs * sizeof(Words) / 2 <= staging_bytes);
  const unsigned senders = blockDim.y / 2 * blockDim.x;
  extern __shared__ float4 handed[];
  const auto word = [&](unsigned team, int p, int i) {
    return &handed[(p * Words::size + i) * senders + team * blockDim.x + threadIdx.x].x;
  };
  ROWFUSE_NO_UNROLL
  for (unsigned teams = blockDim.y; teams > 1; teams -= teams / 2) {
    const unsigned kept = teams - teams / 2;
    // Once teams have passed different numbers of their own barriers, racecheck overlooks a
    // __syncthreads(), but not this.
    __barrier_sync(0);
    ROWFUSE_UNROLL
    for (int i = 0; i < Tile::packs * Words::size; ++i) {
      if (threadIdx.y >= kept && threadIdx.y < teams) {
        rowfuse::store_pack(word(threadIdx.y - kept, i / Words::size, i % Words::size),
                            bits_as<Words>(sums.get(i / Words::size))[i % Words::size]);
      }
    }
    __barrier_sync(0);
    if (threadIdx.y >= teams / 2) continue;
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; ++p) {
      sums.update(tile, p, 0, [&](Pack<float8, Sums>& own) {
        ROWFUSE_UNROLL
        for (int i = 0; i < Words::size; ++i) {
          const auto other = rowfuse::load_pack<4>(word(threadIdx.y, p, i));
          ROWFUSE_UNROLL
          for (int j = 0; j < 4; ++j)
            own[i / 2][i % 2 * 4 + j] = exact::add(own[i / 2][i % 2 * 4 + j], other[j]);
        }
      });
    }
  }
}

template <int Sums, class Own, class Tile>
ROWFUSE_DEVICE void write_slot(const Own& sums, const Tile& tile, const PartialSums& partials) {
  if constexpr (Tile::packs == small_tile) add_teams<Sums>(sums, tile);
  const Tile own = tile.only_if(threadIdx.y == 0);
  ROWFUSE_UNROLL
  for (int i = 0; i < Sums * Tile::packs; ++i) {
    const int p = i % Tile::packs;
    store_coalesced(partials.of(i / Tile::packs, blockIdx.y) + tile.first_col() + tile.offset(p),
                    sums.get(p)[i / Tile::packs], own.left(p), tile.lanes());
  }
}

/// One block for each multiprocessor, with the sums on chip. The blocks along x share a slot.
template <class Tile, class Team, class Stages>
static __global__ void __launch_bounds__(max_team_size, 1)
    summing_kernel(const __grid_constant__ Stages stages, const SumWork work) {
  constexpr int count = column_sums_of<Stages>;
  Team team;
  const Tile tile(static_cast<int>(work.width.cols), team.thread(), team.lanes());
  const Index step = Index{gridDim.y} * blockDim.y;
  const auto cursors_of_row = [&](Index row) {
    return cursors_at(stages, {row, tile.first_col(), work.width.cols}, row < work.rows);
  };
  const auto fetch = [&](Index row, const auto& by) {
    const auto cursors = cursors_of_row(row);
    const auto fetched = fetch_operands(open_operands(cursors), by, 0);
    if (row < work.look_ahead.teams) prefetch_ahead(cursors, tile, work.look_ahead);
    return fetched;
  };

  Index row = Index{blockIdx.y} * blockDim.y + threadIdx.y;
  if (row < work.rows) prefetch_operands(cursors_of_row(row), tile, /*weights=*/row == 0);
  take_turn();
  write_padding(stages, work.pads);

  using Sums = OwnSums<Tile, Stages>;
  typename Sums::Storage storage;
  const RowPass<Team, Sums> pass{team, work.width, is_measuring<Stages>(work), Sums(storage)};
  const auto run = [&](const auto& fetched) {
    typename Tile::Values values{};
    run_fetched(stages, fetched, pass, tile, values);
    // Small teams that drift apart scatter their accesses, which costs about 3%.
    if (Tile::packs == small_tile && blockDim.y > 2) __syncthreads();
  };
  if constexpr (copies_next_row<Tile, Stages>) {
    const auto copy = [&](Index of_row) {
      extern __shared__ uint4 summing_memory[];
      char* free = reinterpret_cast<char*>(summing_memory) + Sums::bytes;
      return fetch(of_row, CopyingTile<Tile::packs>(detail::Tile<Tile::packs, true>(tile), &free));
    };
    auto next = copy(row);
    ROWFUSE_NO_UNROLL
    for (; row - threadIdx.y < work.rows; row += step) {
      wait_for_copies();
      // Loads return in order, so a weight that came after the next row would wait for memory.
      // The barriers keep ptxas from moving it there. Two packs copy theirs, and lose by them.
      const auto current = fetch_operands(next, tile, 0);
      if (Tile::packs == large_tile) __syncwarp();
      next = copy(row + step);
      if (Tile::packs == large_tile) __syncwarp();
      run(current);
    }
    wait_for_copies();
  } else {
    ROWFUSE_NO_UNROLL
    for (; row - threadIdx.y < work.rows; row += step) run(fetch(row, tile));
  }
  write_slot<count>(pass.across, tile, work.partials);
}

/// For rows that do not fit. The blocks keep their sums in their slot.
template <class Tile, class Stages>
static __global__ void __launch_bounds__(max_team_size, 1)
    summing_reread_kernel(const __grid_constant__ Stages stages, const SumWork work) {
  constexpr int count = column_sums_of<Stages>;
  PartsTeam team(work.own_parts, nullptr);
  take_turn();
  write_padding(stages, work.pads);
  const Index slot = blockIdx.y;
  const Index end = min(round_up((team.first_part() + work.own_parts) * work.part_cols, pack_size),
                        work.partials.stride);
  for (int k = 0; k < count; ++k) {
    for (Index col = team.first_part() * work.part_cols + threadIdx.x; col < end; col += blockDim.x)
      work.partials.of(k, slot)[col] = 0.0F;
  }
  __syncthreads();
  const RowPass<PartsTeam, SumsInMemory<count>> pass{
      team, work.width, is_measuring<Stages>(work), {work.partials, slot}};
  for (Index row = slot; row < work.rows; row += gridDim.y)
    RereadRow<Tile, Stages, decltype(pass)>(stages, pass, row, {work.part_cols}).run();
}

template <int Height>
struct SlotsWork {
  static constexpr int height = Height;
  static constexpr int lanes = 256 / height;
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
  release_next_kernel();
  wait_for_previous_kernel();
  Word total{};
  for (Index first = threadIdx.y; first < work.partials.slots;
       first += Index{batch} * Work::height) {
    Word loaded[batch] = {};
    ROWFUSE_UNROLL
    for (int i = 0; i < batch; ++i) {
      const Index slot = first + Index{i} * Work::height;
      if (slot < work.partials.slots && first_col + Index{threadIdx.x} * Word::size < output.size)
        loaded[i] = rowfuse::load_pack<4>(words + slot * work.partials.stride +
                                          Index{threadIdx.x} * Word::size);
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

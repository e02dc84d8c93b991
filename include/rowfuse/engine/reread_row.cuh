// Runs stages over a row of any width, by reading it again for each reduction.
#pragma once

#include <cuda/std/type_traits>
#include <cuda/std/utility>

#include "../collective/block_teams.cuh"
#include "../core/config.cuh"
#include "../core/tuple.cuh"
#include "stage_cursors.cuh"
#include "stage_runner.cuh"
#include "tile.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// What a stage's reductions left, for the sweeps that follow.
template <class S, class State>
struct Reduced {
  static constexpr bool adjusts = S::reduces && !S::is_sink;

  State state;
  ::cuda::std::conditional_t<adjusts, Line, None> adjustment{};
};

/// Where each part of a row starts. Parts of one tile can be cut further, into aligned runs of the
/// largest team's warps. Those are branches of the same tree, so the row keeps its bits.
struct PartStarts {
  Index part_cols;
  unsigned cuts = 0;

  ROWFUSE_HOST_DEVICE Index operator()(unsigned part) const {
    const unsigned within =
        (part & ((1U << cuts) - 1)) * (unsigned{Tile<4, true>::capacity(max_team_size)} >> cuts);
    return (part >> cuts) * part_cols + (within < part_cols ? Index{within} : part_cols);
  }
};

/// Runs the stages that have a state over a fetched tile.
template <bool Write, class Stages, int... I, class... States, class Fetched, class Pass,
          class Tile>
ROWFUSE_HOST_DEVICE void replay_stages(const Stages& stages,
                                       const TupleItems<IndexList<I...>, States...>& states,
                                       const Fetched& fetched, const Pass& pass, const Tile& tile,
                                       typename Tile::Values& values) {
  bool decoded = false;
  const auto replay = [&](const auto& stage, const auto& reduced, const auto& own) {
    if constexpr (::cuda::std::decay_t<decltype(reduced)>::adjusts)
      adjust_values(values, reduced.adjustment);
    apply_stage<Write>(stage, reduced.state, own, pass, tile, values, decoded);
  };
  (replay(item<I>(stages), item<I>(states), item<I>(fetched)), ...);
}

/// A reduction sweeps the row through the stages before it. Sinks write in the last sweep only, so
/// that every sweep of an in-place pipeline sees the same input.
template <class Tile, class Stages, class WholePass>
class RereadRow {
  using Team = typename WholePass::Team;

 public:
  ROWFUSE_HOST_DEVICE RereadRow(const Stages& stages, const WholePass& pass, Index row,
                                PartStarts starts)
      : stages_(stages),
        opened_(open_operands(cursors_at(stages, {row, 0, pass.width.cols}))),
        pass_(pass),
        starts_(starts) {}

  /// Starts to bring a block's first tile of a row into L2.
  ROWFUSE_DEVICE static void prefetch(const Stages& stages, Team& team, Index row, RowWidth width,
                                      PartStarts starts) {
    const Index first = starts(team.first_part());
    const Tile tile(at_most(width.cols - first, Tile::capacity(team.size())), team.block().thread(),
                    warp_size);
    prefetch_operands(cursors_at(stages, {row, first + tile.first_col(), width.cols}), tile,
                      /*weights=*/false);
  }

  ROWFUSE_HOST_DEVICE void run() {
    const auto states = reduce();
    const auto nothing = [](const auto& /*tile*/, const auto& /*values*/, Index /*col*/,
                            bool /*last*/) {};
    if constexpr (Team::on_host) {
      sweep_alone<true>(states, nothing);
    } else {
      Team& team = pass_.team;
      sweep<true, Tile>(pass_.by(team.block()), team.block().thread(), starts_(team.first_part()),
                        own_end(), states, nothing);
    }
  }

  /// The states of all stages. `states` are those of the stages so far.
  template <class... States>
  ROWFUSE_HOST_DEVICE auto reduce(const States&... states) {
    constexpr int done = sizeof...(States);
    const auto known = tuple_of(states...);
    if constexpr (done == Stages::size) {
      return known;
    } else {
      const auto accumulate = [&](Worker worker, const auto& statistic, const auto& map) {
        auto state = statistic.identity();
        auto of_tile = state;
        sweep<false, Tile>(
            pass_, worker.thread, starts_(worker.part), start_of(worker.part + 1), known,
            [&](const auto& piece, auto& values, Index col, bool last) {
              const auto of_piece = accumulate_mapped(
                  statistic, map, [&] { return item<done>(opened_).fetch(piece, col); }, piece,
                  values, /*doubled=*/false);
              of_tile = piece.packs == Tile::packs ? of_piece : statistic(of_tile, of_piece);
              if (!last) return;
              state = statistic(state, of_tile);
              of_tile = statistic.identity();
            });
        return state;
      };
      // Only the host rereads for a stage that keeps its row.
      float8 kept[any_keeps_row<Stages> ? max_kept_cols / pack_size : 1];
      const auto keep = [&](const auto& row) {
        sweep_alone<false>(known,
                           [&](const auto& tile, const auto& values, Index col, bool /*last*/) {
                             for (int p = 0; p < tile.packs && col < row.cols(); ++p)
                               kept[col / pack_size + p] = values[p];
                           });
        return kept->values;
      };
      Line adjustment;
      const auto state = reduce_stage(
          item<done>(stages_), item<done>(opened_), pass_, accumulate,
          [&](Line line) { adjustment = line; }, keep);
      using Own = Reduced<::cuda::std::decay_t<decltype(item<done>(stages_))>,
                          ::cuda::std::remove_const_t<decltype(state)>>;
      if constexpr (Own::adjusts) {
        return reduce(states..., Own{state, adjustment});
      } else {
        return reduce(states..., Own{state});
      }
    }
  }

 private:
  ROWFUSE_HOST_DEVICE static int at_most(Index count, int limit) {
    return count < limit ? static_cast<int>(count) : limit;
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE Index start_of(int part) const {
    const Index start = starts_(part);
    return start < pass_.width.cols ? start : pass_.width.cols;
  }

  /// Past the last column of this block's parts.
  [[nodiscard]] ROWFUSE_DEVICE Index own_end() const {
    return start_of(pass_.team.first_part() + pass_.team.own_parts());
  }

  /// Where the order does not matter, one host thread takes runs that hold whole groups.
  template <bool Write, class States, class Finish>
  ROWFUSE_HOST_DEVICE void sweep_alone(const States& states, Finish finish) const {
    Team alone(1, 1);
    sweep<Write, detail::Tile<max_group_cols / pack_size, false>>(pass_.by(alone), 0, 0,
                                                                  pass_.width.cols, states, finish);
  }

  /// Runs the stages that have a state over a thread's tiles of these columns, then calls
  /// `finish(piece, values, col, whether the piece ends its tile)`.
  template <bool Write, class Run, class Pass, int... I, class... States, class Finish>
  ROWFUSE_HOST_DEVICE void sweep(const Pass& pass, int thread, Index begin, Index end,
                                 const TupleItems<IndexList<I...>, States...>& states,
                                 Finish finish) const {
    const int step = Run::capacity(pass.team.size());
    // Shifted packs and the last sweep are short of registers, so they go two packs at a time.
    using Piece = ::cuda::std::conditional_t<(Run::shifts || Write) && !Team::on_host,
                                             detail::Tile<2, Run::aligned>, Run>;
    constexpr int pieces = Run::packs / Piece::packs;
    ROWFUSE_NO_UNROLL
    for (Index first = begin; first < end; first += step) {
      ROWFUSE_NO_UNROLL
      for (int piece = 0; piece < pieces; ++piece) {
        const int skipped_warps = thread / warp_size * (pieces - 1) + piece;
        const Piece tile(at_most(end - first, step), thread + skipped_warps * warp_size,
                         pass.team.lanes());
        const Index col = first + tile.first_col();
        if constexpr (!Write && !Team::on_host) {
          // A block has one tile's loads in flight at a time, too few to keep memory busy.
          if (first + 2 * Index{step} <= own_end())
            (item<I>(opened_).prefetch_along(tile, col + step), ...);
        }
        const auto fetched = fetch_operands(tuple_of(item<I>(opened_)...), tile, col);
        typename Piece::Values values{};
        replay_stages<Write>(stages_, states, fetched, pass, tile, values);
        finish(tile, values, col, piece + 1 == pieces);
      }
    }
  }

  const Stages& stages_;
  decltype(open_operands(cursors_at(::cuda::std::declval<const Stages&>(), {}))) opened_;
  WholePass pass_;
  PartStarts starts_;
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

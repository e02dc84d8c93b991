// Runs one stage, wherever the row lives.
#pragma once

#include <cuda/std/type_traits>

#include "../collective/block_teams.cuh"
#include "../collective/staged_store.cuh"
#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../core/tuple.cuh"
#include "../core/views.cuh"
#include "../numeric/exact.cuh"
#include "../numeric/line.cuh"
#include "../numeric/statistics.cuh"
#include "group_runner.cuh"
#include "shared_scales.cuh"
#include "tile.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

struct RowWidth {
  Index cols;
  float as_float;
  float inverse;

  ROWFUSE_HOST_DEVICE explicit RowWidth(Index count)
      : cols(count), as_float(static_cast<float>(count)), inverse(exact::reciprocal(as_float)) {}
};

/// Who runs the stages over a row, and in which pass.
template <class Team>
struct RowPass {
  Team& team;
  RowWidth width;
  /// Sinks write nothing, but raise the scales that rows share.
  bool measuring;
  /// Each warp, with four packs a thread, does the work of two warps of the plan.
  bool doubled = false;
  /// Spends an instruction a value so that no branch changes them, which lets them stay packed.
  bool saves_registers = false;
};

/// A row as a reducing stage sees it. `accumulate(worker, statistic, map)` gives a thread's state.
template <class Team, class Accumulate, class Adjust, class Keep>
class RowHandle {
 public:
  ROWFUSE_HOST_DEVICE RowHandle(Team& team, Index index, bool writes, RowWidth width,
                                Accumulate accumulate, Adjust adjust, Keep keep)
      : team_(team),
        index_(index),
        writes_(writes),
        width_(width),
        accumulate_(accumulate),
        adjust_(adjust),
        keep_(keep) {}

  [[nodiscard]] ROWFUSE_HOST_DEVICE Index index() const { return index_; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE Index cols() const { return width_.cols; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE float cols_as_float() const { return width_.as_float; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE float inverse_cols() const { return width_.inverse; }

  template <class Statistic, class Map = Unchanged>
  ROWFUSE_HOST_DEVICE auto all_reduce(const Statistic& statistic, const Map& map = {}) {
    const auto checked = checked_statistic(statistic);
    return team_.all_reduce(checked,
                            [&](Worker worker) { return accumulate_(worker, checked, map); });
  }

  /// Maps the values before the stage's own `map` sees them, at no cost to rows that do not call
  /// it. At most once, after the last `all_reduce`, and not in a sink.
  ROWFUSE_HOST_DEVICE void adjust(Line line) const { adjust_(line); }

  /// The row's values, by column, for a stage that `keeps_row`.
  [[nodiscard]] ROWFUSE_HOST_DEVICE const float* keep() const { return keep_(*this); }

  /// Writes this row's element of an output. Call it after an `all_reduce`, by when every thread
  /// has read the operands that it may overwrite.
  template <class T>
  ROWFUSE_HOST_DEVICE void store(const PerRow<T>& output, T value) const {
    if (writes_ && team_.leads()) output.data()[index_] = value;
  }

 private:
  Team& team_;
  Index index_;
  bool writes_;
  RowWidth width_;
  Accumulate accumulate_;
  Adjust adjust_;
  Keep keep_;
};

template <class S, class Opened, class Team, class Accumulate, class Adjust, class Keep>
ROWFUSE_HOST_DEVICE auto reduce_stage([[maybe_unused]] const S& stage,
                                      [[maybe_unused]] const Opened& opened,
                                      [[maybe_unused]] const RowPass<Team>& pass,
                                      [[maybe_unused]] Accumulate accumulate,
                                      [[maybe_unused]] Adjust adjust, [[maybe_unused]] Keep keep) {
  if constexpr (S::reduces) {
    RowHandle<Team, Accumulate, Adjust, Keep> handle(pass.team, opened.row,
                                                     opened.present && !pass.measuring, pass.width,
                                                     accumulate, adjust, keep);
    return stage.reduce(handle);
  } else {
    return NoState{};
  }
}

template <int Packs, class Map>
ROWFUSE_HOST_DEVICE void adjust_values(float8 (&values)[Packs], Map map) {
  ROWFUSE_UNROLL
  for (int i = 0; i < Packs * pack_size; ++i) {
    float& value = values[i / pack_size][i % pack_size];
    value = map(value);
  }
}

/// What a stage makes of pack `p`.
template <class S, class State, class Fetched, class Tile>
ROWFUSE_HOST_DEVICE auto map_pack(const S& stage, const State& state, const Fetched& fetched,
                                  const Tile& tile, int p, const float8& values) {
  return with_items(fetched.operands, [&](const auto&... operands) {
    return stage.map(state, values, operands.pack(tile, p)...);
  });
}

template <class S, class State, class Fetched, class Team, class Tile>
ROWFUSE_HOST_DEVICE void run_sink(const S& stage, [[maybe_unused]] const State& state,
                                  const Fetched& fetched, [[maybe_unused]] Team& team,
                                  const Tile& tile, typename Tile::Values& values) {
  using Element = ::cuda::std::remove_reference_t<decltype(*fetched.target)>;
  constexpr int stageable = stageable_packs<Pack<Element, pack_size>>;
  constexpr bool may_stage = !Tile::aligned && Team::has_staging && stageable > 0;
  // NOLINTNEXTLINE(misc-const-correctness): written only where it may stage.
  [[maybe_unused]] Pack<Element, pack_size> packs[Tile::packs];
  const auto write = [&](int p, const auto& with_state, const auto& with_operands) {
    const auto pack = map_pack(stage, with_state, with_operands, tile, p, values[p]);
    if constexpr (may_stage) {
      packs[p] = kept_in_words(pack);
    } else {
      tile.store(fetched.target, p, pack);
    }
  };
  if constexpr (S::group_cols > 0) {
    const auto fit = [&](const Group& group, const auto& statistic) {
      return stage.fit_group(group, statistic, item<0>(fetched.operands).pack(tile, 0));
    };
    for_each_group<S::group_cols>(team, tile.ready_for(values, stage.statistic()), fetched, values,
                                  stage.statistic(), fit,
                                  [&](int p, const auto& fitted) { write(p, fitted, fetched); });
  } else if constexpr (S::measures && Team::holds_square) {
    const auto with_scale = measure_square(stage, fetched, team, tile, values);
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; ++p) write(p, state, with_scale);
  } else {
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; ++p) write(p, state, fetched);
  }
  if constexpr (may_stage) {
    constexpr int at_once = stageable > 1 ? 2 : 1;
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; p += at_once) {
      store_staged<at_once>(step_by(fetched.target, tile.offset(p)), packs + p, tile.left(p),
                            tile.lanes());
    }
  }
}

/// Brings finite values within `limit`. The second term brings back Inf, and is otherwise lost.
template <int Packs>
ROWFUSE_HOST_DEVICE void saturate_finite(float8 (&values)[Packs], float limit) {
  adjust_values(values, [=](float value) {
    return exact::fma(value, 0x1p-149F, exact::saturate(value, limit));
  });
}

/// Maps or writes a fetched tile. Sinks run only if `Write`. `decoded` tracks whether the values
/// are still those of a source that `decodes`.
template <bool Write, class S, class State, class Fetched, class Team, class Tile>
ROWFUSE_HOST_DEVICE void apply_stage(const S& stage, const State& state, const Fetched& fetched,
                                     [[maybe_unused]] const RowPass<Team>& pass, const Tile& tile,
                                     typename Tile::Values& values, bool& decoded) {
  decoded = S::decodes || (decoded && (S::keeps_values || S::is_sink));
  if constexpr (!S::is_sink) {
    if (S::largest > 0 && decoded) saturate_finite(values, S::largest);
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; ++p) {
      values[p] = map_pack(stage, state, fetched, tile, p, values[p]);
    }
  } else if constexpr (Write) {
    const Tile own = tile.only_if(fetched.present);
    typename Tile::Values narrowed;
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; ++p) narrowed[p] = values[p];
    if (S::largest > 0 && decoded) saturate_finite(narrowed, S::largest);
    if (!pass.measuring) {
      run_sink(stage, state, fetched, pass.team, own, narrowed);
    } else if constexpr (S::measures && !Team::holds_square) {
      measure_tile(stage, fetched, pass.team, own, narrowed);
    }
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

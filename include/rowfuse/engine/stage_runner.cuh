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
template <class TeamType, class AcrossType = None>
struct RowPass {
  using Team = TeamType;
  using Across = AcrossType;

  Team& team;
  RowWidth width;
  /// Sinks write nothing, but raise the scales that rows share.
  bool measuring;
  /// Each warp, with four packs a thread, does the work of two warps of the plan.
  bool doubled = false;
  /// Spends an instruction a value so that no branch changes them, which lets them stay packed.
  bool saves_registers = false;
  /// Takes what goes on to other rows: column sums, or the packs to transpose.
  Across across{};

  template <class Other>
  ROWFUSE_HOST_DEVICE RowPass<Other, Across> by(Other& other) const {
    return {other, width, measuring, false, false, across};
  }
};

/// What one stage's reductions left of one row.
struct alignas(16) StateRecord {
  Line adjustment;
  unsigned char state[24];
};

/// In a reduction, `of(values, operand packs...)` gives the pack of items to accumulate.
template <class Function>
struct PackMap {
  Function of;
};

/// A row as a reducing stage sees it. `accumulate(worker, statistic, map)` gives a thread's state.
template <class Team, class Opened, class Accumulate, class Adjust, class Keep>
class RowHandle {
 public:
  ROWFUSE_HOST_DEVICE RowHandle(Team& team, const Opened& opened, bool writes, RowWidth width,
                                Accumulate accumulate, Adjust adjust, Keep keep)
      : team_(team),
        opened_(opened),
        writes_(writes),
        width_(width),
        accumulate_(accumulate),
        adjust_(adjust),
        keep_(keep) {}

  [[nodiscard]] ROWFUSE_HOST_DEVICE Index index() const { return opened_.row; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE Index cols() const { return width_.cols; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE float cols_as_float() const { return width_.as_float; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE float inverse_cols() const { return width_.inverse; }

  template <class Statistic, class Map = Unchanged>
  ROWFUSE_HOST_DEVICE auto all_reduce(const Statistic& statistic, const Map& map = {}) {
    const auto checked = checked_statistic(statistic);
    return team_.all_reduce(checked,
                            [&](Worker worker) { return accumulate_(worker, checked, map); });
  }

  /// The statistic of the items that `items_of(values, operand packs...)` makes of each pack.
  template <class Statistic, class Function>
  ROWFUSE_HOST_DEVICE auto all_reduce_packs(const Statistic& statistic, const Function& items_of) {
    return team_.all_reduce(statistic, [&](Worker worker) {
      return accumulate_(worker, statistic, PackMap<Function>{items_of});
    });
  }

  /// An operand that has one value for the row.
  template <int I>
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto operand() const {
    return item<I>(opened_.operands).value;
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
    if (writes_ && team_.leads()) output.data()[index()] = value;
  }

 private:
  Team& team_;
  const Opened& opened_;
  bool writes_;
  RowWidth width_;
  Accumulate accumulate_;
  Adjust adjust_;
  Keep keep_;
};

template <class S, class Opened, class Pass, class Accumulate, class Adjust, class Keep>
ROWFUSE_HOST_DEVICE auto reduce_stage([[maybe_unused]] const S& stage,
                                      [[maybe_unused]] const Opened& opened,
                                      [[maybe_unused]] const Pass& pass,
                                      [[maybe_unused]] Accumulate accumulate,
                                      [[maybe_unused]] Adjust adjust, [[maybe_unused]] Keep keep) {
  [[maybe_unused]] const bool writes = opened.present && !pass.measuring;
  if constexpr (S::records_state) {
    StateRecord record{};
    const auto adjust_both = [&](Line line) { adjust(record.adjustment = line); };
    RowHandle<typename Pass::Team, Opened, Accumulate, decltype(adjust_both), Keep> handle(
        pass.team, opened, writes, pass.width, accumulate, adjust_both, keep);
    const auto state = stage.reduce(handle);
    static_assert(sizeof state <= sizeof record.state && alignof(decltype(state)) <= sizeof(Line),
                  "rowfuse: before rf::transposed, a rule returns a functor of up to 24 bytes");
    memcpy(record.state, &state, sizeof state);
    handle.store(stage.records, record);
    return state;
  } else if constexpr (S::reduces) {
    RowHandle<typename Pass::Team, Opened, Accumulate, Adjust, Keep> handle(
        pass.team, opened, writes, pass.width, accumulate, adjust, keep);
    return stage.reduce(handle);
  } else {
    return NoState{};
  }
}

/// What `map` makes of pack `p` and the operands that go with it.
template <class Map, class Fetched, class Tile>
ROWFUSE_HOST_DEVICE auto with_operands(const Map& map, const Fetched& fetched, const Tile& tile,
                                       int p, const float8& values) {
  return with_items(fetched.operands, [&](const auto&... operands) {
    return map(values, operands.pack(tile, p)...);
  });
}

template <class Map>
inline constexpr bool is_pack_map = false;
template <class Function>
inline constexpr bool is_pack_map<PackMap<Function>> = true;

/// The statistic of a PackMap's items.
template <class Statistic, class Map, class Fetched, class Tile>
ROWFUSE_HOST_DEVICE auto accumulate_items(const Statistic& statistic, const Map& map,
                                          const Fetched& fetched, const Tile& tile,
                                          const typename Tile::Values& values, bool doubled) {
  decltype(with_operands(map.of, fetched, tile, 0, values[0])) items[Tile::packs];
  ROWFUSE_UNROLL
  for (int p = 0; p < Tile::packs; ++p)
    items[p] = with_operands(map.of, fetched, tile, p, values[p]);
  return tile.accumulate(items, statistic, Unchanged{}, doubled);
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

template <class S, class State, class Fetched, class Pass, class Tile>
ROWFUSE_HOST_DEVICE void run_sink(const S& stage, [[maybe_unused]] const State& state,
                                  const Fetched& fetched, [[maybe_unused]] const Pass& pass,
                                  const Tile& tile, typename Tile::Values& values) {
  using Team = typename Pass::Team;
  [[maybe_unused]] Team& team = pass.team;
  using Element = ::cuda::std::remove_reference_t<decltype(*fetched.target)>;
  constexpr int stageable = stageable_packs<Pack<Element, pack_size>>;
  constexpr bool may_stage =
      writes_matrix<S> && !Tile::aligned && Team::has_staging && stageable > 0;
  // NOLINTNEXTLINE(misc-const-correctness): written only where it may stage.
  [[maybe_unused]] Pack<Element, pack_size> packs[Tile::packs];
  const auto write = [&](int p, const auto& with_state, const auto& operands) {
    [[maybe_unused]] const auto pack = map_pack(stage, with_state, operands, tile, p, values[p]);
    if constexpr (S::transposes && !::cuda::std::is_same_v<typename Pass::Across, None>) {
      const Index col = fetched.col + tile.offset(p);
      if (tile.holds(p)) pass.across.at(col).put(fetched.row, col, pack);
    }
    if constexpr (may_stage) {
      packs[p] = kept_in_words(pack);
    } else if constexpr (writes_matrix<S>) {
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

/// The sums of padding mean nothing, and are never read.
template <class S, class State, class Fetched, class Pass, class Tile>
ROWFUSE_HOST_DEVICE void add_to_columns(const S& stage, const State& state, const Fetched& fetched,
                                        const Pass& pass, const Tile& tile,
                                        const typename Tile::Values& values) {
  if constexpr (!::cuda::std::is_same_v<typename Pass::Across, None>) {
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; ++p) {
      pass.across.update(tile, p, fetched.col, [&](auto& sums) {
        with_operands([&](const auto&... packs) { stage.add_to_columns(sums, state, packs...); },
                      fetched, tile, p, values[p]);
      });
    }
  }
}

/// Maps or writes a fetched tile. Sinks run only if `Write`. `decoded` tracks whether the values
/// are still those of a source that `decodes`.
template <bool Write, class S, class State, class Fetched, class Pass, class Tile>
ROWFUSE_HOST_DEVICE void apply_stage(const S& stage, const State& state, const Fetched& fetched,
                                     [[maybe_unused]] const Pass& pass, const Tile& tile,
                                     typename Tile::Values& values, bool& decoded) {
  decoded = S::decodes || (decoded && (S::keeps_values || S::is_sink));
  if constexpr (!S::is_sink) {
    if (S::largest > 0 && decoded) saturate_finite(values, S::largest);
    if constexpr (Write && S::column_sums > 0)
      add_to_columns(stage, state, fetched, pass, tile, values);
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
      run_sink(stage, state, fetched, pass, own, narrowed);
      if constexpr (S::records_peak) record_peak(stage, fetched, own, values);
    } else if constexpr (S::measures && !Pass::Team::holds_square) {
      measure_tile(stage, fetched, pass.team, own, narrowed);
    }
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

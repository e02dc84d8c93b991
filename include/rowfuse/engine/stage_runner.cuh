// Maps or writes a tile by one stage, wherever the row lives.
#pragma once

#include <cuda/std/type_traits>

#include "../collective/block_teams.cuh"
#include "../collective/lanes_store.cuh"
#include "../collective/staged_store.cuh"
#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../core/tuple.cuh"
#include "../core/views.cuh"
#include "../numeric/exact.cuh"
#include "../numeric/statistics.cuh"
#include "group_runner.cuh"
#include "recorded_peak.cuh"
#include "row_handle.cuh"
#include "shared_scales.cuh"
#include "tile.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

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

/// The statistic of `map(value)` over a tile, or of a PackMap's items. Only those call `fetch()`,
/// for the operands.
template <class Statistic, class Map, class Fetch, class Tile>
ROWFUSE_HOST_DEVICE auto accumulate_mapped(const Statistic& statistic, const Map& map,
                                           [[maybe_unused]] Fetch fetch, const Tile& tile,
                                           typename Tile::Values& values, bool doubled) {
  if constexpr (is_pack_map<Map>) {
    const auto& fetched = fetch();
    decltype(with_operands(map.of, fetched, tile, 0, values[0])) items[Tile::packs];
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; ++p)
      items[p] = with_operands(map.of, fetched, tile, p, values[p]);
    return tile.accumulate(items, statistic, Unchanged{}, doubled);
  } else {
    return tile.ready_for(values, statistic, map).accumulate(values, statistic, map, doubled);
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
  return with_operands([&](const auto&... packs) { return stage.map(state, packs...); }, fetched,
                       tile, p, values);
}

/// Whether a team stores a tile's packs of `T` together, by `store_together`.
template <class Team, class Tile, class T>
inline constexpr bool stores_together =
    Tile::shifts && (::cuda::std::is_same_v<Team, SquareRowTeam<8>> ||
                     (Team::has_staging && stageable_packs<Pack<T, pack_size>> > 0));

template <class Team, class Tile, class T>
ROWFUSE_DEVICE void store_together(const Tile& tile, T* first,
                                   const Pack<T, pack_size> (&packs)[Tile::packs]) {
  if constexpr (Team::has_staging) {
    constexpr int at_once = stageable_packs<Pack<T, pack_size>> > 1 ? 2 : 1;
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; p += at_once)
      store_staged<at_once>(step_by(first, tile.offset(p)), packs + p, tile.left(p), tile.lanes());
  } else {
    store_by_lanes<Team::width>(first, packs, tile.left(0));
  }
}

template <class S, class State, class Fetched, class Pass, class Tile>
ROWFUSE_HOST_DEVICE void run_sink(const S& stage, [[maybe_unused]] const State& state,
                                  const Fetched& fetched, [[maybe_unused]] const Pass& pass,
                                  const Tile& tile, typename Tile::Values& values) {
  using Team = typename Pass::Team;
  using Element = ::cuda::std::remove_reference_t<decltype(*fetched.target)>;
  constexpr bool together = writes_matrix<S> && stores_together<Team, Tile, Element>;
  // NOLINTNEXTLINE(misc-const-correctness): written only where they are stored together.
  [[maybe_unused]] Pack<Element, pack_size> packs[Tile::packs];
  const auto write = [&](int p, const auto& with_state, const auto& operands) {
    [[maybe_unused]] const auto pack = map_pack(stage, with_state, operands, tile, p, values[p]);
    if constexpr (S::transposes && !::cuda::std::is_same_v<typename Pass::Across, None>) {
      const Index col = fetched.col + tile.offset(p);
      if (tile.holds(p)) pass.across.at(col).put(fetched.row, col, pack);
    }
    if constexpr (together) {
      packs[p] = kept_in_words(pack);
    } else if constexpr (writes_matrix<S>) {
      tile.store(fetched.target, p, pack);
    }
  };
  if constexpr (S::group_cols > 0) {
    const auto fit = [&](const Group& group, const auto& statistic) {
      return stage.fit_group(group, statistic, item<0>(fetched.operands).pack(tile, 0));
    };
    for_each_group<S::group_cols>(pass.team, tile.ready_for(values, stage.statistic()), fetched,
                                  values, stage.statistic(), fit,
                                  [&](int p, const auto& fitted) { write(p, fitted, fetched); });
  } else {
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; ++p) write(p, state, fetched);
  }
  if constexpr (together) store_together<Team>(tile, fetched.target, packs);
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

/// A sink's operands, with a scale that it measures if the team holds all of its scope.
template <class S, class Fetched, class Team, class Tile>
ROWFUSE_HOST_DEVICE decltype(auto) with_scope_measured(
    [[maybe_unused]] const S& stage, const Fetched& fetched, [[maybe_unused]] Team& team,
    [[maybe_unused]] const Tile& tile, [[maybe_unused]] const typename Tile::Values& values) {
  if constexpr (S::measures && Team::holds_scope) {
    return measure_scope(stage, fetched, team, tile, values);
  } else {
    return fetched;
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
      // A row that an index skips has zeros for its late weights too.
      values[p] = map_pack(stage, state, fetched, tile.only_if(!S::indexed || fetched.present), p,
                           values[p]);
    }
  } else if constexpr (Write) {
    const Tile own = tile.only_if(fetched.present);
    typename Tile::Values narrowed;
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; ++p) narrowed[p] = values[p];
    if (S::largest > 0 && decoded) saturate_finite(narrowed, S::largest);
    if (!pass.measuring) {
      run_sink(stage, state, with_scope_measured(stage, fetched, pass.team, own, narrowed), pass,
               own, narrowed);
      if constexpr (S::records_peak) record_peak(stage, fetched, pass, own, values);
    } else if constexpr (S::measures && !Pass::Team::holds_scope) {
      measure_tile(stage, fetched, pass.team, own, narrowed);
    }
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

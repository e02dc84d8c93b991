// Runs one stage, wherever the row lives.
#pragma once

#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../core/tuple.cuh"
#include "../core/views.cuh"
#include "../numeric/exact.cuh"
#include "../numeric/line.cuh"
#include "../numeric/statistics.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

struct RowWidth {
  Index cols;
  float as_float;
  float inverse;

  ROWFUSE_HOST_DEVICE explicit RowWidth(Index count)
      : cols(count), as_float(static_cast<float>(count)), inverse(exact::reciprocal(as_float)) {}
};

struct Unchanged {
  ROWFUSE_HOST_DEVICE float operator()(float value) const { return value; }
};

/// A row as a reducing stage sees it. `accumulate(thread, statistic, map)` gives a thread's state.
template <class Team, class Accumulate, class Adjust>
class RowHandle {
 public:
  ROWFUSE_HOST_DEVICE RowHandle(Team& team, Index index, RowWidth width, Accumulate accumulate,
                                Adjust adjust)
      : team_(team), index_(index), width_(width), accumulate_(accumulate), adjust_(adjust) {}

  [[nodiscard]] ROWFUSE_HOST_DEVICE Index index() const { return index_; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE Index cols() const { return width_.cols; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE float cols_as_float() const { return width_.as_float; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE float inverse_cols() const { return width_.inverse; }

  template <class Statistic, class Map = Unchanged>
  ROWFUSE_HOST_DEVICE auto all_reduce(const Statistic& statistic, const Map& map = {}) {
    const auto checked = checked_statistic(statistic);
    return team_.all_reduce(checked, [&](int thread) { return accumulate_(thread, checked, map); });
  }

  /// Maps the values before the stage's own `map` sees them, at no cost to rows that do not call
  /// it. At most once, after the last `all_reduce`, and not in a sink.
  ROWFUSE_HOST_DEVICE void adjust(Line line) const { adjust_(line); }

  /// Writes this row's element of an output. Call it after an `all_reduce`, by when every thread
  /// has read the operands that it may overwrite.
  template <class T>
  ROWFUSE_HOST_DEVICE void store(const PerRow<T>& output, T value) const {
    if (team_.leads()) output.data()[index_] = value;
  }

 private:
  Team& team_;
  Index index_;
  RowWidth width_;
  Accumulate accumulate_;
  Adjust adjust_;
};

template <class S, class Team, class Accumulate, class Adjust>
ROWFUSE_HOST_DEVICE auto reduce_stage([[maybe_unused]] const S& stage, [[maybe_unused]] Team& team,
                                      [[maybe_unused]] Index row, [[maybe_unused]] RowWidth width,
                                      [[maybe_unused]] Accumulate accumulate,
                                      [[maybe_unused]] Adjust adjust) {
  if constexpr (S::reduces) {
    RowHandle<Team, Accumulate, Adjust> handle(team, row, width, accumulate, adjust);
    return stage.reduce(handle);
  } else {
    return NoState{};
  }
}

template <int Packs>
ROWFUSE_HOST_DEVICE void adjust_values(float8 (&values)[Packs], Line line) {
  ROWFUSE_UNROLL
  for (int i = 0; i < Packs * pack_size; ++i) {
    float& value = values[i / pack_size][i % pack_size];
    value = line(value);
  }
}

/// Maps or writes a tile that lies `col` columns past the cursors. Sinks run only if `Write`.
template <bool Write, class S, class State, class Fetched, class Tile>
ROWFUSE_HOST_DEVICE void apply_stage(const S& stage, const State& state, const Fetched& fetched,
                                     const Tile& tile, [[maybe_unused]] Index col,
                                     typename Tile::Values& values) {
  ROWFUSE_UNROLL
  for (int p = 0; p < Tile::packs; ++p) {
    [[maybe_unused]] const auto result = [&](const auto&... operands) {
      return stage.map(state, values[p], operands.pack(tile, p)...);
    };
    if constexpr (!S::is_sink) {
      values[p] = with_items(fetched.operands, result);
    } else if constexpr (Write) {
      tile.store(fetched.target + col, p, with_items(fetched.operands, result));
    }
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

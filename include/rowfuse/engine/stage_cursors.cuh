// The cursors of all stages of a pipeline, through the three steps of cursors.cuh.
#pragma once

#include <cuda/std/type_traits>

#include "../collective/dependent_launch.cuh"
#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../core/tuple.cuh"
#include "cursors.cuh"
#include "table_cursors.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// An element of the pipeline's matrix.
struct Position {
  Index row;
  Index col;
  Index cols;
};

/// The first `teams` prefetch what lies `bytes` past their own part of each matrix that they read.
struct LookAhead {
  static constexpr int max_matrices = 4;

  Index teams;
  Index rows;
  Index bytes[max_matrices];
};

template <class Cursor>
inline constexpr bool reads_matrix = false;
template <class T>
inline constexpr bool reads_matrix<PackCursor<T, false>> = true;

/// All teams meet a new block's scale at once, and would all wait for it.
template <class Cursor>
inline constexpr bool reads_blocks = false;
template <class T>
inline constexpr bool reads_blocks<GroupCursor<const T, block_side, block_side>> = true;

/// Stops the compiler from moving address arithmetic to its first use, past the wait for the
/// previous kernel, where it would add to the latency.
ROWFUSE_DEVICE void keep_address(const void* address) { asm volatile("" ::"l"(address)); }

/// One stage's operands at one of the three steps, and where a sink's packs go.
template <class Operands, class Target>
struct StageCursors {
  Operands operands;
  Target* target;
  /// In the stage's own views.
  Index row;
  Index col;
  /// False if an index skips the row, or it is past the last.
  bool present;

  /// The same with other operands, `by` columns further on.
  template <class Others>
  [[nodiscard]] ROWFUSE_HOST_DEVICE StageCursors<Others, Target> with(const Others& others,
                                                                      Index by = 0) const {
    return {others, step_by(target, by), row, col + by, present};
  }

  ROWFUSE_DEVICE void keep_computed() const {
    keep_address(target);
    for_each_item(operands, [](const auto& cursor) { keep_address(cursor.address()); });
  }

  template <class Tile>
  ROWFUSE_DEVICE void prefetch(const Tile& tile, bool weights) const {
    for_each_item(operands, [&](const auto& cursor) { cursor.prefetch(tile, weights); });
  }

  /// The matrices alone, `by` columns further on.
  template <class Tile>
  ROWFUSE_DEVICE void prefetch_along(const Tile& tile, Index by) const {
    for_each_item(operands, [&]([[maybe_unused]] auto cursor) {
      if constexpr (reads_matrix<decltype(cursor)>) {
        cursor.first = step_by(cursor.first, by);
        cursor.prefetch(tile.only_if(present), /*weights=*/false);
      }
    });
  }

  /// `matrices` counts those of the stages so far.
  template <class Tile>
  ROWFUSE_DEVICE void look_ahead(const Tile& tile, const LookAhead& ahead, int& matrices) const {
    for_each_item(operands, [&]([[maybe_unused]] auto cursor) {
      if constexpr (reads_matrix<decltype(cursor)>) {
        if (matrices == LookAhead::max_matrices) return;
        cursor.first = reinterpret_cast<decltype(cursor.first)>(
            reinterpret_cast<const char*>(cursor.first) + ahead.bytes[matrices++]);
        cursor.prefetch(tile, /*weights=*/false);
      } else if constexpr (reads_blocks<decltype(cursor)>) {
        cursor.row += ahead.rows;
        cursor.prefetch(tile, /*weights=*/false);
      }
    });
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE auto open() const {
    return with(map_items(operands, [&](const auto& cursor) { return cursor.open(present); }));
  }

  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto fetch(const Tile& tile, Index by) const {
    const Tile own = tile.only_if(present);
    return with(map_items(operands, [&](const auto& cursor) { return cursor.fetch(own, by); }), by);
  }
};

/// A stage's cursors at `position`, which is row `row` of its own views.
template <class S>
ROWFUSE_HOST_DEVICE auto cursors_of(const S& stage, Position position, int ordinal, Index row,
                                    bool present) {
  auto operands = map_items(stage.operands(), [&](const auto& view) {
    if constexpr (::cuda::std::is_same_v<decltype(view), const RandomSource&>) {
      return NoiseCursor{
          view, static_cast<NoiseCursor::Wide>(position.row * position.cols + position.col),
          static_cast<NoiseCursor::Wide>(ordinal)};
    } else {
      return cursor_at(view, row, position.col);
    }
  });
  if constexpr (writes_matrix<S>) {
    const auto output = item<0>(stage.outputs());
    return StageCursors<decltype(operands), typename decltype(output)::value_type>{
        operands, step_by(output.row(row), position.col), row, position.col, present};
  } else {
    return StageCursors<decltype(operands), char>{operands, nullptr, row, position.col, present};
  }
}

/// The addresses of an indexed stage are known only once its index has been read.
template <class S>
struct IndexedCursors {
  const S& stage;
  Position position;
  int ordinal;
  bool present;

  ROWFUSE_DEVICE void keep_computed() const { keep_address(stage.row_map.entry_of(position.row)); }

  template <class Tile>
  ROWFUSE_DEVICE void prefetch(const Tile& /*tile*/, bool /*weights*/) const {
    if (threadIdx.x == 0 && present) prefetch_to_l2(stage.row_map.entry_of(position.row));
  }

  template <class Tile>
  ROWFUSE_DEVICE void look_ahead(const Tile& /*tile*/, const LookAhead& /*ahead*/,
                                 int& /*matrices*/) const {}

  [[nodiscard]] ROWFUSE_HOST_DEVICE auto open() const {
    const Index row = present ? stage.row_map.resolve(position.row) : -1;
    return cursors_of(stage, position, ordinal, row < 0 ? 0 : row, row >= 0).open();
  }
};

/// Of a view, a stage or a tuple of either.
template <class T, class = void>
inline constexpr int noise_sources = int{::cuda::std::is_same_v<T, RandomSource>};
template <class S>
inline constexpr int noise_sources<S, ::cuda::std::enable_if_t<is_stage<S>>> =
    noise_sources<decltype(::cuda::std::declval<S>().operands())>;
template <class... Ts>
inline constexpr int noise_sources<Tuple<Ts...>> = (0 + ... + noise_sources<Ts>);

/// A row that is not `present` reads as zeros, and writes nothing.
template <class Stages>
ROWFUSE_HOST_DEVICE auto cursors_at(const Stages& stages, Position position, bool present = true) {
  if (!present) position.row = 0;  // Late weights and users' rules read all the same.
  int noisy_stages = 0;
  return map_items(stages, [&](const auto& stage) {
    using S = ::cuda::std::decay_t<decltype(stage)>;
    const int ordinal = noisy_stages;
    noisy_stages += noise_sources<S>;
    if constexpr (S::indexed) {
      return IndexedCursors<S>{stage, position, ordinal, present};
    } else {
      return cursors_of(stage, position, ordinal, position.row, present);
    }
  });
}

template <class Cursors>
ROWFUSE_DEVICE void keep_computed(const Cursors& cursors) {
  for_each_item(cursors, [](const auto& stage) { stage.keep_computed(); });
}

/// Starts to bring a tile's operands into L2; those that all rows share only if `weights`.
template <class Cursors, class Tile>
ROWFUSE_DEVICE void prefetch_operands(const Cursors& cursors, const Tile& tile, bool weights) {
  for_each_item(cursors, [&](const auto& stage) { stage.prefetch(tile, weights); });
}

template <class Cursors, class Tile>
ROWFUSE_DEVICE void prefetch_ahead(const Cursors& cursors, const Tile& tile,
                                   const LookAhead& ahead) {
  int matrices = 0;
  for_each_item(cursors, [&](const auto& stage) { stage.look_ahead(tile, ahead, matrices); });
}

template <class Cursors>
ROWFUSE_HOST_DEVICE auto open_operands(const Cursors& cursors) {
  return map_items(cursors, [](const auto& stage) { return stage.open(); });
}

/// Issues the loads of all stages, `col` columns past the cursors, before any stage runs. That
/// hides their latency, and lets every operand see memory as it was before the launch.
template <class Opened, class Tile>
ROWFUSE_HOST_DEVICE auto fetch_operands(const Opened& opened, const Tile& tile, Index col) {
  return map_items(opened, [&](const auto& stage) { return stage.fetch(tile, col); });
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

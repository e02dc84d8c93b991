// Cursors for tables and for column numbers. cursors.cuh says what a cursor is.
#pragma once

#include <cuda/std/type_traits>

#include "../collective/pack_io.cuh"
#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../core/tables.cuh"
#include "cursors.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Columns that the map does not cover read as zero.
template <class T, class Columns>
struct MappedCursor {
  using Run = RawPack<T, Columns::run>;

  const T* row;
  Columns columns;
  unsigned first_col;
  /// Of the first pack. Tables are small, so the others are then mostly in L1, and wait until their
  /// stage runs.
  Run fetched;

  [[nodiscard]] ROWFUSE_DEVICE const T* address() const { return row; }
  template <class Tile>
  ROWFUSE_DEVICE void prefetch(const Tile& tile, bool /*weights*/) const {
    if (threadIdx.x == 0 && tile.holds(0)) prefetch_to_l2(row);
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE MappedCursor open(bool /*present*/) const { return *this; }
  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE MappedCursor fetch([[maybe_unused]] const Tile& tile,
                                                       Index col) const {
    const unsigned first = first_col + static_cast<unsigned>(col);
    return {row, columns, first, load_run(first, Tile::aligned && tile.holds(0))};
  }

  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE Pack<T, pack_size> pack(const Tile& tile, int p) const {
    const unsigned col = first_col + tile.offset(p);
    Pack<T, pack_size> values{};
    if constexpr (Tile::aligned) {
      const auto run =
          bits_as<Pack<T, Columns::run>>(p == 0 ? fetched : load_run(col, tile.holds(p)));
      ROWFUSE_UNROLL
      for (int i = 0; i < pack_size; ++i) values[i] = run[i * Columns::run / pack_size];
    } else {
      if constexpr (Columns::run == 1) {
        if (columns.width >= pack_size) return of_two_channels(col, tile.left(p));
      }
      ROWFUSE_UNROLL
      for (int i = 0; i < pack_size; ++i) {
        if (tile.holds(p, i) && columns.covers(col + i)) values[i] = row[columns.source(col + i)];
      }
    }
    return values;
  }

 private:
  /// `left` counts the columns from `col` to the row's end.
  [[nodiscard]] ROWFUSE_HOST_DEVICE Pack<T, pack_size> of_two_channels(unsigned col,
                                                                       int left) const {
    const unsigned channel = columns.source(col);
    const auto own = static_cast<int>((channel + 1) * static_cast<unsigned>(columns.width) - col);
    const T first = left > 0 ? row[channel] : T{};
    if (own >= pack_size || own >= left) return broadcast<pack_size>(first);
    const T second = row[channel + 1];
    Pack<T, pack_size> values;
    ROWFUSE_UNROLL
    for (int i = 0; i < pack_size; ++i) values[i] = i < own ? first : second;
    return values;
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE Run load_run(unsigned col, bool held) const {
    Run run{};
    if (held && columns.covers(col)) run = load_raw<Columns::run>(row + columns.source(col));
    return run;
  }
};

template <class T, class Columns>
ROWFUSE_HOST_DEVICE auto cursor_at(const Table<T, Columns>& view, Index row, Index col) {
  const T* const first = view.matrix.row(view.rows.source(row));
  if constexpr (::cuda::std::is_same_v<Columns, SameColumns>) {
    return PackCursor<T, true>{step_by(first, col), false};
  } else {
    return MappedCursor<T, Columns>{first, view.columns, static_cast<unsigned>(col), {}};
  }
}

/// A pack's first column, and whether every view's packs are whole.
template <bool Aligned>
struct PackColumn {
  static constexpr bool aligned = Aligned;
  unsigned first;
};

struct ColumnCursor {
  unsigned first_col;

  [[nodiscard]] ROWFUSE_DEVICE const void* address() const { return nullptr; }
  template <class Tile>
  ROWFUSE_DEVICE void prefetch(const Tile& /*tile*/, bool /*weights*/) const {}
  [[nodiscard]] ROWFUSE_HOST_DEVICE ColumnCursor open(bool /*present*/) const { return *this; }
  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE ColumnCursor fetch(const Tile& /*tile*/, Index col) const {
    return {first_col + static_cast<unsigned>(col)};
  }
  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE PackColumn<Tile::aligned> pack(const Tile& tile, int p) const {
    return {first_col + tile.offset(p)};
  }
};

ROWFUSE_HOST_DEVICE ColumnCursor cursor_at(ColumnNumbers /*view*/, Index /*row*/, Index col) {
  return {static_cast<unsigned>(col)};
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

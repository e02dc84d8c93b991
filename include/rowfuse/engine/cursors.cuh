// How views reach stages. A cursor is a view's address for one row, and goes through three steps:
//
//   cursor_at      address arithmetic only, so that it can run before the previous kernel ends
//   open           reads what is the same for the whole row
//   fetch          reads a tile; the result's `pack(tile, p)` is what a stage gets
#pragma once

#include "../collective/dependent_launch.cuh"
#include "../collective/pack_io.cuh"
#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../core/tuple.cuh"
#include "../core/views.cuh"
#include "../numeric/cast.cuh"
#include "../numeric/pack.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// One value for the whole row.
template <class T>
struct Uniform {
  T value;

  [[nodiscard]] ROWFUSE_DEVICE const T* address() const { return nullptr; }
  template <class Tile>
  ROWFUSE_DEVICE void prefetch(const Tile& /*tile*/, bool /*weights*/) const {}
  [[nodiscard]] ROWFUSE_HOST_DEVICE Uniform open() const { return *this; }
  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE Uniform fetch(const Tile& /*tile*/, Index /*col*/) const {
    return *this;
  }
  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE Pack<T, pack_size> pack(const Tile& /*tile*/, int /*p*/) const {
    return broadcast<pack_size>(value);
  }
};

template <class T>
struct UniformCursor {
  const T* element;

  [[nodiscard]] ROWFUSE_DEVICE const T* address() const { return element; }
  template <class Tile>
  ROWFUSE_DEVICE void prefetch(const Tile& /*tile*/, bool /*weights*/) const {
    if (threadIdx.x == 0) prefetch_to_l2(element);
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE Uniform<T> open() const { return {*element}; }
};

template <class T, int Packs>
struct FetchedPacks {
  RawPack<T, pack_size> raw[Packs];

  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE Pack<T, pack_size> pack(const Tile& /*tile*/, int p) const {
    return bits_as<Pack<T, pack_size>>(raw[p]);
  }
};

/// A value for each column. `Shared` says that all rows read the same ones.
template <class T, bool Shared>
struct PackCursor {
  const T* first;

  [[nodiscard]] ROWFUSE_DEVICE const T* address() const { return first; }
  template <class Tile>
  ROWFUSE_DEVICE void prefetch(const Tile& tile, bool weights) const {
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; ++p) {
      if ((weights || !Shared) && tile.holds(p)) prefetch_to_l2(first + tile.offset(p));
    }
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE PackCursor open() const { return *this; }

  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto fetch([[maybe_unused]] const Tile& tile, Index col) const {
    // Weights are never written and mostly in L1, so a large tile saves the registers and reads
    // them when their stage runs.
    if constexpr (Shared && Tile::packs > 2) {
      return PackCursor{first + col};
    } else {
      FetchedPacks<T, Tile::packs> fetched;
      ROWFUSE_UNROLL
      for (int p = 0; p < Tile::packs; ++p) fetched.raw[p] = tile.load(first + col, p);
      return fetched;
    }
  }

  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE Pack<T, pack_size> pack(const Tile& tile, int p) const {
    return bits_as<Pack<T, pack_size>>(tile.load(first, p));
  }
};

template <class T>
ROWFUSE_HOST_DEVICE PackCursor<T, false> cursor_at(const Matrix<const T>& view, Index row,
                                                   Index col) {
  return {view.row(row) + col};
}

template <class T, Per Scope>
ROWFUSE_HOST_DEVICE auto cursor_at(const Vector<const T, Scope>& view, [[maybe_unused]] Index row,
                                   [[maybe_unused]] Index col) {
  if constexpr (Scope == Per::column) {
    return PackCursor<T, true>{view.data() + col};
  } else {
    return UniformCursor<T>{view.data() + (Scope == Per::row ? row : 0)};
  }
}

ROWFUSE_HOST_DEVICE Uniform<float> cursor_at(float constant, Index /*row*/, Index /*col*/) {
  return {constant};
}

/// What the engine holds for one stage: its operands at one of the three steps, and where a sink's
/// packs go.
template <class Operands, class Target>
struct StageCursors {
  Operands operands;
  Target* target;
};

template <class Operands, class Target>
ROWFUSE_HOST_DEVICE StageCursors<Operands, Target> stage_cursors(const Operands& operands,
                                                                 Target* target) {
  return {operands, target};
}

template <class Stages>
ROWFUSE_HOST_DEVICE auto cursors_at(const Stages& stages, Index row, Index col) {
  return map_items(stages, [=](const auto& stage) {
    const auto operands =
        map_items(stage.operands(), [=](const auto& view) { return cursor_at(view, row, col); });
    if constexpr (::cuda::std::decay_t<decltype(stage)>::is_sink) {
      return stage_cursors(operands, item<0>(stage.outputs()).row(row) + col);
    } else {
      return stage_cursors(operands, static_cast<char*>(nullptr));
    }
  });
}

ROWFUSE_DEVICE void keep_address(const void* address) { asm volatile("" ::"l"(address)); }

/// Stops the compiler from moving address arithmetic to its first use, past the wait for the
/// previous kernel, where it would add to the latency.
template <class Cursors>
ROWFUSE_DEVICE void keep_computed(const Cursors& cursors) {
  for_each_item(cursors, [](const auto& stage) {
    keep_address(stage.target);
    for_each_item(stage.operands, [](const auto& cursor) { keep_address(cursor.address()); });
  });
}

/// Starts to bring a tile's operands into L2; those that all rows share only if `weights`.
template <class Cursors, class Tile>
ROWFUSE_DEVICE void prefetch_operands(const Cursors& cursors, const Tile& tile, bool weights) {
  for_each_item(cursors, [&](const auto& stage) {
    for_each_item(stage.operands, [&](const auto& cursor) { cursor.prefetch(tile, weights); });
  });
}

template <class Cursors>
ROWFUSE_HOST_DEVICE auto open_operands(const Cursors& cursors) {
  return map_items(cursors, [](const auto& stage) {
    return stage_cursors(
        map_items(stage.operands, [](const auto& cursor) { return cursor.open(); }), stage.target);
  });
}

/// Issues the loads of all stages, `col` columns past the cursors, before any stage runs. That
/// hides their latency, and lets every operand see memory as it was before the launch.
template <class Opened, class Tile>
ROWFUSE_HOST_DEVICE auto fetch_operands(const Opened& opened, const Tile& tile, Index col) {
  return map_items(opened, [&](const auto& stage) {
    return stage_cursors(
        map_items(stage.operands, [&](const auto& cursor) { return cursor.fetch(tile, col); }),
        stage.target);
  });
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

// How views reach stages. A cursor is a view's address for one row, and goes through three steps:
//
//   cursor_at      address arithmetic only, so that it can run before the previous kernel ends
//   open           reads what is the same for the whole row, or zeros if an index skips it
//   fetch          reads a tile; the result's `pack(tile, p)` is what a stage gets. Fetching
//                  that again, at column 0, reads what a CopyingTile has left for later
#pragma once

#include "../collective/dependent_launch.cuh"
#include "../collective/pack_io.cuh"
#include "../core/config.cuh"
#include "../core/random_state.cuh"
#include "../core/scale_layout.cuh"
#include "../core/stage.cuh"
#include "../core/views.cuh"
#include "../numeric/cast.cuh"
#include "../numeric/pack.cuh"
#include "../numeric/random.cuh"
#include "../numeric/window.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// One value for the whole row.
template <class T>
struct Uniform {
  T value;

  [[nodiscard]] ROWFUSE_DEVICE const T* address() const { return nullptr; }
  template <class Tile>
  ROWFUSE_DEVICE void prefetch(const Tile& /*tile*/, bool /*weights*/) const {}
  [[nodiscard]] ROWFUSE_HOST_DEVICE Uniform open(bool present) const {
    return {present ? value : T{}};
  }
  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE Uniform fetch(const Tile& /*tile*/, Index /*col*/) const {
    return *this;
  }
  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE Pack<T, pack_size> pack(const Tile& /*tile*/, int /*p*/) const {
    return broadcast<pack_size>(value);
  }
};

/// `Shared` says that all rows read the same one. Many prefetches of one line queue up.
template <class T, bool Shared>
struct UniformCursor {
  const T* element;

  [[nodiscard]] ROWFUSE_DEVICE const T* address() const { return element; }
  template <class Tile>
  ROWFUSE_DEVICE void prefetch(const Tile& /*tile*/, bool weights) const {
    if (threadIdx.x == 0 && (weights || !Shared)) prefetch_to_l2(element);
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE Uniform<T> open(bool present) const {
    return {present ? *element : T{}};
  }
};

template <class T, class Loaded, int Packs>
struct FetchedPacks {
  Loaded raw[Packs];

  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE Pack<T, pack_size> pack(const Tile& /*tile*/, int p) const {
    return bits_as<Pack<T, pack_size>>(raw[p].aligned());
  }
};

/// A value for each column. `Shared` says that all rows read the same ones.
template <class T, bool Shared>
struct PackCursor {
  const T* first;
  bool inner_row;

  [[nodiscard]] ROWFUSE_DEVICE const T* address() const { return first; }
  template <class Tile>
  ROWFUSE_DEVICE void prefetch(const Tile& tile, bool weights) const {
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; ++p) {
      if ((weights || !Shared) && tile.holds(p)) prefetch_to_l2(step_by(first, tile.offset(p)));
    }
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE PackCursor open(bool /*present*/) const { return *this; }

  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto fetch([[maybe_unused]] const Tile& tile, Index col) const {
    if constexpr (Shared && Tile::late_weights) {
      return PackCursor{step_by(first, col), inner_row};
    } else if constexpr (Tile::copies) {
      return tile.copy(step_by(first, col));
    } else {
      FetchedPacks<T, typename Tile::template Loaded<T>, Tile::packs> fetched;
      tile.load(step_by(first, col), inner_row, fetched.raw);
      return fetched;
    }
  }

  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE Pack<T, pack_size> pack(const Tile& tile, int p) const {
    return bits_as<Pack<T, pack_size>>(tile.load_whole(first, p));
  }
};

template <class T, int Packs>
struct FetchedScales {
  T scales[Packs];

  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE FetchedScales fetch(const Tile& /*tile*/, Index /*col*/) const {
    return *this;
  }
  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE Pack<T, pack_size> pack(const Tile& /*tile*/, int p) const {
    return broadcast<pack_size>(scales[p]);
  }
};

/// A value for each group. No pack straddles two.
template <class T, int Rows, int Cols>
struct GroupCursor {
  using Element = ::cuda::std::remove_const_t<T>;

  GroupView<T, Rows, Cols> view;
  Index row;
  Index first_col;

  [[nodiscard]] ROWFUSE_DEVICE const T* address() const { return nullptr; }
  template <class Tile>
  ROWFUSE_DEVICE void prefetch(const Tile& tile, bool /*weights*/) const {
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; ++p) {
      // Measured scales have just been written, and many prefetches of one line queue up.
      const Index col = first_col + tile.offset(p);
      const bool leads =
          static_cast<unsigned>(row) % Rows == 0 && static_cast<unsigned>(col) % Cols == 0;
      if (::cuda::std::is_const_v<T> && leads && tile.holds(p)) prefetch_to_l2(view.at(row, col));
    }
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE GroupCursor open(bool /*present*/) const { return *this; }

  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto fetch(const Tile& tile, Index col) const {
    FetchedScales<Element, Tile::packs> fetched{};
    ROWFUSE_UNROLL
    for (int p = 0; p < Tile::packs; ++p) {
      if (tile.holds(p)) fetched.scales[p] = *view.at(row, first_col + col + tile.offset(p));
    }
    return fetched;
  }
};

/// Random bits that depend only on an element's index in the pipeline's matrix.
struct NoiseCursor {
  using Wide = ::cuda::std::uint64_t;

  RandomSource source;
  Wide first_element;
  /// How many stages before this one draw noise. It is the subsequence's top byte.
  Wide ordinal;

  [[nodiscard]] ROWFUSE_DEVICE const void* address() const { return nullptr; }
  template <class Tile>
  ROWFUSE_DEVICE void prefetch(const Tile& /*tile*/, bool /*weights*/) const {}
  [[nodiscard]] ROWFUSE_HOST_DEVICE NoiseCursor open(bool /*present*/) const {
    return {{source.read()}, first_element, ordinal};
  }
  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE NoiseCursor fetch(const Tile& /*tile*/, Index col) const {
    return {source, first_element + col, ordinal};
  }

  template <class Tile>
  [[nodiscard]] ROWFUSE_HOST_DEVICE Noise<pack_size> pack(const Tile& tile, int p) const {
    const Wide element = first_element + tile.offset(p);
    const Wide subsequence = element / pack_size + (ordinal << 56U);
    const auto noise = draw_noise(source.value, subsequence);
    if (Tile::aligned || element % pack_size == 0) return noise;
    const Pack<Noise<pack_size>, 2> both{noise, draw_noise(source.value, subsequence + 1)};
    return bits_as<Noise<pack_size>>(
        window<4, 2>(bits_as<Pack<unsigned, 8>>(both), element % pack_size * 2));
  }
};

template <class T, int Rows, int Cols>
ROWFUSE_HOST_DEVICE GroupCursor<T, Rows, Cols> cursor_at(const GroupView<T, Rows, Cols>& view,
                                                         Index row, Index col) {
  return {view, row, col};
}

template <class T>
ROWFUSE_HOST_DEVICE PackCursor<T, false> cursor_at(const Matrix<const T>& view, Index row,
                                                   Index col) {
  // In 32 bits, which can only miss some inner rows.
  const bool inner = static_cast<unsigned>(row) - 1 < static_cast<unsigned>(view.rows()) - 2;
  return {step_by(view.row(row), col), inner && view.cols() >= pack_size};
}

template <class T, Per Scope>
ROWFUSE_HOST_DEVICE auto cursor_at(const Vector<T, Scope>& view, [[maybe_unused]] Index row,
                                   [[maybe_unused]] Index col) {
  using Element = ::cuda::std::remove_const_t<T>;
  if constexpr (Scope == Per::column) {
    return PackCursor<Element, true>{view.data() + col, false};
  } else {
    return UniformCursor<Element, Scope == Per::tensor>{view.data() +
                                                        (Scope == Per::row ? row : 0)};
  }
}

ROWFUSE_HOST_DEVICE Uniform<float> cursor_at(float constant, Index /*row*/, Index /*col*/) {
  return {constant};
}

ROWFUSE_HOST_DEVICE Uniform<None> cursor_at(None /*absent*/, Index /*row*/, Index /*col*/) {
  return {};
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

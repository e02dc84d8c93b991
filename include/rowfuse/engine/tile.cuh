// The packs of a row that one thread holds at a time.
#pragma once

#include <cuda/std/type_traits>

#include "../collective/coalesced_store.cuh"
#include "../collective/merge_tree.cuh"
#include "../collective/pack_io.cuh"
#include "../collective/shifted_io.cuh"
#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../numeric/pack.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

struct Unchanged {
  ROWFUSE_HOST_DEVICE float operator()(float value) const { return value; }
};

/// Each warp takes a contiguous run of the row and deals its packs to its lanes in turn, so that
/// every access is coalesced. `Aligned` promises that each pack is whole or absent, and that every
/// buffer is aligned for vector access.
template <int Packs, bool Aligned>
class Tile {
 public:
  static constexpr int packs = Packs;
  static constexpr bool aligned = Aligned;
  using Values = float8[Packs];

  /// The columns that a team holds at once.
  ROWFUSE_HOST_DEVICE static constexpr int capacity(int threads) {
    return threads * Packs * pack_size;
  }

  /// A thread's share of `width` columns. `lanes` of its team share a warp.
  ROWFUSE_HOST_DEVICE Tile(int width, unsigned thread, int lanes)
      : first_col_(static_cast<int>(thread / warp_size * warp_size * Packs + thread % warp_size) *
                   pack_size),
        pack_step_(lanes * pack_size),
        left_(width - first_col_) {}

  [[nodiscard]] ROWFUSE_HOST_DEVICE int first_col() const { return first_col_; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE int lanes() const {
    return static_cast<unsigned>(pack_step_) / pack_size;
  }
  /// The columns from the thread's first value to pack `p`.
  [[nodiscard]] ROWFUSE_HOST_DEVICE int offset(int p) const { return p * pack_step_; }
  /// The columns from the start of pack `p` to the row's end.
  [[nodiscard]] ROWFUSE_HOST_DEVICE int left(int p) const { return left_ - offset(p); }
  /// Whether value `i` of pack `p` is in the row and not padding.
  [[nodiscard]] ROWFUSE_HOST_DEVICE bool holds(int p, int i = 0) const {
    return left(p) > (Aligned ? 0 : i);
  }

  /// The same tile, or one that is all padding.
  [[nodiscard]] ROWFUSE_HOST_DEVICE Tile only_if(bool present) const {
    Tile tile = *this;
    if (!present) tile.left_ = -capacity(warp_size);
    tile.inner_ = inner_ && present;
    return tile;
  }

  /// Whether this is a whole warp, whose packs are whole and have room around them in every buffer.
  /// `inner_row` promises that room, and `col` is the column of the thread's first value.
  [[nodiscard]] ROWFUSE_DEVICE bool is_inner(bool inner_row, Index col) const {
    const int least = inner_row ? pack_size : 2 * pack_size;
    return lanes() == warp_size &&
           __all_sync(whole_warp, left(Packs - 1) >= least && (inner_row || col > 0)) != 0;
  }

  /// The same tile if it `is_inner`, in constants, so that the compiler drops all that deals with
  /// edges: a third of the instructions.
  [[nodiscard]] ROWFUSE_DEVICE Tile as_inner() const {
    Tile tile = *this;
    tile.pack_step_ = warp_size * pack_size;
    tile.left_ = 2 * capacity(warp_size);
    tile.inner_ = true;
    return tile;
  }

  template <class T>
  using Loaded =
      ::cuda::std::conditional_t<Aligned, RawPack<T, pack_size>, ShiftedPack<T, pack_size>>;

  /// `first` points at the thread's first value. `inner_row` says that the view has rows before and
  /// after this one. A pack of padding alone reads as zero bits.
  template <class T>
  ROWFUSE_HOST_DEVICE Loaded<T> load(const T* first, int p, [[maybe_unused]] bool inner_row) const {
    const T* const data = step_by(first, offset(p));
    if constexpr (Aligned) {
      RawPack<T, pack_size> raw{};
      if (holds(p)) raw = load_raw<pack_size>(data);
      return raw;
    } else {
      const bool within_row = first_col_ + offset(p) > 0 && left(p) >= 2 * pack_size;
      return load_shifted<pack_size>(data, Loaded<T>::shift_of(first), left(p),
                                     inner_ || inner_row || within_row);
    }
  }

  /// All threads of the team call it together.
  template <class T>
  ROWFUSE_HOST_DEVICE void store(T* first, int p, const Pack<T, pack_size>& pack) const {
    T* const data = step_by(first, offset(p));
#ifdef __CUDA_ARCH__
    if constexpr (!Aligned) {
      if (inner_) {
        store_shifted_warp(data, Loaded<T>::shift_of(first), pack);
      } else {
        store_shifted(data, Loaded<T>::shift_of(first), pack, left(p), lanes());
      }
    } else if constexpr (sizeof pack == 2 * sizeof(uint4)) {
      store_coalesced(data, pack, left(p), lanes());
    } else if (holds(p)) {
      rowfuse::store_pack(data, pack);
    }
#else
    rowfuse::store_pack(data, pack, left(p));
#endif
  }

  /// The statistic of `map(value)` over the tile, without the padding.
  template <class Statistic, class Map = Unchanged>
  ROWFUSE_HOST_DEVICE auto accumulate(const Values& values, const Statistic& statistic,
                                      const Map& map = {}) const {
    auto total = statistic.identity();
    ROWFUSE_UNROLL
    for (int p = 0; p < Packs; ++p) {
      // Each pack starts afresh: the chains are independent, and rounding errors stay small.
      const auto state = accumulate_pack(values, p, statistic, map);
      if (holds(p)) total = p == 0 ? state : statistic(total, state);
    }
    return total;
  }

  /// The same, going on from the `total` of earlier packs.
  template <class State, class Statistic, class Map>
  ROWFUSE_HOST_DEVICE State accumulate_onto(State total, const Values& values,
                                            const Statistic& statistic, const Map& map) const {
    ROWFUSE_UNROLL
    for (int p = 0; p < Packs; ++p) {
      const auto state = accumulate_pack(values, p, statistic, map);
      if (holds(p)) total = statistic(total, state);
    }
    return total;
  }

  /// The same over one pack. It means nothing unless `holds(p)`.
  template <class Statistic, class Map = Unchanged>
  ROWFUSE_HOST_DEVICE auto accumulate_pack(const Values& values, int p, const Statistic& statistic,
                                           const Map& map = {}) const {
    auto state = statistic.identity();
    ROWFUSE_UNROLL
    for (int i = 0; i < pack_size; ++i) {
      if (Aligned || holds(p, i)) state = statistic.accumulate(state, map(values[p][i]));
    }
    return state;
  }

 private:
  int first_col_;
  int pack_step_;
  int left_;
  bool inner_ = false;
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

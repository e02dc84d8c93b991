// The packs of a row that one thread holds at a time.
#pragma once

#include <cuda/std/type_traits>

#include "../collective/coalesced_store.cuh"
#include "../collective/merge_tree.cuh"
#include "../collective/pack_io.cuh"
#include "../collective/shifted_io.cuh"
#include "../collective/team.cuh"
#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../numeric/pack.cuh"
#include "../numeric/statistics.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

struct Unchanged {
  template <class Item>
  ROWFUSE_HOST_DEVICE Item operator()(Item item) const {
    return item;
  }
};

/// Each warp takes a contiguous run of the row and deals its packs to its lanes in turn, so that
/// every access is coalesced. `Aligned` promises that each pack is whole or absent, and that every
/// buffer is aligned for vector access. Weights are never written and mostly in L1, so a tile that
/// is short of registers has `LateWeights`, and reads them when their stage runs.
template <int Packs, bool Aligned, bool LateWeights = (Packs > 2 || !Aligned)>
class Tile {
 public:
  static constexpr int packs = Packs;
  static constexpr bool aligned = Aligned;
  /// Whether misaligned packs move as aligned words.
  static constexpr bool shifts = !Aligned;
  static constexpr bool late_weights = LateWeights;
  static constexpr bool copies = false;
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

  template <bool OtherAligned, bool OtherLate>
  ROWFUSE_HOST_DEVICE explicit Tile(const Tile<Packs, OtherAligned, OtherLate>& other)
      : first_col_(other.first_col_), pack_step_(other.pack_step_), left_(other.left_) {}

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
    return tile;
  }

  template <class T>
  using Loaded =
      ::cuda::std::conditional_t<Aligned, RawPack<T, pack_size>, ShiftedPack<T, pack_size>>;

  /// `first` points at the thread's first value. `inner_row` says that the view has rows before and
  /// after this one. A pack of padding alone reads as zero bits.
  template <class T>
  ROWFUSE_HOST_DEVICE void load(const T* first, [[maybe_unused]] bool inner_row,
                                Loaded<T> (&loaded)[Packs]) const {
    if constexpr (Aligned) {
      ROWFUSE_UNROLL
      for (int p = 0; p < Packs; ++p) loaded[p] = load_whole(first, p);
    } else {
#ifdef __CUDA_ARCH__
      const bool starts_whole = first_col_ > 0 || Loaded<T>::shift_of(first) == 0;
      if (Loaded<T>::can_shift &&
          (inner_row || (starts_whole && left(Packs - 1) >= 2 * pack_size))) {
        ROWFUSE_UNROLL
        for (int p = 0; p < Packs; ++p)
          loaded[p] = load_shifted<pack_size>(step_by(first, offset(p)), Loaded<T>::shift_of(first),
                                              left(p));
        return;
      }
#endif
      ROWFUSE_UNROLL
      for (int p = 0; p < Packs; ++p)
        loaded[p] = load_unshifted<pack_size>(step_by(first, offset(p)), left(p));
    }
  }

  /// One pack, in a buffer that mostly is aligned even where others are not.
  template <class T>
  ROWFUSE_HOST_DEVICE RawPack<T, pack_size> load_whole(const T* first, int p) const {
    const T* const data = step_by(first, offset(p));
    RawPack<T, pack_size> raw{};
    if (Aligned ? holds(p) : left(p) >= pack_size && is_pack_aligned<pack_size>(first)) {
      raw = load_raw<pack_size>(data);
    } else if (!Aligned && holds(p)) {
      raw = load_slots<pack_size>(data, left(p));
    }
    return raw;
  }

  /// All threads of the team call it together.
  template <class T>
  ROWFUSE_HOST_DEVICE void store(T* first, int p, const Pack<T, pack_size>& pack) const {
    T* const data = step_by(first, offset(p));
#ifdef __CUDA_ARCH__
    if constexpr (!Aligned) {
      if (lanes() == warp_size) {
        store_shifted(data, pack, left(p));
      } else {
        rowfuse::store_pack(data, pack, left(p));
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

  /// A tile for taking this statistic. If zeros change nothing, it clears the padding of a last
  /// pack, which spares every other thread the masks.
  template <class Statistic, class Map = Unchanged>
  ROWFUSE_HOST_DEVICE auto ready_for([[maybe_unused]] Values& values,
                                     const Statistic& /*statistic*/,
                                     const Map& /*map*/ = {}) const {
    if constexpr (Aligned || !ignores_zeros<Statistic> || !::cuda::std::is_same_v<Map, Unchanged>) {
      return *this;
    } else {
      ROWFUSE_UNROLL
      for (int p = 0; p < Packs; ++p) {
        if (static_cast<unsigned>(left(p)) >= pack_size) continue;
        asm volatile("");  // Keeps the branch.
        ROWFUSE_UNROLL
        for (int i = 1; i < pack_size; ++i) {
          if (!holds(p, i)) values[p][i] = 0.0F;
        }
      }
      return Tile<Packs, true>(*this);
    }
  }

  /// The statistic of `map(value)` over the tile, without the padding. Pairs of packs merge first.
  /// If `doubled`, the two pairs are those of two warps of the plan.
  template <class Items, class Statistic, class Map = Unchanged>
  ROWFUSE_HOST_DEVICE auto accumulate(const Items& values, const Statistic& statistic,
                                      const Map& map = {},
                                      [[maybe_unused]] bool doubled = false) const {
    auto total = accumulate_pair(values, 0, statistic, map);
    ROWFUSE_UNROLL
    for (int p = 2; p < Packs; p += 2) {
      const auto next = accumulate_pair(values, p, statistic, map);
#ifdef __CUDA_ARCH__
      if constexpr (Packs == 4 && !has_warp_instruction<Statistic>) {
        if (doubled) return fold_two_warps(total, next, statistic);
      }
#endif
      total = statistic(total, next);
    }
    return total;
  }

  /// The same over packs `p` and `p + 1`.
  template <class Items, class Statistic, class Map>
  ROWFUSE_HOST_DEVICE auto accumulate_pair(const Items& values, int p, const Statistic& statistic,
                                           const Map& map) const {
    // Each pack starts afresh: the chains are independent, and rounding errors stay small.
    auto total = statistic.identity();
    ROWFUSE_UNROLL
    for (int each = p; each < p + 2 && each < Packs; ++each) {
      const auto state = accumulate_pack(values, each, statistic, map);
      if (holds(each)) total = each == p ? state : statistic(total, state);
    }
    return total;
  }

  /// The same over one pack. It means nothing unless `holds(p)`.
  template <class Items, class Statistic, class Map = Unchanged>
  ROWFUSE_HOST_DEVICE auto accumulate_pack(const Items& values, int p, const Statistic& statistic,
                                           const Map& map = {}) const {
    const auto run = [&](int first, int count) {
      auto state = statistic.identity();
      ROWFUSE_UNROLL
      for (int i = first; i < first + count; ++i) {
        if (Aligned || holds(p, i)) state = statistic.accumulate(state, map(values[p][i]));
      }
      return state;
    };
    if constexpr (accumulates_in_pairs<Statistic>) {
      return statistic(statistic(run(0, 2), run(2, 2)), statistic(run(4, 2), run(6, 2)));
    } else {
      return run(0, pack_size);
    }
  }

 private:
  template <int, bool, bool>
  friend class Tile;

  int first_col_;
  int pack_step_;
  int left_;
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

// One pack a thread, at any address, moved element by element. That takes fewer instructions than
// shifting it and many more accesses, so it suits small inputs and rows of one pack.
#pragma once

#include "../collective/pack_io.cuh"
#include "../core/config.cuh"
#include "tile.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

class ElementTile : public Tile<1, false, /*LateWeights=*/false> {
 public:
  static constexpr bool shifts = false;
  template <class T>
  using Loaded = RawPack<T, pack_size>;

  using Tile::Tile;

  [[nodiscard]] ROWFUSE_HOST_DEVICE ElementTile only_if(bool present) const {
    return ElementTile(Tile::only_if(present));
  }

  template <class T>
  ROWFUSE_HOST_DEVICE void load(const T* first, bool /*inner_row*/, Loaded<T> (&loaded)[1]) const {
    loaded[0] = load_slots<pack_size>(first, left(0));
  }

  template <class T>
  ROWFUSE_HOST_DEVICE void store(T* first, int /*p*/, const Pack<T, pack_size>& pack) const {
    rowfuse::store_pack(first, pack, left(0));
  }

 private:
  ROWFUSE_HOST_DEVICE explicit ElementTile(const Tile& tile) : Tile(tile) {}
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

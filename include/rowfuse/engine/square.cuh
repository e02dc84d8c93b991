// The memory through which a square of the matrix is transposed, and the stages that use it.
#pragma once

#include <cuda/std/type_traits>

#include "../collective/pack_io.cuh"
#include "../core/config.cuh"
#include "../core/scale_layout.cuh"
#include "../core/stage.cuh"
#include "../core/tuple.cuh"
#include "../numeric/pack.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// `Side` rows and columns. Each 8 rows shuffle their 16-byte words in another way, so that
/// the lanes that read down a column meet different banks.
template <class T, int Side = block_side>
class Square {
 public:
  /// `row` and `col` count in the whole matrix.
  ROWFUSE_HOST_DEVICE void put(Index row, Index col, const Pack<T, pack_size>& pack) {
    constexpr int run = per_word < pack_size ? per_word : pack_size;
    const auto runs = bits_as<Pack<Pack<T, run>, pack_size / run>>(pack);
    ROWFUSE_UNROLL
    for (int i = 0; i < runs.size; ++i)
      rowfuse::store_pack(elements_ + place(within(row), within(col) + i * run), runs[i]);
  }

  /// The pack that starts at `row` and runs down a column.
  [[nodiscard]] ROWFUSE_HOST_DEVICE Pack<T, pack_size> down(Index row, Index col) const {
    const T* const first = elements_ + place(within(row), within(col));
    Pack<T, pack_size> pack;
    ROWFUSE_UNROLL
    for (int i = 0; i < pack_size; ++i) pack[i] = first[Index{i} * Side];
    return pack;
  }

 private:
  static constexpr int per_word = 16 / sizeof(T);

  ROWFUSE_HOST_DEVICE static unsigned within(Index index) {
    return static_cast<unsigned>(index) % Side;
  }
  ROWFUSE_HOST_DEVICE static unsigned place(unsigned row, unsigned col) {
    return row * Side + (col ^ (row / pack_size % 8 * per_word % Side));
  }

  alignas(16) T elements_[Side * Side];
};

/// The squares of a strip of rows, or with `Single` one square that serves them in turn.
template <class T, bool Single, int Side = block_side>
struct Squares {
  Square<T, Side>* first;

  [[nodiscard]] ROWFUSE_HOST_DEVICE Square<T, Side>& at(Index col) const {
    return first[Single ? 0 : col / Side];
  }
};

/// The stage that transposes.
template <int I = 0, class Stages>
ROWFUSE_HOST_DEVICE const auto& transposer_of(const Stages& stages) {
  if constexpr (::cuda::std::decay_t<decltype(item<I>(stages))>::transposes) {
    return item<I>(stages);
  } else {
    return transposer_of<I + 1>(stages);
  }
}

template <class Stages>
using TurnedElement = typename ::cuda::std::decay_t<decltype(transposer_of(
    ::cuda::std::declval<const Stages&>()))>::Turned;

/// A whole pipeline that transposes elements as they are.
template <class T, class Target>
struct CopyTurned : Stage {
  static constexpr bool is_source = true;
  static constexpr bool is_sink = true;
  static constexpr bool transposes = true;
  static constexpr bool copies = true;
  using Turned = T;

  Matrix<const T> input;
  Target turned;

  [[nodiscard]] ROWFUSE_HOST_DEVICE auto operands() const { return tuple_of(input); }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto map(NoState /*state*/, const float8& /*values*/,
                                             const Pack<T, pack_size>& loaded) const {
    return loaded;
  }
};

template <class S>
struct Untransposed : S {
  static constexpr bool transposes = false;
};

/// A pipeline with a transposed copy as two: first all but that copy.
template <class Stages>
ROWFUSE_HOST_DEVICE auto untransposed(const Stages& stages) {
  return map_items(stages, [](const auto& stage) {
    return Untransposed<::cuda::std::decay_t<decltype(stage)>>{stage};
  });
}

/// Then the copy.
template <class Stages>
ROWFUSE_HOST_DEVICE auto turned_copy(const Stages& stages) {
  const auto& stage = transposer_of(stages);
  return tuple_of(CopyTurned<TurnedElement<Stages>, decltype(stage.turned)>{
      {}, matrix_of(stage), stage.turned});
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

// The protocol between stages and the engine. docs/architecture.md describes it.
#pragma once

#include <cuda/std/type_traits>
#include <cuda/std/utility>

#include "config.cuh"
#include "scale_layout.cuh"
#include "tuple.cuh"
#include "views.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Stages see a row as packs of this many consecutive values, whatever the element types are.
inline constexpr int pack_size = 8;

/// What one warp holds.
inline constexpr int max_kept_cols = 512;

/// `count` arrays of `size` elements, one after another. If `by_row`, there is at least one, and
/// each has an element for each of the pipeline's rows.
template <class T>
struct Sheets {
  const char* name;
  T* data;
  Index count;
  Index size;
  bool by_row = false;
};

/// The state of a stage that does not reduce.
struct NoState {};

/// What is wrong with a stage's parameter, if anything.
struct Problem {
  const char* parameter = nullptr;
  const char* text = nullptr;
};

/// Base of every stage, with the defaults that a stage may hide. A stage also has:
///
///   static constexpr const char* name;
///   State reduce(Row& row) const;                                    // if it reduces
///   Pack<T, 8> map(const State&, float8 values, OperandPacks...) const;
///
/// `map` returns the new values or, in a sink, the pack to store in its first output.
struct Stage {
  /// Starts a pipeline. Its first operand is a matrix, which gives the shape.
  static constexpr bool is_source = false;
  /// Needs statistics of the whole row before it can handle a pack.
  static constexpr bool reduces = false;
  /// Reads other columns of its row, which is then at most `max_kept_cols` wide. It also `reduces`.
  /// Where a thread's two packs lie `partner_distance()` apart, `map_partners(first, second,
  /// operand packs of the first...)` does all of its work.
  static constexpr bool keeps_row = false;
  /// Writes to its outputs and passes the values on unchanged.
  static constexpr bool is_sink = false;
  /// In a sink, the width of the groups that each need a statistic: 16, 32, 64 or 128. It then has
  /// `statistic()`, and `fit_group(group, state, pack of the first operand)` gives `map` its state.
  static constexpr int group_cols = 0;
  /// A sink whose first operand is a scale that many rows share. The engine first raises that scale
  /// to `measure(peak)` for each part of its scope.
  static constexpr bool measures = false;
  /// Finds the rows of its views through its `row_map`.
  static constexpr bool indexed = false;
  /// A source whose finite values must stay finite, for as long as stages only keep or round them.
  static constexpr bool decodes = false;
  /// Passes the values on unchanged or rounded, as every sink does too.
  static constexpr bool keeps_values = false;
  /// How many sums over all rows it takes of each column. Its outputs are their ColumnSums or None,
  /// and `add_to_columns(sums, state, values, operand packs...)` adds a row's terms. It `reduces`.
  static constexpr int column_sums = 0;
  /// A sink whose last operand is a float, which the engine raises to the largest magnitude.
  static constexpr bool records_peak = false;
  /// A sink whose packs, of type `Turned`, also go to the sink `turned` of the transposed matrix.
  static constexpr bool transposes = false;
  /// Those packs are finished elements, for which `turned` only gives the place.
  static constexpr bool copies = false;
  /// The engine writes the state that `reduce` returns to its `records`.
  static constexpr bool records_state = false;
  /// If not 0, it narrows to a type that makes Inf of much more than this.
  static constexpr float largest = 0;

  /// The views and constants that it reads. The engine loads them and passes their packs.
  [[nodiscard]] ROWFUSE_HOST_DEVICE Tuple<> operands() const { return {}; }
  /// The views that it writes.
  [[nodiscard]] ROWFUSE_HOST_DEVICE Tuple<> outputs() const { return {}; }
  /// Memory that it addresses by itself, as `Sheets`.
  [[nodiscard]] ROWFUSE_HOST_DEVICE Tuple<> other_buffers() const { return {}; }
  /// What messages call its buffers, operands first; null if the stage's name says enough.
  ROWFUSE_HOST_DEVICE static constexpr const char* buffer_name(int /*index*/) { return nullptr; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE Problem problem() const { return {}; }
};

/// What a factory returns after its static_assert has failed, so that no second error follows.
struct InvalidStage : Stage {};

template <class T>
inline constexpr bool is_stage = ::cuda::std::is_base_of_v<Stage, T>;

/// `T` if it is a stage, else a stage with the default traits.
template <class T>
using TraitsOf = ::cuda::std::conditional_t<is_stage<T>, T, Stage>;

template <class... Ts>
inline constexpr bool any_invalid = (::cuda::std::is_same_v<Ts, InvalidStage> || ...);

template <class Stages>
inline constexpr bool any_reduces = false;
template <class... Ts>
inline constexpr bool any_reduces<Tuple<Ts...>> = (Ts::reduces || ...);

template <class S, class = void>
inline constexpr bool measures_blocks = false;
template <class S>
inline constexpr bool measures_blocks<S, ::cuda::std::enable_if_t<S::measures>> =
    is_group_output<::cuda::std::decay_t<decltype(item<0>(::cuda::std::declval<S>().operands()))>>;

template <class Stages>
inline constexpr int measuring_stages = 0;
template <class... Ts>
inline constexpr int measuring_stages<Tuple<Ts...>> = (0 + ... + int{Ts::measures});

template <class Stages>
inline constexpr bool any_keeps_row = false;
template <class... Ts>
inline constexpr bool any_keeps_row<Tuple<Ts...>> = (Ts::keeps_row || ...);

template <class Stages>
inline constexpr bool any_grouped = false;
template <class... Ts>
inline constexpr bool any_grouped<Tuple<Ts...>> = ((Ts::group_cols > 0) || ...);

template <class Stages>
inline constexpr bool any_records_peak = false;
template <class... Ts>
inline constexpr bool any_records_peak<Tuple<Ts...>> = (Ts::records_peak || ...);

template <class Stages>
inline constexpr int transposing_stages = 0;
template <class... Ts>
inline constexpr int transposing_stages<Tuple<Ts...>> = (0 + ... + int{Ts::transposes});

template <class Stages>
inline constexpr bool transposes_values = false;
template <class... Ts>
inline constexpr bool transposes_values<Tuple<Ts...>> = ((Ts::transposes && !Ts::copies) || ...);

template <class Stages>
inline constexpr int summing_stages = 0;
template <class... Ts>
inline constexpr int summing_stages<Tuple<Ts...>> = (0 + ... + int{Ts::column_sums > 0});

template <class Stages>
inline constexpr int column_sums_of = 0;
template <class... Ts>
inline constexpr int column_sums_of<Tuple<Ts...>> = (0 + ... + Ts::column_sums);

/// Whether a stage is a sink with a matrix of its own.
template <class S>
inline constexpr bool writes_matrix =
    S::is_sink && decltype(::cuda::std::declval<S>().outputs())::size > 0;

template <class Views>
inline constexpr bool any_view = false;
template <class... Views>
inline constexpr bool any_view<Tuple<Views...>> = (!::cuda::std::is_same_v<Views, None> || ...);

template <class S>
inline constexpr bool writes_anything =
    S::is_sink || any_view<decltype(::cuda::std::declval<S>().outputs())>;

/// The matrix that a source reads or a sink writes.
template <class S>
ROWFUSE_HOST_DEVICE auto matrix_of(const S& stage) {
  if constexpr (S::is_source) {
    return item<0>(stage.operands());
  } else {
    return item<0>(stage.outputs());
  }
}

/// The rows of a pipeline that has this source or sink.
template <class S>
ROWFUSE_HOST_DEVICE Index rows_of(const S& stage) {
  if constexpr (S::indexed) {
    return stage.row_map.rows();
  } else {
    return matrix_of(stage).rows();
  }
}

/// Calls `visit` on every operand and output.
template <class Stages, class Visit>
ROWFUSE_HOST_DEVICE void for_each_view(const Stages& stages, Visit visit) {
  for_each_item(stages, [&](const auto& stage) {
    for_each_item(stage.operands(), visit);
    for_each_item(stage.outputs(), visit);
  });
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

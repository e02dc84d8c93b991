// Operands that are smaller than the pipeline's matrix, and are spread over it.
#pragma once

#include "config.cuh"
#include "views.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

// A column map says which of a table's columns serves each of the pipeline's:
//
//   serves(table_cols, cols)     whether the widths suit each other
//   covers(col), source(col)     whether a column has one, and which
//   run                          the table's elements that a pack of 8 takes, if `whole_packs()`

struct SameColumns {
  [[nodiscard]] ROWFUSE_HOST_DEVICE bool serves(Index table_cols, Index cols) const {
    return table_cols == cols;
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE bool whole_packs() const { return true; }
};

/// Each pair of the first 2 * `pairs` columns shares an angle: neighbours, or columns `pairs`
/// apart.
template <bool Interleaved>
struct PairColumns {
  static constexpr int run = Interleaved ? 4 : 8;

  Index pairs;

  [[nodiscard]] ROWFUSE_HOST_DEVICE bool serves(Index /*table_cols*/, Index cols) const {
    return pairs <= cols / 2;
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE bool whole_packs() const { return pairs % run == 0; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE bool covers(unsigned col) const {
    return col < 2 * static_cast<unsigned>(pairs);
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE unsigned source(unsigned col) const {
    const auto half = static_cast<unsigned>(pairs);
    return Interleaved ? col / 2 : col < half ? col : col - half;
  }
};

/// Each of the table's columns serves `width` in a row: a channel's pixels.
struct ChannelColumns {
  static constexpr int run = 1;

  Index width;
  IndexDivisor by_width;

  [[nodiscard]] ROWFUSE_HOST_DEVICE bool serves(Index table_cols, Index cols) const {
    return table_cols * width == cols;
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE bool whole_packs() const { return width % 8 == 0; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE bool covers(unsigned /*col*/) const { return true; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE unsigned source(unsigned col) const {
    return by_width.divide(col);
  }
};

/// Which of a table's rows serves each of the pipeline's, of which there are fewer than 2^31.
class RowRule {
 public:
  /// Each row serves `period` rows in turn or, if `cycles`, every `period`th.
  ROWFUSE_HOST_DEVICE RowRule(Index period, bool cycles) : period_(period), cycles_(cycles) {
    if (period > 0 && period < IndexDivisor::limit) by_period_ = IndexDivisor(period);
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE Index period() const { return period_; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE bool cycles() const { return cycles_; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE unsigned source(Index row) const {
    const unsigned turn = by_period_.divide(static_cast<unsigned>(row));
    return cycles_ ? static_cast<unsigned>(row) - turn * static_cast<unsigned>(period_) : turn;
  }

 private:
  Index period_;
  bool cycles_;
  IndexDivisor by_period_;
};

}  // namespace detail

/// What `repeat_rows` and `cycle_rows` return.
template <class T, class Columns = detail::SameColumns>
struct Table {
  using value_type = T;

  Matrix<const T> matrix;
  detail::RowRule rows;
  Columns columns;
};

/// Each row serves `times` rows in a row: a sample's tokens, or a token's heads.
template <class T>
ROWFUSE_HOST_DEVICE Table<typename Matrix<T>::value_type> repeat_rows(const Matrix<T>& table,
                                                                      Index times) {
  return {table, {times, false}, {}};
}

/// The rows take turns: a weight for each head, or for each group of a split row.
template <class T>
ROWFUSE_HOST_DEVICE Table<typename Matrix<T>::value_type> cycle_rows(const Matrix<T>& table) {
  return {table, {table.rows(), true}, {}};
}

namespace detail {

template <class T>
inline constexpr bool is_table = false;
template <class T, class Columns>
inline constexpr bool is_table<Table<T, Columns>> = true;

template <class T, class Columns>
inline constexpr bool varies_by_column<Table<T, Columns>> = true;

template <class T, class Columns>
ROWFUSE_HOST_DEVICE Table<T, Columns> read_only(const Table<T, Columns>& table) {
  return table;
}

/// An operand whose packs are the numbers of their columns.
struct ColumnNumbers {};

}  // namespace detail
ROWFUSE_NAMESPACE_END

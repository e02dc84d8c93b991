// An array that says which rows a gather reads or a scatter writes.
#pragma once

#include <cuda/std/type_traits>

#include "config.cuh"
#include "views.cuh"

ROWFUSE_NAMESPACE_BEGIN

/// What `row_index` returns.
template <class I>
struct RowIndex {
  const I* data;
  Index size;
  Index rows_per_entry;
  int* out_of_range;
};

/// Entry e names a run of `rows_per_entry` rows, such as a token's heads: it pairs row
/// e * rows_per_entry + i of the pipeline with row data[e] * rows_per_entry + i of the matrix.
/// A negative entry touches no memory. Nor does one past the end, which sets `*out_of_range` to 1.
template <class I>
ROWFUSE_HOST_DEVICE RowIndex<I> row_index(const I* data, Index size, Index rows_per_entry = 1,
                                          int* out_of_range = nullptr) {
  static_assert(::cuda::std::is_integral_v<I> && ::cuda::std::is_signed_v<I>,
                "rowfuse: row indices must be signed integers");
  return {data, size, rows_per_entry, out_of_range};
}

namespace detail {

/// A RowIndex into a matrix of known height.
template <class I>
class RowMap {
 public:
  ROWFUSE_HOST_DEVICE RowMap(const RowIndex<I>& index, Index matrix_rows) : index_(index) {
    if (has_valid_runs()) {
      runs_ = matrix_rows / index.rows_per_entry;
      by_run_ = IndexDivisor(index.rows_per_entry);
    }
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE const RowIndex<I>& index() const { return index_; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE bool has_valid_runs() const {
    return index_.rows_per_entry > 0 && index_.rows_per_entry < IndexDivisor::limit;
  }
  /// The rows of the pipeline.
  [[nodiscard]] ROWFUSE_HOST_DEVICE Index rows() const {
    return index_.size * index_.rows_per_entry;
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE const I* entry_of(Index row) const {
    return index_.data + by_run_.divide(static_cast<unsigned>(row));
  }

  /// The matrix's row for a row of the pipeline, or -1.
  [[nodiscard]] ROWFUSE_HOST_DEVICE Index resolve(Index row) const {
    const I* const entry = entry_of(row);
    const Index run = *entry;
    if (run >= runs_ && index_.out_of_range != nullptr) *index_.out_of_range = 1;
    if (run < 0 || run >= runs_) return -1;
    return row + (run - (entry - index_.data)) * index_.rows_per_entry;
  }

 private:
  RowIndex<I> index_;
  Index runs_ = 0;
  IndexDivisor by_run_;
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

// Where the scale of each group lies. Users store these layouts, so they never change.
#pragma once

#include <cuda/std/type_traits>

#include "config.cuh"
#include "element.cuh"

ROWFUSE_NAMESPACE_BEGIN

/// The index of scale (m, g) among M rows of G scales; up(n) is n rounded up to a multiple of 4.
enum class ScaleLayout : unsigned char {
  row_major,         ///< m * G + g
  padded_row_major,  ///< m * up(G) + g
  column_major,      ///< g * up(M) + m
  packed_columns,    ///< 4 * ((g / 4) * up(M) + m) + g % 4
  tiled,             ///< Tiles of 128 x 4, as Blackwell's block-scaled products read them.
};

/// A buffer with an element for each group or block of a matrix.
template <class T>
class PerGroup {
 public:
  using value_type = ::cuda::std::remove_const_t<T>;

  PerGroup() = default;
  ROWFUSE_HOST_DEVICE PerGroup(T* data, Index size, ScaleLayout layout)
      : data_(data), size_(size), layout_(layout) {}

  template <class U, ::cuda::std::enable_if_t<::cuda::std::is_same_v<const U, T>, int> = 0>
  ROWFUSE_HOST_DEVICE PerGroup(const PerGroup<U>& other)
      : PerGroup(other.data(), other.size(), other.layout()) {}

  [[nodiscard]] ROWFUSE_HOST_DEVICE T* data() const { return data_; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE Index size() const { return size_; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE ScaleLayout layout() const { return layout_; }

 private:
  T* data_ = nullptr;
  Index size_ = 0;
  ScaleLayout layout_ = ScaleLayout::row_major;
};

/// `size` is at least what `group_scale_count` or `block_scale_count` gives.
template <class T>
ROWFUSE_HOST_DEVICE PerGroup<T> per_group(T* data, Index size,
                                          ScaleLayout layout = ScaleLayout::row_major) {
  return {data, size, layout};
}

namespace detail {

/// The rows and columns that share a scale in `quantize_per_block`.
inline constexpr int block_side = 128;

/// What a layout rounds the rows and the groups of a row up to.
ROWFUSE_HOST_DEVICE constexpr int row_multiple(ScaleLayout layout) {
  if (layout == ScaleLayout::tiled) return 128;
  return layout == ScaleLayout::column_major || layout == ScaleLayout::packed_columns ? 4 : 1;
}
ROWFUSE_HOST_DEVICE constexpr int group_multiple(ScaleLayout layout) {
  return layout == ScaleLayout::row_major || layout == ScaleLayout::column_major ? 1 : 4;
}

ROWFUSE_HOST_DEVICE constexpr Index scale_count(Index rows, Index groups, ScaleLayout layout) {
  return round_up(rows, row_multiple(layout)) * round_up(groups, group_multiple(layout));
}

/// Every layout as one formula, so that the choice needs no kernel of its own. It is 32-bit: a
/// buffer of `limit` scales is refused.
class ScaleGrid {
 public:
  static constexpr Index limit = Index{1} << 31;

  ROWFUSE_HOST_DEVICE ScaleGrid(Index rows, Index groups, ScaleLayout layout)
      : rows_(static_cast<unsigned>(rows)),
        groups_(static_cast<unsigned>(groups)),
        row_multiple_(row_multiple(layout)),
        padded_rows_((rows_ + row_multiple_ - 1) & (0 - row_multiple_)),
        padded_groups_((groups_ + group_multiple(layout) - 1) & (0U - group_multiple(layout))) {
    if (layout == ScaleLayout::tiled) {
      steps_ = {16, 4U - 32 * 16, 128 * padded_groups_ - 4 * 4, 1, 512 - 4};
    } else if (layout == ScaleLayout::packed_columns) {
      steps_ = {4, 0, 0, 1, 4 * padded_rows_ - 4};
    } else if (layout == ScaleLayout::column_major) {
      steps_ = {1, 0, 0, padded_rows_, 0};
    } else {
      steps_ = {padded_groups_, 0, 0, 1, 0};
    }
    const unsigned below = padded_rows_ > rows_ ? row_multiple_ * ((padded_groups_ + 3) / 4) : 0;
    const unsigned beside = padded_groups_ > groups_ ? rows_ : 0;
    padding_jobs_ = below > beside ? below : beside;
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE unsigned count() const { return padded_rows_ * padded_groups_; }
  /// How many workers can share the padding.
  [[nodiscard]] ROWFUSE_HOST_DEVICE unsigned padding_jobs() const { return padding_jobs_; }

  [[nodiscard]] ROWFUSE_HOST_DEVICE unsigned index(unsigned row, unsigned group) const {
    return row * steps_.row + row / 32 * steps_.rows_32 + row / 128 * steps_.rows_128 +
           group * steps_.group + group / 4 * steps_.groups_4;
  }

  /// Calls `visit(index)` for one worker's share of the padding.
  template <class Visit>
  ROWFUSE_HOST_DEVICE void for_each_padding(Index worker, Index workers, Visit visit) const {
    ROWFUSE_NO_UNROLL
    for (; worker < padding_jobs_; worker += workers) {
      const auto job = static_cast<unsigned>(worker);
      // Neighbouring jobs take the rows that lie side by side in a tile.
      const bool tiled = row_multiple_ > 4;
      const unsigned row = padded_rows_ - 1 - (tiled ? job % 4 * 32 + job / 4 % 32 : job % 4);
      const unsigned first = (tiled ? job / 128 : job / 4) * 4;
      const unsigned start = index(row, first);
      ROWFUSE_UNROLL
      for (unsigned i = 0; i < 4; ++i) {
        if (row >= rows_ && row < padded_rows_ && first + i < padded_groups_)
          visit(start + i * steps_.group);
      }
      ROWFUSE_NO_UNROLL
      for (unsigned group = groups_; job < rows_ && group < padded_groups_; ++group)
        visit(index(job, group));
    }
  }

 private:
  /// What each row and group adds, and what every 32nd, 128th or 4th adds on top, modulo 2^32.
  struct Steps {
    unsigned row, rows_32, rows_128, group, groups_4;
  };

  unsigned rows_;
  unsigned groups_;
  unsigned row_multiple_;
  unsigned padded_rows_;
  unsigned padded_groups_;
  unsigned padding_jobs_;
  Steps steps_{};
};

/// A PerGroup buffer for the groups of `Rows` x `Cols` elements of one matrix.
template <class T, int Rows, int Cols>
struct GroupView {
  PerGroup<T> buffer;
  ScaleGrid grid;
  /// The elements that the layout needs. `grid` holds only if this is below its limit.
  Index needed;

  ROWFUSE_HOST_DEVICE GroupView(const PerGroup<T>& scales, Index rows, Index cols)
      : buffer(scales),
        grid(divide_up(rows, Rows), divide_up(cols, Cols), scales.layout()),
        needed(scale_count(divide_up(rows, Rows), divide_up(cols, Cols), scales.layout())) {}

  /// The scale of element (`row`, `col`).
  [[nodiscard]] ROWFUSE_HOST_DEVICE T* at(Index row, Index col) const {
    using Unsigned = ::cuda::std::uint64_t;
    return buffer.data() + grid.index(static_cast<unsigned>(static_cast<Unsigned>(row) / Rows),
                                      static_cast<unsigned>(static_cast<Unsigned>(col) / Cols));
  }
};

template <class View>
inline constexpr bool is_group_output = false;
template <class T, int Rows, int Cols>
inline constexpr bool is_group_output<GroupView<T, Rows, Cols>> = !::cuda::std::is_const_v<T>;

}  // namespace detail

/// The scales of a `rows` x `cols` matrix in groups of `group_size` columns, padding included.
ROWFUSE_HOST_DEVICE constexpr Index group_scale_count(Index rows, Index cols, int group_size,
                                                      ScaleLayout layout = ScaleLayout::row_major) {
  return detail::scale_count(rows, detail::divide_up(cols, group_size), layout);
}

/// The same for blocks of 128 x 128.
ROWFUSE_HOST_DEVICE constexpr Index block_scale_count(Index rows, Index cols,
                                                      ScaleLayout layout = ScaleLayout::row_major) {
  return group_scale_count(detail::divide_up(rows, detail::block_side), cols, detail::block_side,
                           layout);
}

ROWFUSE_NAMESPACE_END

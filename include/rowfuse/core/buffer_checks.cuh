// The checks of a call's buffers, without their types. Host only.
#pragma once

#include <cstdint>
#include <cstdio>
#include <tuple>

#include "config.cuh"
#include "element.cuh"
#include "footprint.cuh"
#include "scale_layout.cuh"
#include "status.cuh"
#include "views.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Where an argument stands in a pipeline. The text is only built for a failure.
struct Origin {
  const char* argument;  // Its name in a one-line call, or null in a user's pipeline.
  const char* stage;
  int stage_number;
  const char* part;
  bool transposed;

  struct Text {
    char chars[64];
  };

  [[nodiscard]] ROWFUSE_COLD Text text() const {
    Text text{};
    const bool has_prefix = argument == nullptr || *argument != '\0';
    const char* const space = part != nullptr && has_prefix ? " " : "";
    const char* const suffix = part != nullptr ? part : "";
    if (argument != nullptr) {
      std::snprintf(text.chars, sizeof text.chars, "%s%s%s", argument, space, suffix);
    } else {
      std::snprintf(text.chars, sizeof text.chars, "stage %d (%s)%s%s", stage_number, stage, space,
                    suffix);
    }
    return text;
  }

  template <class... Args>
  ROWFUSE_COLD Status refuse(const char* problem, Args... args) const {
    return Status::failure(StatusCode::invalid_argument, text().chars, problem, args...);
  }
};

/// A view without its type. Sizes and strides are in elements.
struct Buffer {
  enum class Shape : unsigned char {
    matrix,
    per_column,
    column_sum,
    per_row,
    per_tensor,
    per_group,
    table,
    index,
    flag,
    workspace
  };

  /// Which element or row serves which of the pipeline's. In place, both sides agree on it.
  struct Mapping {
    const void* index;
    Index rows_per_entry;
    int group_rows;
    int group_cols;
    ScaleLayout layout;

    [[nodiscard]] auto tied() const {
      return std::tie(index, rows_per_entry, group_rows, group_cols, layout);
    }
  };

  Origin origin;
  /// Why it cannot be in place, or null.
  const char* exclusive;
  bool written;
  Shape shape;
  Index address;
  Index element_bits;
  Index element_alignment;
  Index cols;
  // Plain numbers, so that an array of these needs no clearing.
  Index outer_count;
  Index outer_stride;
  Index inner_count;
  Index inner_stride;
  /// The rows that it must serve or, for groups, the elements.
  Index needed;
  Index needed_cols;
  Mapping mapping;
  /// Past its last byte, once `check_memory` has passed.
  Index end;

  [[nodiscard]] Index rows() const { return outer_count * inner_count; }
  [[nodiscard]] Footprint footprint() const {
    const Index unit = unit_of(element_bits);
    return {address,
            ((cols + unit - 1) & -unit) * element_bits / 8,  // NOLINT(bugprone-signed-bitwise)
            {outer_count, outer_stride * element_bits / 8},
            {inner_count, inner_stride * element_bits / 8}};
  }
};

// For printf, whose %lld is not int64_t everywhere.
inline long long printable(Index value) { return value; }

inline Status check_extent(const Buffer& buffer) {
  const Origin& origin = buffer.origin;
  if (buffer.cols == bad_slice)
    return origin.refuse("is a slice that leaves its matrix or splits a byte");
  if (buffer.cols == bad_split)
    return origin.refuse(
        "its width does not divide into these groups, or it would need three strides");
  if (buffer.cols == bad_axes)
    return origin.refuse("has a negative or absurd size, or not as many axes as are normalized");
  if (buffer.cols < 0 || buffer.outer_count < 0 || buffer.inner_count < 0) {
    return origin.refuse("has a negative size");
  }
  // Summed in double, so that absurd sizes cannot wrap round and pass.
  auto elements = static_cast<double>(buffer.cols);
  for (const Axis axis : {Axis{buffer.inner_count, buffer.inner_stride},
                          Axis{buffer.outer_count, buffer.outer_stride}}) {
    elements += static_cast<double>(axis.count - 1) * static_cast<double>(axis.stride);
  }
  const double rows =
      static_cast<double>(buffer.outer_count) * static_cast<double>(buffer.inner_count);
  if (buffer.outer_count > 1 && rows >= static_cast<double>(IndexDivisor::limit)) {
    return Status::failure(StatusCode::unsupported, origin.text().chars,
                           "a view with two row strides must have fewer than 2^31 rows");
  }
  if (rows == 0) return {};
  const Index stride = buffer.outer_count > 1 && buffer.outer_stride < buffer.inner_stride
                           ? buffer.outer_stride
                           : buffer.inner_stride;
  if (stride < buffer.cols) {
    return origin.refuse("row stride %lld is below the width %lld", printable(stride),
                         printable(buffer.cols));
  }
  if (elements * static_cast<double>(buffer.element_bits) > 0x1p59) {
    return origin.refuse("spans more than 2^56 bytes");
  }
  if (buffer.element_bits < 8) {
    const int unit = unit_of(buffer.element_bits);
    if (buffer.inner_stride % unit != 0 || buffer.outer_stride % unit != 0) {
      return origin.refuse("its row stride is not whole bytes; make it a multiple of %d", unit);
    }
  }
  return {};
}

/// Also cuts the buffer down to the part that is used.
inline Status check_groups(Buffer& buffer) {
  const Origin& origin = buffer.origin;
  if (buffer.mapping.layout > ScaleLayout::tiled) return origin.refuse("has an unknown layout");
  const Index count = buffer.needed;
  if (count >= ScaleGrid::limit) {
    return Status::failure(StatusCode::unsupported, origin.text().chars,
                           "needs 2^31 elements or more");
  }
  if (buffer.cols < count) {
    return origin.refuse("has %lld elements, but its layout needs %lld", printable(buffer.cols),
                         printable(count));
  }
  buffer.cols = count;
  return {};
}

inline Status check_shape(Buffer& buffer) {
  const Origin& origin = buffer.origin;
  const Index rows = buffer.needed;
  const Index cols = buffer.needed_cols;
  if (buffer.shape == Buffer::Shape::per_group) return check_groups(buffer);
  if (buffer.shape == Buffer::Shape::matrix && (buffer.rows() != rows || buffer.cols != cols)) {
    return origin.refuse("is %lld x %lld, but the %sinput is %lld x %lld", printable(buffer.rows()),
                         printable(buffer.cols), origin.transposed ? "transposed " : "",
                         printable(rows), printable(cols));
  }
  if ((buffer.shape == Buffer::Shape::per_column || buffer.shape == Buffer::Shape::column_sum) &&
      buffer.cols != cols) {
    return origin.refuse("has %lld elements, but the input has %lld columns",
                         printable(buffer.cols), printable(cols));
  }
  if (buffer.shape == Buffer::Shape::per_tensor && buffer.cols != 1) {
    return origin.refuse("has %lld elements, not 1", printable(buffer.cols));
  }
  // A longer output is fine: engines size it once, for their largest batch.
  if (buffer.shape == Buffer::Shape::per_row &&
      (buffer.written ? buffer.cols < rows : buffer.cols != rows)) {
    return origin.refuse("has %lld elements, but the input has %lld rows", printable(buffer.cols),
                         printable(rows));
  }
  if (buffer.shape == Buffer::Shape::per_row) buffer.cols = rows;  // All that is used.
  return {};
}

inline Status check_memory(Buffer& buffer) {
  const Footprint footprint = buffer.footprint();
  buffer.end = footprint.start + footprint.reach() + footprint.width;
  if (footprint.empty()) return {};
  if (buffer.address == 0) return buffer.origin.refuse("data is null");
  if ((buffer.address & (buffer.element_alignment - 1)) != 0) {
    return buffer.origin.refuse("data is not aligned to its element type");
  }
  if (buffer.written && overlaps_itself(footprint)) {
    return buffer.origin.refuse("its rows overlap each other");
  }
  return {};
}

inline Status check_overlap(const Buffer& output, const Buffer& other) {
  if (!overlap(output.footprint(), other.footprint())) return {};
  if (output.shape == Buffer::Shape::flag && other.shape == output.shape) return {};
  if (other.written) {
    return output.origin.refuse("overlaps %s, which is also written", other.origin.text().chars);
  }
  if (output.exclusive != nullptr || other.origin.transposed) {
    return output.origin.refuse("overlaps %s; %s cannot be in place", other.origin.text().chars,
                                output.exclusive != nullptr ? output.exclusive : other.exclusive);
  }
  const bool in_place = output.shape == other.shape && output.element_bits == other.element_bits &&
                        output.mapping.tied() == other.mapping.tied() &&
                        same_rows(output.footprint(), other.footprint());
  if (in_place) return {};
  return output.origin.refuse(
      "overlaps %s but is not in place (the same pointer, element size and strides)",
      other.origin.text().chars);
}

/// `rows` are the pipeline's. Without any, only sums over them are written.
inline Status check_buffers(Buffer* buffers, int count, Index rows) {
  for (int i = 0; i < count; ++i) {
    Buffer& buffer = buffers[i];
    if (Status status = check_extent(buffer); !status.ok()) return status;
    if (Status status = check_shape(buffer); !status.ok()) return status;
    if (rows == 0 && buffer.shape != Buffer::Shape::column_sum) continue;
    if (Status status = check_memory(buffer); !status.ok()) return status;
    for (int j = 0; j < i; ++j) {
      const bool apart = buffer.address >= buffers[j].end || buffers[j].address >= buffer.end;
      if (apart || (!buffer.written && !buffers[j].written)) continue;
      Status status =
          buffer.written ? check_overlap(buffer, buffers[j]) : check_overlap(buffers[j], buffer);
      if (!status.ok()) return status;
    }
  }
  return {};
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

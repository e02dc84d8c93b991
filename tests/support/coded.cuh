// The buffers of a quantized matrix, and their comparison with the reference.
#pragma once

#include <cstdint>
#include <rowfuse/core/scale_layout.cuh>
#include <type_traits>

#include "buffer.cuh"
#include "quantized.h"

namespace support {

template <class T>
reference::Code code_of() {
  if constexpr (std::is_same_v<T, std::int8_t>) return reference::int8;
  if constexpr (std::is_same_v<T, std::uint8_t>) return reference::uint8;
  if constexpr (std::is_same_v<T, rowfuse::int4b>) return reference::int4;
  if constexpr (std::is_same_v<T, rowfuse::uint4b>) return reference::uint4;
  return {format_of<T>()};
}

template <class Code, class Scale = float>
struct Coded {
  reference::Recipe recipe;
  Index rows;
  Index cols;
  Buffer<unsigned char> bytes;
  Buffer<Scale> scales;
  Buffer<std::int32_t> zero_points;
  Buffer<float> tensor_scale;

  Coded(Place place, const reference::Recipe& by, Index row_count, Index col_count, int shift = 0)
      : recipe(by),
        rows(row_count),
        cols(col_count),
        bytes(place, rowfuse::matrix_bytes<Code>(rows, cols), shift),
        scales(place, reference::layout_size(by.layout, reference::ceil_div(rows, by.scope_rows),
                                             reference::ceil_div(cols, by.scope_cols))),
        zero_points(place, scales.size()),
        tensor_scale(place, 1) {}

  [[nodiscard]] auto codes() const {
    return rowfuse::matrix(reinterpret_cast<Code*>(bytes.data()), rows, cols);
  }
  template <class T>
  [[nodiscard]] auto groups(const Buffer<T>& buffer) const {
    return rowfuse::per_group(buffer.data(), buffer.size(),
                              static_cast<rowfuse::ScaleLayout>(recipe.layout));
  }
  [[nodiscard]] auto groups() const { return groups(scales); }
  [[nodiscard]] Values code_values() const { return unpack(bytes.elements(), cols, recipe.code); }

  /// Checks codes and scales against the reference for `x`, and gives what they decode to.
  Values expect_quantized(const Values& x) const {  // NOLINT(modernize-use-nodiscard)
    SCOPED_TRACE(testing::Message()
                 << rows << " x " << cols << ", layout " << static_cast<int>(recipe.layout));
    reference::Quantized expected = reference::quantize(x, cols, recipe);
    EXPECT_TRUE(identical(code_values(), expected.codes)) << "codes";
    // E8M0 has no zero; its padding is byte 0.
    for (double& scale : expected.scales)
      scale = std::is_same_v<Scale, E8m0> && scale == 0 ? 0x1p-127 : scale;
    if (recipe.rule != reference::Rule::given) {
      EXPECT_TRUE(identical(scales.values(), expected.scales)) << "scales";
    }
    if (recipe.rule == reference::Rule::asymmetric) {
      EXPECT_TRUE(identical(zero_points.values(), expected.zero_points)) << "zero points";
    }
    if (recipe.rule == reference::Rule::nvfp4 && recipe.given == 0) {
      EXPECT_EQ(tensor_scale.values()[0], expected.tensor_scale);
    }
    return expected.decoded;
  }
};

}  // namespace support

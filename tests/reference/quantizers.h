// Every quantizer as plain loops in float, and every scale layout.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "codes.h"
#include "formats.h"

namespace reference {

/// In the order of rowfuse::ScaleLayout.
enum class Layout : unsigned char {
  row_major,
  padded_row_major,
  column_major,
  packed_columns,
  tiled
};

inline std::int64_t ceil_div(std::int64_t n, std::int64_t k) { return (n + k - 1) / k; }
inline std::int64_t up(std::int64_t n, std::int64_t k) { return ceil_div(n, k) * k; }

inline std::int64_t layout_size(Layout layout, std::int64_t rows, std::int64_t groups) {
  if (layout == Layout::row_major) return rows * groups;
  if (layout == Layout::padded_row_major) return rows * up(groups, 4);
  if (layout == Layout::column_major) return up(rows, 4) * groups;
  return up(rows, layout == Layout::tiled ? 128 : 4) * up(groups, 4);
}

inline std::int64_t layout_index(Layout layout, std::int64_t rows, std::int64_t groups,
                                 std::int64_t m, std::int64_t g) {
  if (layout == Layout::row_major) return m * groups + g;
  if (layout == Layout::padded_row_major) return m * up(groups, 4) + g;
  if (layout == Layout::column_major) return g * up(rows, 4) + m;
  if (layout == Layout::packed_columns) return 4 * ((g / 4) * up(rows, 4) + m) + g % 4;
  return 512 * ((m / 128) * ceil_div(groups, 4) + g / 4) + 16 * (m % 32) + 4 * ((m % 128) / 32) +
         g % 4;
}

enum class Rule : unsigned char { given, peak, power_of_two, asymmetric, mx, ocp, nvfp4 };

/// A scope this large covers the whole axis.
inline constexpr std::int64_t whole_axis = std::int64_t{1} << 40U;

struct Recipe {
  Code code;
  Rule rule;
  std::int64_t scope_rows;
  std::int64_t scope_cols;
  Layout layout = Layout::row_major;
  /// The static scale, or NVFP4's tensor scale, which is computed if this is 0.
  float given = 0;
  float floor = 0;
  float ceiling = 0x1.FFFFFEp127F;
  bool normal_block_scales = false;
  Rounding rounding = Rounding::nearest;
  std::uint64_t seed = 0;
  std::uint64_t offset = 0;
};

struct Quantized {
  std::vector<double> codes;
  /// In the layout, with zeros for padding.
  std::vector<double> scales;
  std::vector<double> zero_points;
  float tensor_scale = 1;
  std::vector<double> decoded;
};

/// The smallest and the largest of 0 and the values in one scope.
struct Range {
  float low = 0;
  float high = 0;
  bool finite = true;

  void add(double value) {
    finite = finite && std::isfinite(value);
    low = std::min(low, static_cast<float>(value));
    high = std::max(high, static_cast<float>(value));
  }
  [[nodiscard]] float peak() const { return std::max(std::fabs(low), high); }
};

inline float power_at_or_above(float value) {
  const float below = std::ldexp(1.0F, std::ilogb(value));
  return below == value ? below : 2 * below;
}

inline float scale_of(const Recipe& recipe, const Range& range, float tensor_scale) {
  if (recipe.rule == Rule::given) return recipe.given;
  if (!range.finite) return static_cast<float>(nan);
  const auto largest = static_cast<float>(recipe.code.largest());
  const float peak = std::clamp(range.peak(), recipe.floor, recipe.ceiling);
  const auto levels = static_cast<float>(recipe.code.highest - recipe.code.lowest);
  switch (recipe.rule) {
    case Rule::asymmetric:
      if (std::isinf(range.high - range.low)) return (range.high / 2 - range.low / 2) / levels * 2;
      return std::max((range.high - range.low) / levels, 0x1p-126F);
    case Rule::mx:
      return power_at_or_above(std::max(peak / largest, 0x1p-127F));
    case Rule::ocp:
      return std::ldexp(1.0F,
                        peak == 0 ? -127 : std::max(std::ilogb(peak) - std::ilogb(largest), -127));
    case Rule::nvfp4:
      return static_cast<float>(round_to(
          e4m3, std::max(peak / 6 / tensor_scale, recipe.normal_block_scales ? 0x1p-6F : 0)));
    case Rule::power_of_two:
      return power_at_or_above(std::max(peak / largest, 0x1p-126F));
    default:
      return std::max(peak / largest, 0x1p-126F);
  }
}

inline Quantized quantize(const std::vector<double>& x, std::int64_t cols, const Recipe& recipe) {
  const auto size = static_cast<std::int64_t>(x.size());
  const std::int64_t scale_rows = ceil_div(size / cols, recipe.scope_rows);
  const std::int64_t groups = ceil_div(cols, recipe.scope_cols);
  const auto scope_of = [&](std::int64_t i) {
    return layout_index(recipe.layout, scale_rows, groups, i / cols / recipe.scope_rows,
                        i % cols / recipe.scope_cols);
  };
  std::vector<Range> ranges(layout_size(recipe.layout, scale_rows, groups));
  for (std::int64_t i = 0; i < size; ++i) ranges[scope_of(i)].add(x[i]);

  Quantized result;
  if (recipe.rule == Rule::nvfp4) {
    float peak = 0;
    for (const Range& range : ranges) peak = range.finite ? std::max(peak, range.peak()) : peak;
    result.tensor_scale = recipe.given != 0 ? recipe.given : std::max(peak / 2688, 0x1p-117F);
  }
  result.scales.resize(ranges.size());
  result.zero_points.resize(ranges.size());
  for (std::int64_t i = 0; i < size; ++i) {
    const std::int64_t scope = scope_of(i);
    const float scale = scale_of(recipe, ranges[scope], result.tensor_scale);
    const auto value = static_cast<float>(x[i]);
    float quotient = value / scale;
    if (recipe.rule == Rule::nvfp4)
      quotient = scale == 0 ? 0 : value * (1 / result.tensor_scale / scale);
    const double zero_point =
        recipe.rule == Rule::asymmetric
            ? recipe.code.round(static_cast<float>(recipe.code.lowest) - ranges[scope].low / scale)
            : 0;
    const unsigned noise =
        recipe.rounding == Rounding::stochastic ? noise_of(recipe.seed, recipe.offset, i) : 0;
    const double code = recipe.code.round(quotient, recipe.rounding, noise, zero_point);
    const double decoded = (code - zero_point) * scale * result.tensor_scale;
    result.scales[scope] = scale;
    result.zero_points[scope] = zero_point;
    result.codes.push_back(code);
    result.decoded.push_back(static_cast<float>(
        std::fabs(decoded) > f32.largest ? std::copysign(f32.largest, decoded) : decoded));
  }
  return result;
}

}  // namespace reference

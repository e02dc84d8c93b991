#include "quantized.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace support {
namespace {

constexpr std::int64_t tie_cols = 128;

/// Each run of 16 starts with the peak, so that every scope within the row has the same scale.
Values row_near_ties(const reference::Recipe& recipe, int exponent) {
  const double mantissas[] = {1, 1.5, 1.75, 1.75 + 0x1p-23,
                              1 + std::fmod(0.618 * (exponent + 200), 1)};
  const auto peak = static_cast<float>(std::ldexp(mantissas[(exponent + 200) % 5], exponent));
  const float tensor_scale =
      recipe.rule == reference::Rule::nvfp4 && recipe.given > 0 ? recipe.given : 1;
  const double scale =
      double{tensor_scale} * reference::scale_of(recipe, {-peak, peak}, tensor_scale);
  Values row;
  for (int i = 0; i < tie_cols; ++i) {
    const double code =
        recipe.code.round(recipe.code.largest() * std::pow(0.8, (i / 3 + exponent + 200) % 60));
    const auto tie =
        std::fmin(static_cast<float>((code + recipe.code.spacing(code) / 2) * scale), peak);
    const float beside = i % 3 == 0 ? tie : std::nextafter(tie, i % 3 == 1 ? 0 : peak);
    row.push_back((i % 16 < 2 ? peak : beside) * (i % 2 == 0 ? 1.0 : -1.0));
  }
  return row;
}

std::vector<Values> unusual_rows(const reference::Recipe& recipe) {
  std::vector<Values> rows;
  const int step = recipe.scope_rows > 1 ? 12 : 1;
  for (int exponent = -149; exponent < 128; exponent += step)
    rows.push_back(row_near_ties(recipe, exponent));
  for (const double value : {0.0, -0.0, 3.0, -3.0, reference::bf16.largest})
    rows.emplace_back(tie_cols, value);
  for (const double special :
       {reference::nan, reference::infinity, -reference::infinity, -reference::f32.largest}) {
    for (const int position : {0, 15, 77, 127}) {
      rows.emplace_back(tie_cols, position == 77 ? 2e38 : 1);
      rows.back()[position] = special;
    }
  }
  return rows;
}

}  // namespace

std::vector<Sample> samples_for(const reference::Recipe& recipe, bool large) {
  std::vector<std::pair<int, int>> shapes = {
      {1, 1},     {3, 7},     {70, 8},  {5, 16},   {37, 24},  {1, 80},   {9, 64},   {37, 128},
      {130, 129}, {129, 264}, {7, 522}, {5, 1032}, {2, 4104}, {2, 9001}, {2, 16392}};
  if (large) shapes.insert(shapes.end(), {{16, 4096}, {65, 4099}, {12500, 21}, {1023, 4200}});
  std::vector<Sample> samples;
  for (const auto& [rows, cols] : shapes) {
    Values values = random_values(std::int64_t{rows} * cols, cols);
    // Neighbouring scopes then have different scales.
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] *= 1 + static_cast<double>(i / 11 % 37);
    samples.push_back({values, cols});
  }
  samples.push_back({{}, tie_cols});
  for (const Values& row : unusual_rows(recipe)) {
    if (recipe.scope_rows > 1 && !samples.back().values.empty()) samples.push_back({{}, tie_cols});
    samples.back().values.insert(samples.back().values.end(), row.begin(), row.end());
  }
  return samples;
}

Values unpack(const std::vector<unsigned char>& bytes, std::int64_t cols,
              const reference::Code& code) {
  const int bits = code.bits();
  const std::int64_t stride = reference::up(cols, reference::unit_of(bits));
  Values values;
  for (std::int64_t i = 0; i < static_cast<std::int64_t>(bytes.size()) * 8 / bits; ++i) {
    const double value = code.read(bytes.data(), i);
    if (i % stride < cols) {
      values.push_back(value);
    } else if (value != 0 || std::signbit(value)) {
      ADD_FAILURE() << "padding at element " << i << " is " << value;
    }
  }
  return values;
}

}  // namespace support

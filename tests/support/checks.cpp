#include "checks.h"

#include <cmath>
#include <random>

namespace support {

Values random_values(std::int64_t count, unsigned seed, double mean, double deviation) {
  std::mt19937 engine(seed);
  std::normal_distribution<double> distribution(mean, deviation);
  Values values(count);
  for (double& value : values) value = distribution(engine);
  return values;
}

Values row_of(const Values& matrix, std::int64_t row, std::int64_t cols) {
  return {matrix.begin() + row * cols, matrix.begin() + (row + 1) * cols};
}

testing::AssertionResult identical(const Values& got, const Values& expected) {
  if (got.size() != expected.size()) return testing::AssertionFailure() << "sizes differ";
  for (std::size_t i = 0; i < got.size(); ++i) {
    const bool same =
        std::isnan(expected[i])
            ? std::isnan(got[i])
            : got[i] == expected[i] && std::signbit(got[i]) == std::signbit(expected[i]);
    if (!same) {
      return testing::AssertionFailure()
             << "element " << i << " is " << got[i] << ", not " << expected[i];
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult is_normalized(const Values& got, const Values& x, std::int64_t cols,
                                       const Norm& norm, const reference::Format& format) {
  if (got.size() != x.size()) return testing::AssertionFailure() << "sizes differ";
  for (std::int64_t row = 0; row * cols < static_cast<std::int64_t>(x.size()); ++row) {
    const reference::Normalized expected =
        reference::normalize(row_of(x, row, cols), norm.centred, norm.eps, norm.weight, norm.bias);
    for (std::int64_t col = 0; col < cols; ++col) {
      const double value = got[row * cols + col];
      if (std::isnan(value) && std::isnan(expected.values[col])) continue;
      if (!(std::fabs(value - expected.values[col]) <= expected.tolerance(col, format))) {
        return testing::AssertionFailure() << "row " << row << ", column " << col << " of " << cols
                                           << " is " << value << ", not " << expected.values[col];
      }
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult is_quantized_per_row(const Values& codes, const Values& scales,
                                              const Values& x, const reference::Format& format) {
  const auto rows = static_cast<std::int64_t>(scales.size());
  const auto cols = static_cast<std::int64_t>(x.size()) / rows;
  for (std::int64_t row = 0; row < rows; ++row) {
    const Values values = row_of(x, row, cols);
    const float scale = reference::row_scale(values, format);
    if (auto same = identical({scales[row]}, {scale}); !same)
      return same << " (scale of row " << row << ")";
    if (auto same = identical(row_of(codes, row, cols), reference::quantize(values, scale, format));
        !same) {
      return same << " (codes of row " << row << ")";
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace support

// Test data, and comparisons with the references.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>

#include "../reference/formats.h"
#include "../reference/operations.h"

namespace support {

using reference::Values;

/// Normally distributed, and the same on every run.
Values random_values(std::int64_t count, unsigned seed, double mean = 0, double deviation = 1);

Values row_of(const Values& matrix, std::int64_t row, std::int64_t cols);

/// Equal values with equal signs of zero; any NaN equals any other.
testing::AssertionResult identical(const Values& got, const Values& expected);

struct Norm {
  bool centred;
  double eps;
  Values weight{};
  Values bias{};
};

/// Each row of `got` is the norm of that row of `x`: within 1 ulp in 16 bits, and within 6 in
/// float32, in ulps of the largest term.
testing::AssertionResult is_normalized(const Values& got, const Values& x, std::int64_t cols,
                                       const Norm& norm, const reference::Format& format);

/// Codes and scales are exactly those of the reference.
testing::AssertionResult is_quantized_per_row(const Values& codes, const Values& scales,
                                              const Values& x, const reference::Format& format);

}  // namespace support

// Inputs for quantizers, and their codes as values.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

#include "../reference/quantizers.h"
#include "checks.h"

namespace support {

struct Sample {
  Values values;
  std::int64_t cols;
};

/// Random matrices at awkward shapes; then, for every magnitude, values on and beside the ties
/// between codes; then zeros, extremes, NaN and Inf. `large` adds one of four million values.
std::vector<Sample> samples_for(const reference::Recipe& recipe, bool large);

/// The codes of dense rows of `cols`. It fails the test unless the rows' padding is zero.
Values unpack(const std::vector<unsigned char>& bytes, std::int64_t cols,
              const reference::Code& code);

}  // namespace support

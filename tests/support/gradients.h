// Comparisons of gradients with the reference.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "../reference/gradients.h"

namespace support {

/// Within 1 ulp of `format`, or else 8 of float32 in the size of the terms.
inline testing::AssertionResult is_near(const reference::Values& got,
                                        const reference::Values& expected,
                                        const reference::Values& sizes,
                                        const reference::Format& format) {
  if (got.size() != expected.size()) return testing::AssertionFailure() << "the sizes differ";
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double allowed =
        std::max(reference::ulp(format, expected[i]), 8 * reference::ulp(reference::f32, sizes[i]));
    if (!(std::fabs(got[i] - expected[i]) <= allowed)) {
      return testing::AssertionFailure() << "element " << i << " is " << got[i] << ", not "
                                         << expected[i] << " within " << allowed;
    }
  }
  return testing::AssertionSuccess();
}

inline testing::AssertionResult is_near(const reference::Values& got,
                                        const reference::ColumnSums& expected,
                                        const reference::Format& format) {
  return is_near(got, expected.sums, expected.sizes, format);
}

}  // namespace support

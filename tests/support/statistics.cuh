// A user's statistic, and what each statistic should give.
#pragma once

#include <algorithm>
#include <cmath>
#include <rowfuse/numeric/statistics.cuh>

#include "checks.h"

namespace support {

/// Its state is no whole number of words.
struct CountSigns {
  struct State {
    short negative;
    short zero;
    short positive;
  };
  [[nodiscard]] __host__ __device__ State identity() const { return {}; }
  [[nodiscard]] __host__ __device__ State accumulate(State state, float value) const {
    ++(value < 0 ? state.negative : value > 0 ? state.positive : state.zero);
    return state;
  }
  __host__ __device__ State operator()(State a, State b) const {
    return {static_cast<short>(a.negative + b.negative), static_cast<short>(a.zero + b.zero),
            static_cast<short>(a.positive + b.positive)};
  }
};

inline double sum_of_powers(const Values& values, int power, double centre = 0) {
  double sum = 0;
  for (const double value : values) sum += std::pow(value - centre, power);
  return sum;
}

inline void expect_state(rowfuse::Sum /*statistic*/, float got, const Values& values) {
  EXPECT_NEAR(got, sum_of_powers(values, 1),
              1e-5 * std::sqrt(values.size() * sum_of_powers(values, 2)));
}

inline void expect_state(rowfuse::SumOfSquares /*statistic*/, float got, const Values& values) {
  EXPECT_NEAR(got / sum_of_powers(values, 2), 1, 1e-5);
}

inline void expect_state(rowfuse::Max /*statistic*/, float got, const Values& values) {
  EXPECT_EQ(got, *std::max_element(values.begin(), values.end()));
}

inline void expect_state(rowfuse::AbsMax /*statistic*/, float got, const Values& values) {
  const auto [lowest, highest] = std::minmax_element(values.begin(), values.end());
  EXPECT_EQ(got, std::max(-*lowest, *highest));
}

inline void expect_state(rowfuse::MeanVariance /*statistic*/, rowfuse::MeanVariance::State got,
                         const Values& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = sum_of_powers(values, 1) / count;
  EXPECT_EQ(got.count, static_cast<rowfuse::Index>(values.size()));
  EXPECT_NEAR(got.mean, mean, 1e-5);
  EXPECT_NEAR(got.variance, sum_of_powers(values, 2, mean) / count, 1e-4);
}

inline void expect_state(CountSigns /*statistic*/, CountSigns::State got, const Values& values) {
  EXPECT_EQ(got.negative,
            std::count_if(values.begin(), values.end(), [](double v) { return v < 0; }));
  EXPECT_EQ(got.negative + got.zero + got.positive, static_cast<int>(values.size()));
}

template <class Check>
void for_each_statistic(Check check) {
  check(rowfuse::Sum{});
  check(rowfuse::SumOfSquares{});
  check(rowfuse::Max{});
  check(rowfuse::AbsMax{});
  check(rowfuse::MeanVariance{});
  check(CountSigns{});
}

}  // namespace support

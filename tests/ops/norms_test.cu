// Every width, layout and plan, in float32, where the least error shows.
#include <cmath>
#include <rowfuse/ops/norms.cuh>

#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

class Norms : public testing::TestWithParam<std::tuple<Place, bool>> {
 protected:
  void SetUp() override {
    if (place() == Place::gpu) require_gpu();
  }
  static Place place() { return std::get<0>(GetParam()); }
  static bool centred() { return std::get<1>(GetParam()); }

  /// A norm with random weight and bias, or with ones and zeros.
  static Norm norm_for(Index cols, double eps, bool random = true) {
    const auto rounded = [](const Values& values) { return values_of(elements_of<float>(values)); };
    return {centred(), static_cast<float>(eps),
            random ? rounded(random_values(cols, 2)) : Values(cols, 1),
            random ? rounded(random_values(cols, 3)) : Values(cols, 0)};
  }

  static void apply(Place where, const Norm& norm, rf::Matrix<float> x, rf::Matrix<float> y,
                    const std::optional<rf::Plan>& plan = std::nullopt, int weight_shift = 0) {
    const Buffer<float> weight(where, norm.weight, weight_shift);
    const Buffer<float> bias(where, norm.bias, weight_shift);
    const auto affine = rf::affine(weight.per_column(), bias.per_column());
    const auto eps = static_cast<float>(norm.eps);
    if (norm.centred) {
      run(where, rf::recipe::layer_norm(x, affine, eps, y), plan);
    } else {
      run(where, rf::recipe::rms_norm(x, affine, eps, y), plan);
    }
  }

  static Values normalized(Place where, const Norm& norm, const Values& values,
                           const std::optional<rf::Plan>& plan = std::nullopt) {
    const auto cols = static_cast<Index>(norm.weight.size());
    const Buffer<float> x(where, values);
    const Buffer<float> y(where, x.size());
    apply(where, norm, x.matrix(cols), y.matrix(cols), plan);
    return y.values();
  }

  /// Checks against the reference and, on the GPU, against the host's bits.
  static void check(const Norm& norm, const Values& unrounded,
                    const std::optional<rf::Plan>& plan = std::nullopt) {
    const Values x = values_of(elements_of<float>(unrounded));
    const Values y = normalized(place(), norm, x, plan);
    EXPECT_TRUE(is_normalized(y, x, static_cast<Index>(norm.weight.size()), norm, reference::f32));
    if (place() == Place::gpu) {
      EXPECT_TRUE(identical(y, normalized(Place::host, norm, x, plan)));
    }
  }

  /// Ordinary rows beside every kind of row that takes another path.
  static Values mixed_rows(Index cols) {
    Values all;
    unsigned seed = 0;
    for (const double size : {1.0, 1e30, 1e-30, 3e37, 1e-42, 1e19, 1e-19, 0.0}) {
      for (const double mean : {0.0, 1.0, -5.0}) {
        const Values row = random_values(cols, ++seed, mean * size,
                                         mean < 0 ? 1e-4 * size + 1e-300 : size + 1e-300);
        all.insert(all.end(), row.begin(), row.end());
      }
    }
    return all;
  }
};

INSTANTIATE_TEST_SUITE_P(, Norms,
                         testing::Combine(testing::Values(Place::host, Place::gpu),
                                          testing::Bool()),
                         [](const auto& info) {
                           return std::string(std::get<1>(info.param) ? "Layer" : "Rms") +
                                  (std::get<0>(info.param) == Place::host ? "Host" : "Gpu");
                         });

TEST_P(Norms, EveryWidth) {
  for (const Index cols : widths)
    check(norm_for(cols, 1e-5), random_values(rows_for(cols) * cols, 1));
}

TEST_P(Norms, EveryPlan) {
  for (const Index cols : {1, 8, 13, 504, 2051, 6400}) {
    const Norm norm = norm_for(cols, 1e-5);
    const Values x = random_values(5 * cols, 1, 0.5);
    for (const rf::Plan& plan : plans_for(cols)) {
      SCOPED_TRACE(describe(plan));
      check(norm, x, plan);
    }
  }
}

TEST_P(Norms, RowsOfAnyMagnitudeAndMean) {
  for (const Index cols : {2, 24, 127, 768, 3072, 12288, 20000}) {
    for (const double eps : {0.0, 1e-44, 1e-5, 3e38})
      check(norm_for(cols, eps, false), mixed_rows(cols));
  }
}

TEST_P(Norms, RowsThatShareTheDeviceReduceAsOftenAsEachNeeds) {
  for (const rf::Residence residence : {rf::Residence::registers, rf::Residence::reread}) {
    for (const int parts : {32, 128})
      check(norm_for(30000, 0, false), mixed_rows(30000), {{residence, 288, 4, parts}});
  }
}

TEST_P(Norms, ClustersThatStayForManyRowsReduceAsOftenAsEachNeeds) {
  Values x;
  for (int copy = 0; copy < 4; ++copy) {
    const Values rows = mixed_rows(1000);
    x.insert(x.end(), rows.begin(), rows.end());
  }
  check(norm_for(1000, 0, false), x, {{rf::Residence::registers, 288, 4, 8}});
}

TEST_P(Norms, ThreadsThatTakeSeveralShortRowsMissNone) {
  const Index rows = place() == Place::gpu ? 1'600'001 : 1001;
  const Norm norm = norm_for(3, 1e-5);
  const Values x = values_of(elements_of<float>(random_values(3 * rows, 1)));
  EXPECT_TRUE(is_normalized(normalized(place(), norm, x), x, 3, norm, reference::f32));
}

TEST_P(Norms, AnOutlierLeavesSmallValuesTheirPrecision) {
  for (const double outlier : {1e4, 1e20, 3e38}) {
    Values x = random_values(4096, 1, 0, 1e-3);
    x[0] = outlier;
    check(norm_for(4096, 0, false), x);
  }
}

TEST_P(Norms, NanAndInfStayInTheirRows) {
  for (const Index cols : {16, 1000}) {
    Values x = random_values(5 * cols, 1);
    x[cols + 3] = reference::nan;
    x[3 * cols + 9] = reference::infinity;
    check(norm_for(cols, 1e-5, false), x);
  }
}

TEST_P(Norms, KnownValues) {
  const auto plain = [](const Values& x, double eps) {
    return normalized(place(), norm_for(static_cast<Index>(x.size()), eps, false), x);
  };
  const Values huge = plain({1e30, -1e30}, 1e-5);
  EXPECT_NEAR(huge[0], 1, 2e-7);
  EXPECT_NEAR(huge[1], -1, 2e-7);
  EXPECT_EQ(plain({0, 0, 0}, 0), Values(3, 0));
  const Values y = centred() ? plain({40000, 40001, 40002, 40003}, 1e-5) : plain({3, 4}, 0);
  const Values expected =
      centred() ? Values{-1.34164, -0.44721, 0.44721, 1.34164} : Values{0.84853, 1.13137};
  for (std::size_t i = 0; i < y.size(); ++i) EXPECT_NEAR(y[i], expected[i], 1e-5);
}

TEST_P(Norms, AConstantRowOfLayerNormAndAZeroRowGiveTheBias) {
  for (const Index cols : {1, 127, 3001, 131072}) {
    for (const double value : {1000.1, -3e38, 1e-22, 1e-30, 1e-40, 0.3}) {
      for (const double eps : {0.0, 1e-5}) {
        const Norm norm = norm_for(cols, eps, /*random=*/std::fabs(value) > 0.1);
        EXPECT_EQ(normalized(place(), norm, Values(cols, centred() ? value : 0)), norm.bias)
            << cols << " of " << value;
      }
    }
  }
}

TEST_P(Norms, LayoutChangesNoBit) {
  for (const Index cols : {4, 64, 127, 1024, 4096, 12288, 131072}) {
    SCOPED_TRACE(cols);
    const Index rows = 4;
    const Norm norm = norm_for(cols, 1e-5);
    const Values values = random_values(rows * cols, 1);
    const Values expected = normalized(place(), norm, values);

    for (int shifted = 0; shifted < 3; ++shifted) {
      const Buffer<float> x(place(), values, shifted == 0 ? 1 : 0);
      const Buffer<float> y(place(), x.size(), shifted == 1 ? 1 : 0);
      apply(place(), norm, x.matrix(cols), y.matrix(cols), std::nullopt, shifted == 2 ? 1 : 0);
      EXPECT_TRUE(identical(y.values(), expected));
    }

    // In place, between gaps that must stay as they are.
    for (const Index gap : {0, 1, 8}) {
      const auto spaced = [&](const Values& dense) {
        Values all(rows * (cols + gap), 7);
        for (Index i = 0; i < rows * cols; ++i) all[i + i / cols * gap] = dense[i];
        return all;
      };
      const Buffer<float> x(place(), spaced(values));
      const auto view = rf::matrix(x.data(), rows, cols, cols + gap);
      apply(place(), norm, view, view);
      EXPECT_TRUE(identical(x.values(), spaced(expected)));
    }
  }
}

// Few rows are spread over clusters and many are not, so this also compares those two.
// A large batch shifts its packs, and a small one has a thread for each.
TEST_P(Norms, OddWidthsHaveTheSameBitsInAnyBatch) {
  for (const Index cols : {5, 21, 127, 511, 513, 2049, 8191, 16383}) {
    const Index rows = (place() == Place::gpu ? 1 << 19 : 1) / cols + 9;
    const Norm norm = norm_for(cols, 1e-5);
    const Buffer<float> x(place(), random_values(rows * cols, 1));
    const Buffer<float> y(place(), x.size());
    for (Index first = 0; first < rows; first += rows / 9) {
      const Index count = std::min(rows / 9, rows - first);
      apply(place(), norm, rf::matrix(x.data() + first * cols, count, cols),
            rf::matrix(y.data() + first * cols, count, cols));
    }
    EXPECT_TRUE(identical(y.values(), normalized(place(), norm, x.values()))) << cols;
  }
}

TEST_P(Norms, BatchSizeChangesNoBit) {
  const Index rows = place() == Place::gpu ? 600 : 20;
  for (const Index cols : {128, 4096, 4864, 9001, 16384}) {
    const Norm norm = norm_for(cols, 1e-5);
    const Buffer<float> x(place(), random_values(rows * cols, 1));
    const Values expected = normalized(place(), norm, x.values());
    for (const Index chunk : {7, 30, 60, 255}) {
      const Buffer<float> y(place(), x.size());
      for (Index first = 0; first < rows; first += chunk) {
        const Index count = std::min(chunk, rows - first);
        apply(place(), norm, rf::matrix(x.data() + first * cols, count, cols),
              rf::matrix(y.data() + first * cols, count, cols));
      }
      EXPECT_TRUE(identical(y.values(), expected)) << cols << " columns in chunks of " << chunk;
    }
  }
}

}  // namespace

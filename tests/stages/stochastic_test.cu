#include <algorithm>
#include <cmath>
#include <rowfuse/device/advance_offset.cuh>
#include <rowfuse/ops/convert.cuh>

#include "../support/coded.cuh"
#include "../support/graph.h"
#include "../support/late_producer.cuh"
#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

ON_HOST_AND_GPU(Stochastic);

constexpr std::uint64_t seed = 0x123456789ABCDEF0;
constexpr std::uint64_t offset = 0xFEDCBA9876543210;

Values rounded(Values values, const reference::Format& format, std::uint64_t at, int stage = 0) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = reference::Code{format}.round(values[i], reference::Rounding::stochastic,
                                              reference::noise_of(seed, at, i, stage));
  }
  return values;
}

TEST_P(Stochastic, NoiseFollowsTheElementAtEveryShape) {
  const Buffer<float> x(place(), random_values(Index{8} * 3 * 5 * 7 * 41, 1));
  const Values expected = rounded(x.values(), reference::bf16, offset);
  for (const Index cols : {Index{1}, Index{7}, Index{15}, Index{40}, Index{4305}, x.size()}) {
    const Buffer<Bf16> y(place(), x.size(), cols == 15 ? 1 : 0);
    run(place(), rf::recipe::convert(x.matrix(cols),
                                     rf::store(y.matrix(cols), rf::stochastic(seed, offset))));
    EXPECT_TRUE(identical(y.values(), expected)) << cols;
  }
}

TEST_P(Stochastic, NoNoiseCarriesOutOfASpecialValue) {
  const Index cols = 64;
  std::vector<float> specials;
  for (const unsigned bits : {0x7F800000U, 0xFF800000U, 0x7F7FFFFFU, 0x7FFFFFFFU})
    specials.insert(specials.end(), cols, from_bits<float>(bits));
  const Buffer<float> x(place(), 4 * cols);
  x.write(specials);
  const Buffer<Bf16> y(place(), x.size());
  run(place(),
      rf::recipe::convert(x.matrix(cols), rf::store(y.matrix(cols), rf::stochastic(seed, offset))));
  const Values expected = {reference::infinity, -reference::infinity, reference::infinity,
                           reference::nan};
  for (Index row = 0; row < 4; ++row)
    EXPECT_TRUE(identical(row_of(y.values(), row, cols), Values(cols, expected[row])));
}

TEST_P(Stochastic, AQuantizersNoiseIsTheSameUnderEveryPlan) {
  reference::Recipe recipe{{reference::e4m3}, reference::Rule::peak, 1, reference::whole_axis};
  recipe.rounding = reference::Rounding::stochastic;
  recipe.seed = seed;
  for (const Index cols : {13, 16, 600}) {
    const Buffer<float> x(place(), random_values(9 * cols, 1));
    for (const rf::Plan& plan : plans_for(cols)) {
      const Coded<E4m3> q(place(), recipe, 9, cols);
      run(place(),
          rf::recipe::convert(x.matrix(cols), rf::quantize_per_row(q.codes(), q.scales.per_row(),
                                                                   rf::stochastic(seed, 0))),
          plan);
      q.expect_quantized(x.values());
    }
  }
}

TEST_P(Stochastic, TwoStagesNeverShareNoiseAndSubnormalsAreUnbiased) {
  constexpr Index count = 1 << 20;
  for (const double value : {1.125 * 0x1p-14, 1.5 * 0x1p-16}) {
    const Buffer<float> x(place(), Values(count, value));
    const Buffer<E5m2> first(place(), count);
    const Buffer<float> second(place(), count);
    const auto noise = rf::stochastic(seed, 3);
    run(place(), rf::pipeline(rf::load(x.matrix(count)), rf::store(first.matrix(count), noise),
                              rf::round_to<E5m2>(noise), rf::store(second.matrix(count))));
    const Values got = first.values();
    const auto up =
        std::count_if(got.begin(), got.end(), [&](double each) { return each > value; });
    EXPECT_NEAR(static_cast<double>(up) / count, 0.5, 0.0025);
    EXPECT_EQ(row_of(second.values(), 0, 999), rounded(Values(999, value), reference::e5m2, 3, 1));
    EXPECT_NE(second.values(), got);
  }
}

using StochasticOnGpu = GpuTest;

TEST_F(StochasticOnGpu, ReplaysDifferAndARestoredStateRepeats) {
  const Buffer<float> x(Place::gpu, random_values(5000, 1));
  const Buffer<Bf16> y(Place::gpu, x.size());
  const Buffer<rf::RandomState> state(Place::gpu, 1);
  const Graph graph([&](cudaStream_t stream) {
    EXPECT_TRUE(succeeded(rf::convert(
        x.matrix(5000), rf::store(y.matrix(5000), rf::stochastic(state.data())), stream)));
    EXPECT_TRUE(succeeded(rf::advance_offset(state.data(), stream)));
  });
  for (int restore = 0; restore < 2; ++restore) {
    state.write({{seed, 10}});
    for (const std::uint64_t step : {10, 11, 12}) {
      graph.replay();
      EXPECT_TRUE(identical(y.values(), rounded(x.values(), reference::bf16, step)));
    }
  }
  EXPECT_STREQ(rf::advance_offset(nullptr).message(), "state: is null or misaligned");
}

TEST_F(StochasticOnGpu, NoStateIsReadBeforeTheProducerHasFinished) {
  const Buffer<float> x(Place::gpu, random_values(5000, 1));
  const Buffer<Bf16> y(Place::gpu, x.size());
  const Buffer<rf::RandomState> state(Place::gpu, 1);
  state.write({{seed, 0}});
  auto* const offset = reinterpret_cast<float*>(&state.data()->offset);
  for (const int step : {0, 1}) {
    after_late_producer(
        offset, 2,
        [&](cudaStream_t stream) {
          if (step == 1) {
            EXPECT_TRUE(succeeded(rf::advance_offset(state.data(), stream)));
          }
          EXPECT_TRUE(succeeded(rf::convert(
              x.matrix(5000), rf::store(y.matrix(5000), rf::stochastic(state.data())), stream)));
        },
        0);
    EXPECT_TRUE(identical(y.values(), rounded(x.values(), reference::bf16, step)));
  }
}

}  // namespace

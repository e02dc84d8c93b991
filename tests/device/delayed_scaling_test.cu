#include <cmath>
#include <deque>
#include <rowfuse/device/update_scales.cuh>
#include <rowfuse/engine/block_row.cuh>
#include <rowfuse/ops/convert.cuh>
#include <rowfuse/stages/amax.cuh>

#include "../support/graph.h"
#include "../support/late_producer.cuh"
#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;
using State = rf::ScalingState;

ON_HOST_AND_GPU(Amax);
using DelayedScaling = GpuTest;

TEST_P(Amax, IsRaisedAtAnyShapeAndKeepsInfAndNan) {
  for (const Index cols : {1, 7, 128, 1024, 4099, 20000, 40001}) {
    for (const double outlier : {0.0, -77.0, -reference::infinity, reference::nan}) {
      Values values = random_values(9 * cols, 1, 0, 0.1);
      values.back() = outlier;
      const Buffer<Bf16> x(place(), values);
      const Buffer<E4m3> q(place(), x.size());
      const Buffer<float> memory(place(), Values{9, 0.5, 9, 3, 0, 0, 0, 0, 0, 0, 0, 0});
      run(place(),
          rf::recipe::convert(x.matrix(cols),
                              rf::quantize_delayed(q.matrix(cols), State(memory.data(), 2, 1), 1)));
      const double amax = outlier == 0 ? 3 : std::fabs(outlier);
      EXPECT_TRUE(identical(memory.values(), {9, 0.5, 9, amax, 0, 0, 0, 0, 0, 0, 0, 0}));
      EXPECT_TRUE(identical(q.values(), reference::quantize(x.values(), 0.5F, reference::e4m3)));
    }
  }
}

TEST(AmaxLimits, ItIsAStageOfItsOwnAndWrapsAStore) {
  const Buffer<float> x(Place::host, Values{1, -3, 2});
  const Buffer<float> peaks(Place::host, Values{0, 0, 0});
  const auto peak = [&](int i) { return rf::per_tensor(peaks.data() + i); };
  const auto all = x.matrix(3);
  EXPECT_TRUE(succeeded(rf::run_on_host(rf::pipeline(rf::load(all), rf::record_amax(peak(0)),
                                                     rf::mul(2), rf::record_amax(peak(1), all)))));
  EXPECT_TRUE(succeeded(rf::run_on_host(rf::recipe::convert(all, rf::record_amax(peak(2), all)))));
  EXPECT_EQ(peaks.values(), (Values{3, 6, 6}));
}

__global__ void double_in_a_block(rf::Matrix<float> x, rf::PerTensor<float> amax) {
  __shared__ rf::BlockRow<32, 8>::TempStorage scratch;
  const rf::BlockRow<32, 8> row(scratch, blockIdx.x, x.cols());
  auto values = row.load(x);
  row.run(values, rf::chain(rf::mul(2), rf::record_amax(amax), x));
}

TEST_F(DelayedScaling, AUsersKernelRecordsTheAmax) {
  const Buffer<float> x(Place::gpu, Values{1, 2, -4, 3});
  const Buffer<float> amax(Place::gpu, Values{0});
  double_in_a_block<<<2, 32>>>(x.matrix(2), rf::per_tensor(amax.data()));
  finish_kernels();
  EXPECT_EQ(x.values(), (Values{2, 4, -8, 6}));
  EXPECT_EQ(amax.values()[0], 8);
}

/// One tensor's state, by the rules as their libraries state them: as a multiplier.
struct Tracked {
  double largest;
  double scale = 1;
  std::deque<double> history{};

  double update(double amax, const rf::ScalingRecipe& recipe, std::size_t length) {
    const double overflow = !std::isfinite(amax) ? 2 : amax / scale > largest * 1.000001 ? 1 : 0;
    history.push_front(amax);
    history.resize(length);
    double chosen = amax;
    for (const double each : history) {
      if (recipe.choice == rf::AmaxChoice::largest && (each > chosen || std::isnan(each)))
        chosen = each;
    }
    if (chosen == 0 || !std::isfinite(chosen)) return overflow;
    const double multiplier =
        recipe.rule == rf::ScalingRule::ms_amp
            ? std::exp2(std::floor(std::log2(largest / chosen)) - recipe.margin)
            : largest * std::exp2(-recipe.margin) / chosen;
    scale = std::clamp<float>(static_cast<float>(1 / multiplier), 0x1p-126F, 0x1p127F);
    return overflow;
  }
};

TEST_F(DelayedScaling, OneLaunchFollowsBothRulesForHundredsOfTensors) {
  const Index tensors = 333;
  const Values special = {0, 448, 56, 1e-42, 3e38, reference::infinity, reference::nan};
  for (const Index length : {1, 3, 20}) {
    for (rf::ScalingRecipe recipe :
         {rf::ScalingRecipe{}, {rf::ScalingRule::ms_amp, 2}, {{}, -1, rf::AmaxChoice::newest}}) {
      const Buffer<float> memory(Place::gpu, State::size_for(tensors, length));
      const Buffer<float> found_inf(Place::gpu, Values{0});
      const State state(memory.data(), tensors, length);
      recipe.found_inf = found_inf.data();
      ASSERT_TRUE(succeeded(rf::start_scaling<E4m3>(state, 0, 100)));
      ASSERT_TRUE(succeeded(rf::start_scaling<E5m2>(state, 100, tensors - 100)));
      std::vector<Tracked> tracked(tensors, {57344});
      std::fill_n(tracked.begin(), 100, Tracked{448});
      const Graph graph([&](cudaStream_t stream) {
        EXPECT_TRUE(succeeded(rf::update_scales(state, recipe, stream)));
      });
      EXPECT_EQ(graph.nodes(), 1U);

      for (unsigned step = 0; step < 25; ++step) {
        Values amax = random_values(tensors, step, 0, 300);
        if (step == 2) std::copy(special.begin(), special.end(), amax.begin() + 97);
        if (step == 0) amax[5] = 0;
        for (double& each : amax) each = static_cast<float>(std::fabs(each));
        ASSERT_CUDA(cudaMemcpy(state.row(State::amax_row), elements_of<float>(amax).data(),
                               tensors * sizeof(float), cudaMemcpyDefault));
        finish_kernels();
        graph.replay();
        Values overflows;
        Values scales;
        for (Index i = 0; i < tensors; ++i) {
          overflows.push_back(tracked[i].update(amax[i], recipe, length));
          scales.push_back(tracked[i].scale);
        }
        // The numbers of the rows are the stored layout.
        const Values got = memory.values();
        ASSERT_TRUE(identical(row_of(got, 0, tensors), scales)) << step;
        ASSERT_EQ(row_of(got, 1, tensors), Values(tensors, 0));
        ASSERT_EQ(got[2 * tensors], 448);
        ASSERT_EQ(row_of(got, 3, tensors), overflows);
        ASSERT_EQ(row_of(got, 4, tensors),
                  Values(tensors, static_cast<double>((step + 1) % length)));
        ASSERT_TRUE(identical(row_of(got, 5 + step % length, tensors), amax));
        ASSERT_EQ(found_inf.values()[0], step >= 2 ? 1 : 0);
      }
    }
  }
}

TEST_F(DelayedScaling, NoAmaxIsReadBeforeTheProducerHasFinished) {
  const Buffer<float> memory(Place::gpu, State::size_for(1, 1));
  const State state(memory.data(), 1, 1);
  ASSERT_TRUE(succeeded(rf::start_scaling<E4m3>(state, 0, 1)));
  finish_kernels();
  after_late_producer(
      state.row(State::amax_row), 1,
      [&](cudaStream_t stream) { EXPECT_TRUE(succeeded(rf::update_scales(state, {}, stream))); },
      896);
  EXPECT_EQ(memory.values()[0], 2);
}

TEST(DelayedScalingLimits, BadArgumentsAreRefused) {
  float memory[12] = {};
  const State state(memory, 2, 1);
  EXPECT_STREQ(rf::update_scales({memory, 2, 0}).message(),
               "state: needs 0 to 2^24 tensors, and a history of 1 to 2^24");
  EXPECT_STREQ(rf::update_scales({nullptr, 2, 1}).message(), "state: is null or misaligned");
  EXPECT_STREQ(rf::update_scales(state, {{}, 200}).message(), "margin: must be within 126 of 0");
  EXPECT_STREQ(rf::update_scales(state, {{}, 0, {}, memory + 3}).message(),
               "found_inf: is misaligned or within the state");
  EXPECT_STREQ(rf::start_scaling<E4m3>(state, 1, 2).message(), "tensors: are not within the state");
  float x = 0;
  E4m3 code{};
  EXPECT_STREQ(
      rf::validate(rf::recipe::convert(rf::matrix(&x, 1, 1),
                                       rf::quantize_delayed(rf::matrix(&code, 1, 1), state, 2)))
          .message(),
      "out scale: has 0 elements, not 1");
}

}  // namespace

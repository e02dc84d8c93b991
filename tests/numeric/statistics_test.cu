#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/transform.h>
#include <thrust/transform_reduce.h>

#include <cub/device/device_segmented_reduce.cuh>
#include <rowfuse/rowfuse.cuh>
#include <vector>

#include "../support/buffer.cuh"
#include "../support/places.cuh"
#include "../support/statistics.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

ON_HOST_AND_GPU(Statistics);
using StatisticsInCub = GpuTest;

template <class Statistic>
auto transform_reduce(Place place, const Buffer<float>& x, Statistic statistic) {
  const auto reduce = [&](auto policy) {
    return thrust::transform_reduce(policy, x.data(), x.data() + x.size(), rf::StateOf<Statistic>{},
                                    statistic.identity(), statistic);
  };
  return place == Place::host ? reduce(thrust::host) : reduce(thrust::device);
}

TEST_P(Statistics, ServeThrust) {
  const Buffer<float> x(place(), random_values(5000, 1, -0.5));
  for_each_statistic([&](auto statistic) {
    expect_state(statistic, transform_reduce(place(), x, statistic), x.values());
  });
}

TEST_P(Statistics, MaximaKeepNanAtEveryPosition) {
  for (int position = 0; position < 32; ++position) {
    Values values(32, 1);
    values[position] = reference::nan;
    const Buffer<float> x(place(), values);
    EXPECT_TRUE(std::isnan(transform_reduce(place(), x, rf::Max{})));
    EXPECT_TRUE(std::isnan(transform_reduce(place(), x, rf::AbsMax{})));
  }
}

TEST_P(Statistics, VarianceDoesNotCancel) {
  const Buffer<float> x(place(), Values{40000, 40001, 40002, 40003});
  EXPECT_NEAR(transform_reduce(place(), x, rf::MeanVariance{}).variance, 1.25, 1e-2);
}

TEST_P(Statistics, MeanAndVarianceDoNotOverflowOnTheWay) {
  EXPECT_EQ(
      transform_reduce(place(), Buffer<float>(place(), Values{3e38, -3e38}), rf::MeanVariance{})
          .mean,
      0);
  Values alternating(100, 1e19);
  for (std::size_t i = 0; i < alternating.size(); i += 2) alternating[i] = -1e19;
  EXPECT_NEAR(
      transform_reduce(place(), Buffer<float>(place(), alternating), rf::MeanVariance{}).variance,
      1e38, 1e33);
}

TEST_F(StatisticsInCub, ServeSegmentedReduce) {
  const Values ends = {0, 1, 34, 3000, 5000};
  const Buffer<float> x(Place::gpu, random_values(5000, 2, -0.5));
  const Buffer<int> offsets(Place::gpu, ends);
  const Values values = x.values();
  for_each_statistic([&](auto statistic) {
    using Statistic = decltype(statistic);
    const Buffer<typename Statistic::State> states(Place::gpu, 4);
    std::size_t bytes = 0;
    const auto reduce = [&](void* scratch) {
      return cub::DeviceSegmentedReduce::Reduce(
          scratch, bytes, thrust::make_transform_iterator(x.data(), rf::StateOf<Statistic>{}),
          states.data(), 4, offsets.data(), offsets.data() + 1, statistic, statistic.identity());
    };
    ASSERT_CUDA(reduce(nullptr));
    const Buffer<char> scratch(Place::gpu, static_cast<Index>(bytes));
    ASSERT_CUDA(reduce(scratch.data()));
    for (int segment = 0; segment < 4; ++segment) {
      expect_state(statistic, states.elements()[segment],
                   {values.begin() + static_cast<Index>(ends[segment]),
                    values.begin() + static_cast<Index>(ends[segment + 1])});
    }
  });
}

TEST_F(StatisticsInCub, DeviceVectorsServeAsWell) {
  const thrust::device_vector<float> a(std::vector<float>{1, 2049, -3});
  const Buffer<__half> b(Place::gpu, 3);
  thrust::transform(a.begin(), a.end(), thrust::device_pointer_cast(b.data()),
                    rf::CastFunctor<float, __half>{});
  EXPECT_TRUE(identical(b.values(), {1, 2048, -3}));
  EXPECT_EQ(thrust::transform_reduce(a.begin(), a.end(), rf::StateOf<rf::Sum>{}, 0.0F, rf::Sum{}),
            2047);
}

}  // namespace

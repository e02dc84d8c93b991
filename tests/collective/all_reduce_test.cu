#include <cstring>
#include <rowfuse/collective/all_reduce.cuh>

#include "../support/buffer.cuh"
#include "../support/places.cuh"
#include "../support/statistics.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

using AllReduce = GpuTest;

constexpr int rounds = 3;

/// Groups of up to 32 are lanes of a 64-thread block; a larger group is the block.
template <int Group, class Statistic>
__global__ void reduce_in_rounds(const float* x, typename Statistic::State* results) {
  for (int round = 0; round < rounds; ++round) {
    const unsigned i = round * blockDim.x + threadIdx.x;
    const auto state = rf::StateOf<Statistic>{}(x[i]);
    if constexpr (Group <= 32) {
      results[i] = rf::warp_all_reduce<Group>(state, Statistic{});
    } else {
      __shared__ typename rf::BlockAllReduce<Group>::TempStorage scratch;
      results[i] = rf::BlockAllReduce<Group>(scratch)(state, Statistic{});
    }
  }
}

template <int Group>
void check_group() {
  SCOPED_TRACE(Group);
  constexpr Index threads = Group <= 32 ? 64 : Group;
  const Buffer<float> x(Place::gpu, random_values(rounds * threads, Group));
  const Values values = x.values();
  for_each_statistic([&](auto statistic) {
    const Buffer<typename decltype(statistic)::State> results(Place::gpu, x.size());
    reduce_in_rounds<Group, decltype(statistic)><<<1, threads>>>(x.data(), results.data());
    finish_kernels();
    const auto states = results.elements();
    for (Index i = 0; i < x.size(); ++i) {
      if (i % Group == 0) expect_state(statistic, states[i], row_of(values, i / Group, Group));
      // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the bits must be the same.
      ASSERT_EQ(std::memcmp(&states[i], &states[i - i % Group], sizeof states[i]), 0) << i;
    }
  });
}

TEST_F(AllReduce, LanesAllGetTheResult) {
  check_group<1>();
  check_group<4>();
  check_group<32>();
}

TEST_F(AllReduce, ABlockCanUseOneScratchAgainAndAgain) {
  check_group<96>();
  check_group<1024>();
}

}  // namespace

#include <curand_kernel.h>

#include <cstdint>
#include <rowfuse/numeric/random.cuh>

#include "../reference/codes.h"
#include "../support/buffer.cuh"
#include "../support/places.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

TEST(Noise, PhiloxsKnownAnswer) {
  const rf::Noise<8> noise =
      rf::draw_noise({0x299F31D0A4093822, 0x85A308D3243F6A88}, 0x0370734413198A2E);
  const std::uint16_t expected[] = {0xFE09, 0xD16C, 0xCCEB, 0x94FD, 0xE420, 0x5001, 0x6EA1, 0x2412};
  for (int i = 0; i < 8; ++i) {
    EXPECT_EQ(noise[i], expected[i]);
    EXPECT_EQ(rf::draw_noise({5, 6}, 7)[i], reference::noise_of(5, 6, 56 + i));
  }
}

__global__ void count_differences_from_curand(int* differences) {
  const std::uint64_t subsequence = 0x9E3779B97F4A7C15 * threadIdx.x;
  const rf::RandomState state{subsequence * 3, subsequence / 7};
  curandStatePhilox4_32_10_t theirs;
  curand_init(state.seed, subsequence, 4 * state.offset, &theirs);
  const rf::Noise<8> ours = rf::draw_noise(state, subsequence);
  for (int i = 0; i < 8; i += 2) {
    if (curand(&theirs) != ours[i] + (unsigned{ours[i + 1]} << 16U)) atomicAdd(differences, 1);
  }
}

using NoiseOnGpu = GpuTest;

TEST_F(NoiseOnGpu, EqualsCurands) {
  const Buffer<int> differences(Place::gpu, Values{0});
  count_differences_from_curand<<<1, 256>>>(differences.data());
  finish_kernels();
  EXPECT_EQ(differences.values()[0], 0);
}

}  // namespace

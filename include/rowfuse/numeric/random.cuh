// The noise of stochastic rounding: Philox4x32-10, with cuRAND's bits. cuRAND's own header is
// device-only, and the host must draw the same noise.
#pragma once

#include <cuda/std/cstdint>

#include "../core/config.cuh"
#include "../core/random_state.cuh"
#include "pack.cuh"
#include "rounding.cuh"

ROWFUSE_NAMESPACE_BEGIN

/// The noise of elements 8 * `subsequence` to 8 * `subsequence` + 7.
ROWFUSE_HOST_DEVICE Noise<8> draw_noise(RandomState state, ::cuda::std::uint64_t subsequence) {
  using Wide = ::cuda::std::uint64_t;
  const auto low = [](Wide both) { return static_cast<unsigned>(both); };
  const auto high = [](Wide both) { return static_cast<unsigned>(both >> 32U); };
  const auto product = [](unsigned a, unsigned b) {
#ifdef __CUDA_ARCH__
    Wide both;  // Given a 64-bit constant, ptxas adds its zero half to each product.
    asm("mul.wide.u32 %0, %1, %2;" : "=l"(both) : "r"(a), "r"(b));
    return both;
#else
    return Wide{a} * b;
#endif
  };
  Pack<unsigned, 4> words{low(state.offset), high(state.offset), low(subsequence),
                          high(subsequence)};
  ROWFUSE_UNROLL
  for (unsigned round = 0; round < 10; ++round) {
    const Wide first = product(words[0], 0xD2511F53U);
    const Wide second = product(words[2], 0xCD9E8D57U);
    words = {high(second) ^ words[1] ^ (low(state.seed) + round * 0x9E3779B9U), low(second),
             high(first) ^ words[3] ^ (high(state.seed) + round * 0xBB67AE85U), low(first)};
  }
  return detail::bits_as<Noise<8>>(words);
}

ROWFUSE_NAMESPACE_END

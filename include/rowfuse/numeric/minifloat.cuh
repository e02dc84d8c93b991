// Branch-free conversions for floats of at most 8 bits. Where the GPU has no instruction, the
// toolkit's conversions branch and take three times as long as the memory access.
#pragma once

#include <cuda_bf16.h>

#include "../core/config.cuh"
#include "../core/element.cuh"
#include "exact.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

ROWFUSE_HOST_DEVICE constexpr float power_of_two(int exponent) {
  float power = 1.0F;
  for (; exponent > 0; --exponent) power *= 2.0F;
  for (; exponent < 0; ++exponent) power *= 0.5F;
  return power;
}

template <int Exponent>
inline constexpr float two_to = power_of_two(Exponent);

/// The power of two at or below `size`, and at least 2^`MinExponent`.
template <int MinExponent>
ROWFUSE_HOST_DEVICE float binade_of(float size) {
  constexpr unsigned lowest = static_cast<unsigned>(MinExponent + 127) << 23U;
  const unsigned own = exact::to_bits(size) & 0x7F800000U;
  return exact::from_bits(own > lowest ? own : lowest);
}

/// A sign, `E` exponent bits and `M` mantissa bits. Codes above `Largest` are NaN or Inf.
template <int E, int M, unsigned Largest = (1U << (E + M)) - 1>
class Minifloat {
 public:
  static constexpr int bits = 1 + E + M;
  static constexpr int mantissa_bits = M;
  static constexpr int min_exponent = 2 - (1 << (E - 1));
  static constexpr float max = static_cast<float>((1U << M) + Largest % (1U << M)) *
                               two_to<static_cast<int>(Largest >> M) - 1 + min_exponent - M>;
  static constexpr float lowest = -max;

  /// For formats without NaN and Inf.
  ROWFUSE_HOST_DEVICE static float from_code(unsigned code) {
    // In a float's lowest exponents, the format's subnormals fall on the float's.
    const auto sign_extended = static_cast<int>(code << (32 - bits)) >> (8 - E);
    constexpr unsigned kept = 0x80000000U | (all_ones << (23 - M));
    return exact::mul(exact::from_bits(static_cast<unsigned>(sign_extended) & kept),
                      two_to<126 + min_exponent>);
  }

  /// To nearest even, saturating. NaN gives NaN or, if the format has none, the largest value.
  template <int N>
  ROWFUSE_HOST_DEVICE static unsigned to_codes(const float* values) {
#if defined(__CUDA_ARCH_FAMILY_SPECIFIC__) && __CUDA_ARCH__ >= 1000 || \
    defined(__CUDA_ARCH_FEAT_SM100_ALL) || defined(__CUDA_ARCH_FEAT_SM120_ALL)
    if constexpr (bits < 8) return by_instruction<N>(values);
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    if constexpr (E == 2 && N % 2 == 0) return by_pairs<N>(values);
#endif
    unsigned magnitudes = 0;
    unsigned signs = 0;
    unsigned sign_mask = 0;
    ROWFUSE_UNROLL
    for (int i = N - 1; i >= 0; --i) {
      const float value = exact::at_most(values[i], max);
      unsigned magnitude = magnitude_code(exact::magnitude(value));
      if (Largest < all_ones && values[i] != values[i]) magnitude = all_ones;
      magnitudes = (magnitudes << bits) + magnitude;
      signs = shift_in(signs, exact::to_bits(value));
      sign_mask = (sign_mask << bits) + all_ones + 1;
    }
    return magnitudes | (signs & sign_mask);
  }

  /// The codes that begin the bits of floats within range, scaled as in `from_code`.
  template <int N>
  ROWFUSE_HOST_DEVICE static unsigned to_codes(const unsigned* prefixes) {
    unsigned codes = 0;
    ROWFUSE_UNROLL
    for (int i = N - 1; i >= 0; --i)
      codes = shift_in(codes, (prefixes[i] & 0x80000000U) | (prefixes[i] << (8 - E)));
    return codes;
  }

 private:
  static constexpr unsigned all_ones = (1U << (E + M)) - 1;

  /// Appends the top `bits` bits of `next`.
  ROWFUSE_HOST_DEVICE static unsigned shift_in(unsigned word, unsigned next) {
#ifdef __CUDA_ARCH__
    return __funnelshift_l(next, word, bits);
#else
    return (word << bits) | (next >> (32 - bits));
#endif
  }

  // Adding a large power of two rounds a value into the sum's low bits.
  ROWFUSE_HOST_DEVICE static unsigned magnitude_code(float size) {
    size = exact::at_most(size, max);
    const float binade = binade_of<min_exponent>(size);
    const unsigned steps = exact::to_bits(exact::fma(binade, two_to<23 - M>, size)) & 0xFFU;
    return steps + (exact::to_bits(binade) >> (23 - M)) - (unsigned{min_exponent + 127} << M);
  }

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  // With three binades, code against magnitude is the least of three lines. Rounded to odd, two
  // values share each bfloat16 instruction, which FP4 needs to keep up with memory after a norm.
  template <int N>
  ROWFUSE_DEVICE static unsigned by_pairs(const float* values) {
    constexpr unsigned both = 0x00010001U;
    constexpr unsigned bits_of_128 = 0x4300U * both;
    const auto pair_of = [](unsigned word) { return bits_as<__nv_bfloat162>(word); };
    const auto twice = [&](float value) { return pair_of((exact::to_bits(value) >> 16U) * both); };
    unsigned magnitudes = 0;
    unsigned signs = 0;
    ROWFUSE_UNROLL
    for (int i = 0; i < N / 2; ++i) {
      const float low = values[i];
      const float high = values[i + N / 2];
      unsigned truncated;  // Its NaN is positive.
      asm("cvt.rz.bf16x2.f32 %0, %1, %2;" : "=r"(truncated) : "f"(high), "f"(low));
      const unsigned inexact =
          __vminu2(__byte_perm(exact::to_bits(low), exact::to_bits(high), 0x5410), both);
      const __nv_bfloat162 sizes = pair_of((truncated | inexact) & ~(both << 15U));
      const auto line = [&](int binade) {
        return bits_as<unsigned>(__hfma2(sizes, twice(two_to<M> / static_cast<float>(1 << binade)),
                                         twice(static_cast<float>(128 + (binade << M)))));
      };
      const unsigned codes =
          __vimin3_u16x2(__vminu2(line(0), line(1)), line(2), bits_of_128 + Largest * both);
      magnitudes += (codes - bits_of_128) << (i * bits);
      signs = (signs >> bits) | (truncated & (both << 15U));
    }
    constexpr int gap = 16 - N / 2 * bits;
    const unsigned halves = magnitudes | (signs >> gap);
    return gap == 0 ? halves : (halves & 0xFFFFU) | (halves >> 16U << (16 - gap));
  }
#endif

  template <int N>
  ROWFUSE_DEVICE static unsigned by_instruction(const float* values) {
    unsigned codes = 0;
    ROWFUSE_UNROLL
    for (int i = 0; i < N; i += 2) {
      const float2 pair{values[i], i + 1 < N ? values[i + 1] : 0.0F};
      unsigned both = 0;
      if constexpr (bits == 4) {
        both = __nv_cvt_float2_to_fp4x2(pair, __NV_E2M1, cudaRoundNearest);
      } else {
        both = __nv_cvt_float2_to_fp6x2(pair, E == 2 ? __NV_E2M3 : __NV_E3M2, cudaRoundNearest);
        both = (both & 0x3FU) | (both >> 8U << 6U);
      }
      codes |= both << (i * bits);
    }
    return codes;
  }
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

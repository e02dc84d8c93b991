// Activation functions. Each is relu(x) less a tail, so that nothing cancels for negative x. They
// use the GPU's approximate exp2 and reciprocal, whatever the caller's flags, and so differ from
// the host's results in the last bits.
#pragma once

#include <cuda_runtime.h>

#include "../core/config.cuh"
#include "exact.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Within 1 ulp, for normal arguments and results.
ROWFUSE_HOST_DEVICE float rough_reciprocal(float a) {
#ifdef __CUDA_ARCH__
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(a));
  return result;
#else
  return 1.0F / a;
#endif
}

/// Keeps a tail normal until its last product.
inline constexpr float tail_lift = 0x1p64F;

/// `tail_lift` * exp(-a), for `a` in [0, 128].
ROWFUSE_HOST_DEVICE float lifted_decay(float a) {
  constexpr float log2_e = 0x1.715476p0F;
  constexpr float log2_e_rest = 0x1.4AE0C0p-26F;
  // The low bits of `whole` are the lifted power of two that is nearest.
  constexpr float drops_fraction = 0x1.8p23F + 64;
  const float whole = exact::fma(a, -log2_e, drops_fraction);
  const float taken = exact::add(drops_fraction, exact::negate(whole));
  const float fraction = exact::fma(a, -log2_e_rest, exact::fma(a, -log2_e, taken));
#ifdef __CUDA_ARCH__
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(fraction));
#else
  const float power = ::exp2f(fraction);
#endif
  return exact::from_bits(exact::to_bits(power) + (exact::to_bits(whole) << 23U));
}

/// 1 / (1 + exp(a)), for `a` in [0, 128].
ROWFUSE_HOST_DEVICE float logistic_tail(float a) {
  const float decay = lifted_decay(a);
  const float inverse = rough_reciprocal(exact::add(decay, tail_lift));
  const float rough = exact::mul(decay, inverse);
  // Against the sum's two terms, so that its rounding drops out.
  const float rest = exact::fma(exact::negate(rough), decay, exact::fma(rough, -tail_lift, decay));
  return exact::fma(rest, inverse, rough);
}

/// relu(x) - size / (1 + exp(a)), where `size` is |x|.
ROWFUSE_HOST_DEVICE float less_logistic_tail(float x, float size, float a) {
  return exact::fma(exact::negate(size), logistic_tail(a), exact::maximum(x, -0.0F));
}

}  // namespace detail

struct Relu {
  ROWFUSE_HOST_DEVICE float operator()(float x) const { return exact::maximum(x, 0.0F); }
  [[nodiscard]] ROWFUSE_HOST_DEVICE float derivative(float x) const {
    return x > 0.0F ? 1.0F : x <= 0.0F ? 0.0F : x;
  }
};

/// x / (1 + exp(-x)).
struct Silu {
  ROWFUSE_HOST_DEVICE float operator()(float x) const {
    const float size = exact::at_most(exact::magnitude(x), 128.0F);
    return detail::less_logistic_tail(x, size, size);
  }

  /// The derivatives at x and -x sum to 1.
  [[nodiscard]] ROWFUSE_HOST_DEVICE float derivative(float x) const {
    const float size = exact::magnitude(exact::saturate(x, 128.0F));
    const float tail = detail::logistic_tail(size);
    const float below = exact::fma(exact::fma(size, tail, exact::negate(size)), tail, tail);
    return x < 0.0F ? below : exact::add(1.0F, exact::negate(below));
  }
};

/// x * Phi(x), with Phi the normal distribution function.
struct Gelu {
  ROWFUSE_HOST_DEVICE float operator()(float x) const {
    const float size = exact::at_most(exact::magnitude(x), 15.0F);
    // Phi(-size) = exp(-size^2 / 2) * t * p(t), with t = 3 / (size + 3). The polynomial is a
    // minimax fit, within 2^-24 of that.
    constexpr float p[] = {-0.022127753123641014F, 0.12659229338169098F,   -0.2652829587459564F,
                           0.2123611867427826F,    -0.049018289893865585F, 0.11815587431192398F,
                           0.11284220963716507F,   0.13351958990097046F,   0.13295789062976837F};
    const float t = detail::rough_reciprocal(exact::fma(size, 1.0F / 3, 1.0F));
    float ratio = p[0];
    ROWFUSE_UNROLL
    for (int i = 1; i < 9; ++i) ratio = exact::fma(ratio, t, p[i]);

    const float half = exact::mul(size, 0.5F);
    const float half_square = exact::mul(half, size);
    const float lost = exact::fma(exact::negate(half), size, half_square);
    const float decay = detail::lifted_decay(half_square);
    const float tail =
        exact::mul(exact::mul(exact::mul(ratio, t), size), exact::fma(decay, lost, decay));
    return exact::fma(tail, -1.0F / detail::tail_lift, exact::maximum(x, -0.0F));
  }
};

/// x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))).
struct GeluTanh {
  ROWFUSE_HOST_DEVICE float operator()(float x) const {
    constexpr double twice_root = 1.5957691216057308;  // 2 * sqrt(2 / pi)
    const float size = exact::at_most(exact::magnitude(x), 11.0F);
    const float slope =
        exact::fma(exact::mul(size, size), static_cast<float>(twice_root * 0.044715),
                   static_cast<float>(twice_root));
    return detail::less_logistic_tail(x, size, exact::mul(size, slope));
  }
};

ROWFUSE_NAMESPACE_END

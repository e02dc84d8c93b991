// Correctly rounded float32 operations that give the same bits on host and device, whatever the
// caller's flags. They are PTX because --use_fast_math flushes subnormals even in __fmul_rn.
#pragma once

#include <cuda_runtime.h>

#include "../core/config.cuh"
#include "pack.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace exact {

ROWFUSE_HOST_DEVICE unsigned to_bits(float value) { return detail::bits_as<unsigned>(value); }
ROWFUSE_HOST_DEVICE float from_bits(unsigned bits) { return detail::bits_as<float>(bits); }

ROWFUSE_HOST_DEVICE float add(float a, float b) {
#ifdef __CUDA_ARCH__
  float sum;
  asm("add.rn.f32 %0, %1, %2;" : "=f"(sum) : "f"(a), "f"(b));
  return sum;
#else
  return a + b;
#endif
}

ROWFUSE_HOST_DEVICE float negate(float a) {
#ifdef __CUDA_ARCH__
  float negated;
  asm("neg.f32 %0, %1;" : "=f"(negated) : "f"(a));
  return negated;
#else
  return -a;
#endif
}

ROWFUSE_HOST_DEVICE float mul(float a, float b) {
#ifdef __CUDA_ARCH__
  float product;
  asm("mul.rn.f32 %0, %1, %2;" : "=f"(product) : "f"(a), "f"(b));
  return product;
#else
  const volatile float product = a * b;  // Keeps the compiler from fusing it with a later add.
  return product;
#endif
}

/// a * b + c, rounded once.
ROWFUSE_HOST_DEVICE float fma(float a, float b, float c) {
#ifdef __CUDA_ARCH__
  float result;
  asm("fma.rn.f32 %0, %1, %2, %3;" : "=f"(result) : "f"(a), "f"(b), "f"(c));
  return result;
#else
  return ::fmaf(a, b, c);
#endif
}

/// a * b + c, rounded toward zero. Nothing is negative, and a * b is exact.
ROWFUSE_HOST_DEVICE float fma_toward_zero(float a, float b, float c) {
#ifdef __CUDA_ARCH__
  float result;
  asm("fma.rz.f32 %0, %1, %2, %3;" : "=f"(result) : "f"(a), "f"(b), "f"(c));
  return result;
#else
  const float product = mul(a, b);
  const float sum = product + c;
  const bool rounded_up = product > c ? sum - product > c : sum - c > product;
  return from_bits(to_bits(sum) - (rounded_up ? 1U : 0U));
#endif
}

ROWFUSE_HOST_DEVICE float divide(float a, float b) {
#ifdef __CUDA_ARCH__
  float quotient;
  asm("div.rn.f32 %0, %1, %2;" : "=f"(quotient) : "f"(a), "f"(b));
  return quotient;
#else
  return a / b;
#endif
}

ROWFUSE_HOST_DEVICE float reciprocal(float a) {
#ifdef __CUDA_ARCH__
  float result;
  asm("rcp.rn.f32 %0, %1;" : "=f"(result) : "f"(a));
  return result;
#else
  return 1.0F / a;
#endif
}

ROWFUSE_HOST_DEVICE float square_root(float a) {
#ifdef __CUDA_ARCH__
  float root;
  asm("sqrt.rn.f32 %0, %1;" : "=f"(root) : "f"(a));
  return root;
#else
  return ::sqrtf(a);
#endif
}

/// 1 / a for `a` in [2^-126, 2^126), or NaN: `reciprocal` without its branch.
ROWFUSE_HOST_DEVICE float reciprocal_of_normal(float a) {
#ifdef __CUDA_ARCH__
  float guess;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(a));
  return fma(fma(negate(a), guess, 1.0F), guess, guess);
#else
  return reciprocal(a);
#endif
}

/// 1 / sqrt(a) for a positive, normal, finite `a`; NaN for NaN. It leaves out the range handling of
/// __frsqrt_rn, which every thread of a norm would wait for.
ROWFUSE_HOST_DEVICE float inverse_sqrt(float a) {
#ifdef __CUDA_ARCH__
  float guess;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(a));
  // One second-order step on the residual 1 - a * guess^2, with a * guess kept in two parts.
  const float root = mul(a, guess);
  const float root_tail = fma(a, guess, negate(root));
  const float residual = fma(negate(root_tail), guess, fma(negate(root), guess, 1.0F));
  return fma(fma(residual, 0.375F, 0.5F), mul(guess, residual), guess);
#else
  return static_cast<float>(1.0 / ::sqrt(static_cast<double>(a)));
#endif
}

/// The larger value, or NaN if either is NaN. +0 is larger than -0.
ROWFUSE_HOST_DEVICE float maximum(float a, float b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  float larger;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
  return larger;
#else
  if (a != a || b != b) return from_bits(0x7FFFFFFFU);
  // Sign and magnitude order as integers, in reverse when both are negative.
  const auto bits_a = detail::bits_as<int>(a);
  const auto bits_b = detail::bits_as<int>(b);
  return (bits_a > bits_b) != ((bits_a & bits_b) < 0) ? a : b;
#endif
}

/// The smaller value, or `limit` if `a` is NaN.
ROWFUSE_HOST_DEVICE float at_most(float a, float limit) {
#ifdef __CUDA_ARCH__
  float smaller;
  asm("min.f32 %0, %1, %2;" : "=f"(smaller) : "f"(a), "f"(limit));
  return smaller;
#else
  return a < limit ? a : limit;
#endif
}

/// `size`, which is not negative, with the sign of `sign`.
ROWFUSE_HOST_DEVICE float with_sign(float size, float sign) {
  return from_bits(to_bits(size) | (to_bits(sign) & 0x80000000U));
}

/// `a` within [-limit, limit]; NaN stays NaN.
ROWFUSE_HOST_DEVICE float saturate(float a, float limit) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 860
  float result;
  asm("min.NaN.xorsign.abs.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(limit));
  return result;
#else
  return a > limit || a < -limit ? with_sign(limit, a) : a;
#endif
}

ROWFUSE_HOST_DEVICE float magnitude(float a) {
#ifdef __CUDA_ARCH__
  float result;
  asm("abs.f32 %0, %1;" : "=f"(result) : "f"(a));
  return result;
#else
  return ::fabsf(a);
#endif
}

ROWFUSE_HOST_DEVICE bool is_finite(float a) { return magnitude(a) <= 0x1.FFFFFEp127F; }

ROWFUSE_HOST_DEVICE double to_double(float a) {
#ifdef __CUDA_ARCH__
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(a));
  return wide;
#else
  return a;
#endif
}

ROWFUSE_HOST_DEVICE float to_float(double a) {
#ifdef __CUDA_ARCH__
  float narrow;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(narrow) : "d"(a));
  return narrow;
#else
  return static_cast<float>(a);
#endif
}

}  // namespace exact

namespace detail {

/// a * `power`, a power of two, rounded toward zero where it is subnormal.
ROWFUSE_HOST_DEVICE float scaled_toward_zero(float a, float power) {
#ifdef __CUDA_ARCH__
  float product;
  asm("mul.rz.f32 %0, %1, %2;" : "=f"(product) : "f"(a), "f"(power));
  return product;
#else
  const float product = exact::mul(a, power);
  const bool rounded_up = exact::magnitude(product) / power > exact::magnitude(a);
  return exact::from_bits(exact::to_bits(product) - (rounded_up ? 1U : 0U));
#endif
}

/// The least power of two at or above a positive, normal `a`.
ROWFUSE_HOST_DEVICE float power_of_two_above(float a) {
  return exact::from_bits((exact::to_bits(a) + 0x7FFFFFU) & 0x7F800000U);
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

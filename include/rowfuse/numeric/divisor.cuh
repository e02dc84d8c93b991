// Correctly rounded division of many values by one scale, in four instructions where a division
// takes about ten and a branch. Quotients below 2^-40, which every code format and rounding takes
// to zero, keep only their sign and rough size.
#pragma once

#include "../core/config.cuh"
#include "exact.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// x / divisor, correctly rounded, from the correctly rounded reciprocal of a positive divisor
/// (Markstein's correction). Nothing may overflow, and the excess must not underflow.
ROWFUSE_HOST_DEVICE float corrected_quotient(float x, float divisor, float reciprocal) {
  const float estimate = exact::mul(x, reciprocal);
  // With the signs this way round, -0 stays -0.
  const float excess = exact::fma(estimate, divisor, exact::negate(x));
  return exact::fma(exact::negate(excess), reciprocal, estimate);
}

/// The power of two by which a small scale and its dividends are multiplied.
ROWFUSE_HOST_DEVICE float lift_for(float scale) { return scale < 0x1p-60F ? 0x1p80F : 1.0F; }

/// For a scale made from the values' own peak: in [2^-126, 2^126) or NaN, with small quotients.
class DynamicDivisor {
 public:
  ROWFUSE_HOST_DEVICE explicit DynamicDivisor(float scale)
      : lift_(lift_for(scale)),
        divisor_(exact::mul(scale, lift_)),
        reciprocal_(exact::reciprocal_of_normal(divisor_)) {}

  ROWFUSE_HOST_DEVICE float operator()(float x) const {
    return corrected_quotient(exact::mul(x, lift_), divisor_, reciprocal_);
  }

 private:
  float lift_;
  float divisor_;
  float reciprocal_;
};

/// For any value and any scale. A quotient above 2^40 may be off in its last bits.
class StaticDivisor {
 public:
  ROWFUSE_HOST_DEVICE explicit StaticDivisor(float scale) {
    const float size = exact::magnitude(scale);
    const float lift = size > 0x1p60F ? 0x1p-80F : lift_for(size);
    lift_ = exact::with_sign(lift, scale);
    divisor_ = exact::mul(size, lift);
    const bool zero_or_infinite = divisor_ == 0.0F || divisor_ > 0x1p100F;
    reciprocal_ = zero_or_infinite ? exact::from_bits(0x7F800000U - exact::to_bits(divisor_))
                                   : exact::reciprocal_of_normal(divisor_);
    inverse_ = exact::mul(reciprocal_, lift_);
  }

  ROWFUSE_HOST_DEVICE float operator()(float x) const {
    // The correction turns Inf into NaN; the plain product is right in just those cases.
    const float quotient = corrected_quotient(exact::mul(x, lift_), divisor_, reciprocal_);
    return quotient == quotient ? quotient : exact::mul(x, inverse_);
  }

 private:
  float inverse_;
  float lift_;
  float divisor_;
  float reciprocal_;
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

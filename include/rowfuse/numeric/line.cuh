// Linear maps of floats.
#pragma once

#include "../core/config.cuh"
#include "exact.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

struct Factor {
  float factor;
  ROWFUSE_HOST_DEVICE float operator()(float value) const { return exact::mul(value, factor); }
};

/// By default it changes no value, not even -0.
struct Line {
  float slope = 1.0F;
  float intercept = -0.0F;

  ROWFUSE_HOST_DEVICE float operator()(float value) const {
    return exact::fma(value, slope, intercept);
  }
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

// Activations as stages.
#pragma once

#include "../core/config.cuh"
#include "../numeric/activations.cuh"
#include "../numeric/exact.cuh"
#include "transform.cuh"

ROWFUSE_NAMESPACE_BEGIN

/// activation(gate) * up.
template <class Activation>
struct Gated {
  Activation activation;

  ROWFUSE_HOST_DEVICE float operator()(float gate, float up) const {
    return exact::mul(activation(gate), up);
  }
};

namespace detail {

struct SiluGate {
  ROWFUSE_HOST_DEVICE float operator()(float value, float gate) const {
    return Gated<Silu>{}(gate, value);
  }
};

}  // namespace detail

/// Multiplies the values by SiLU of the operand.
template <class Gate>
ROWFUSE_HOST_DEVICE auto silu_gate(const Gate& gate) {
  return rowfuse::transform(detail::SiluGate{}, gate);
}

ROWFUSE_HOST_DEVICE auto relu() { return rowfuse::transform(Relu{}); }
ROWFUSE_HOST_DEVICE auto silu() { return rowfuse::transform(Silu{}); }
ROWFUSE_HOST_DEVICE auto gelu() { return rowfuse::transform(Gelu{}); }
ROWFUSE_HOST_DEVICE auto gelu_tanh() { return rowfuse::transform(GeluTanh{}); }

// The gated forms take the values as the gate, and multiply their activation by the operand.

template <class Up>
ROWFUSE_HOST_DEVICE auto reglu(const Up& up) {
  return rowfuse::transform(Gated<Relu>{}, up);
}

template <class Up>
ROWFUSE_HOST_DEVICE auto swiglu(const Up& up) {
  return rowfuse::transform(Gated<Silu>{}, up);
}

template <class Up>
ROWFUSE_HOST_DEVICE auto geglu(const Up& up) {
  return rowfuse::transform(Gated<Gelu>{}, up);
}

template <class Up>
ROWFUSE_HOST_DEVICE auto geglu_tanh(const Up& up) {
  return rowfuse::transform(Gated<GeluTanh>{}, up);
}

ROWFUSE_NAMESPACE_END

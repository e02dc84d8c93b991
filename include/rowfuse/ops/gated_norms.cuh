// Norms with a gate or a rotary embedding, in one call. The arguments are as in norms.cuh.
#pragma once

#include "../core/config.cuh"
#include "../core/pipeline.cuh"
#include "../core/status.cuh"
#include "../device/launch.cuh"
#include "../stages/activations.cuh"
#include "../stages/rotary.cuh"
#include "arguments.cuh"
#include "norms.cuh"

ROWFUSE_NAMESPACE_BEGIN

template <class Gate, bool Before>
struct NormGate {
  Gate gate;
};

/// SiLU(z) multiplies x before the statistics, as in Mamba-2.
template <class Gate>
NormGate<Gate, true> gate_before(const Gate& z) {
  return {z};
}

/// SiLU(z) multiplies the result.
template <class Gate>
NormGate<Gate, false> gate_after(const Gate& z) {
  return {z};
}

namespace recipe {

template <class X, class Gate, bool Before, class Weight, class Out>
auto gated_rms_norm(const X& x, const NormGate<Gate, Before>& z, const Weight& weight, float eps,
                    const Out& out) {
  const auto gate = rowfuse::silu_gate(z.gate);
  if constexpr (Before) {
    static constexpr const char* names[] = {"x", "z", "", "weight", "bias", "out"};
    return detail::finish_norm(names, detail::as_affine(weight), None{}, out, detail::as_source(x),
                               gate, rms_normalize(eps));
  } else {
    static constexpr const char* names[] = {"x", "", "weight", "bias", "z", "out"};
    return detail::finish_norm(names, detail::as_affine(weight), gate, out, detail::as_source(x),
                               rms_normalize(eps));
  }
}

template <class X, class Weight, class Rotary, class Out>
auto rms_norm_rotary(const X& x, const Weight& weight, float eps, const Rotary& rotary,
                     const Out& out) {
  static constexpr const char* names[] = {"x", "", "weight", "bias", "", "out"};
  return detail::finish_norm(names, detail::as_affine(weight), rotary, out, detail::as_source(x),
                             rms_normalize(eps));
}

template <class X, class Gate, class Residual, class SumOut, class Weight, class Out>
auto gated_add_layer_norm(const X& x, const Gate& gate, const Residual& residual,
                          const SumOut& sum_out, const Weight& weight, float eps, const Out& out) {
  static constexpr const char* names[] = {"x", "gate",   "residual", "sum_out", "sum_out",
                                          "",  "weight", "bias",     "out"};
  return detail::add_and_norm(names, residual, sum_out, layer_normalize(eps), weight, out,
                              detail::as_source(x), rowfuse::mul(gate));
}

}  // namespace recipe

/// `rms_norm` with a gate: `z` is `gate_before(matrix)` or `gate_after(matrix)`.
template <class X, class Gate, bool Before, class Weight, class Out>
static Status gated_rms_norm(const X& x, const NormGate<Gate, Before>& z, const Weight& weight,
                             float eps, const Out& out, const LaunchOptions& options = {}) {
  return rowfuse::launch(recipe::gated_rms_norm(x, z, weight, eps, out), options);
}

/// `rms_norm`, then the stage `rotary(cos, sin)` or `rotary_interleaved(cos, sin)`: QK-norm.
template <class X, class Weight, class Rotary, class Out>
static Status rms_norm_rotary(const X& x, const Weight& weight, float eps, const Rotary& rotary,
                              const Out& out, const LaunchOptions& options = {}) {
  return rowfuse::launch(recipe::rms_norm_rotary(x, weight, eps, rotary, out), options);
}

/// `add_layer_norm` of x * gate, as in diffusion transformers.
template <class X, class Gate, class Residual, class SumOut, class Weight, class Out>
static Status gated_add_layer_norm(const X& x, const Gate& gate, const Residual& residual,
                                   const SumOut& sum_out, const Weight& weight, float eps,
                                   const Out& out, const LaunchOptions& options = {}) {
  return rowfuse::launch(recipe::gated_add_layer_norm(x, gate, residual, sum_out, weight, eps, out),
                         options);
}

ROWFUSE_NAMESPACE_END

// Stochastic rounding that draws from PyTorch's generator.
#pragma once

#include <ATen/cuda/CUDAGeneratorImpl.h>

#include <cstdint>
#include <mutex>
#include <optional>

#include "../core/config.cuh"
#include "../core/random_state.cuh"
#include "../stages/options.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace pytorch {

/// The option `stochastic` for one launch. It moves on the given generator, or the current
/// device's, so that `torch.manual_seed` reproduces a run and each replay of a captured graph draws
/// afresh.
inline auto stochastic(const std::optional<at::Generator>& generator = std::nullopt) {
  auto* const state = at::get_generator_or_default<at::CUDAGeneratorImpl>(
      generator, at::cuda::detail::getDefaultCUDAGenerator());
  // PyTorch's offset counts words, of which a draw has four.
  const std::scoped_lock lock(state->mutex_);
  const at::PhiloxCudaState philox = state->philox_cuda_state(4);
  if (!philox.captured_) return rowfuse::stochastic(philox.seed_.val, philox.offset_.val / 4);
  return rowfuse::stochastic(
      RandomSource{{0, philox.offset_intragraph_ / 4},
                   /*in_memory=*/true,
                   reinterpret_cast<const std::uint64_t*>(philox.seed_.ptr),
                   reinterpret_cast<const std::uint64_t*>(philox.offset_.ptr),
                   /*offset_shift=*/2});
}

}  // namespace pytorch
ROWFUSE_NAMESPACE_END

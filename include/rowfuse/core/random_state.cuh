// The seed and offset of stochastic rounding, and where a kernel finds them.
#pragma once

#include <cuda/std/cstdint>

#include "config.cuh"

ROWFUSE_NAMESPACE_BEGIN

/// Every distinct offset gives fresh noise, so a step count is a good one.
struct RandomState {
  ::cuda::std::uint64_t seed;
  ::cuda::std::uint64_t offset;
};

/// A RandomState by value, or one that the kernel reads: the seed from `*seed`, and the offset as
/// (`*offset` >> `offset_shift`) + `value.offset`.
struct RandomSource {
  RandomState value;
  bool in_memory = false;
  const ::cuda::std::uint64_t* seed = nullptr;
  const ::cuda::std::uint64_t* offset = nullptr;
  unsigned offset_shift = 0;

  [[nodiscard]] ROWFUSE_HOST_DEVICE RandomState read() const {
    return in_memory ? RandomState{*seed, (*offset >> offset_shift) + value.offset} : value;
  }
};

ROWFUSE_NAMESPACE_END

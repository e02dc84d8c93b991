// The device side of programmatic dependent launch. Below sm_90 these do nothing.
#pragma once

#include "../core/config.cuh"

ROWFUSE_NAMESPACE_BEGIN

/// Lets the next kernel in the stream start. It still has to wait for this one before it reads.
ROWFUSE_DEVICE void release_next_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Waits until the previous kernel has finished and its writes are visible. No load, store or exit
/// may come before it, and nvcc moves `__ldg` and `const __restrict__` loads across it.
ROWFUSE_DEVICE void wait_for_previous_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Starts to bring a line of global memory into L2. This is safe before the wait: every write goes
/// through L2, so the line cannot go stale there.
ROWFUSE_DEVICE void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

namespace detail {

/// Releasing only after the wait keeps a chain from running ahead by more than one kernel, which
/// would crowd the blocks of later kernels onto few multiprocessors. The short kernels within a
/// call of several do release first: each is over before the next could start.
ROWFUSE_DEVICE void take_turn() {
  wait_for_previous_kernel();
  release_next_kernel();
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

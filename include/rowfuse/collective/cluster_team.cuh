// A team whose warps are spread over the blocks of a cluster. team.cuh says what a team is.
#pragma once

#include <cuda/ptx>
#include <cuda/std/cstdint>

#include "../core/config.cuh"
#include "merge_tree.cuh"
#include "team.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

inline constexpr int max_cluster_size = 8;

/// The grid's x dimension is one cluster, of 2 blocks or more, and its y dimension counts the
/// teams. Needs sm_90.
///
/// Each warp sends its state into every block's shared memory, where a barrier counts the bytes as
/// they arrive. That is one trip between multiprocessors; a cluster-wide sync and a read are two.
class ClusterTeam : public DeviceTeam<ClusterTeam> {
 public:
  [[nodiscard]] ROWFUSE_DEVICE int size() const { return static_cast<int>(gridDim.x * blockDim.x); }
  [[nodiscard]] ROWFUSE_DEVICE int thread() const {
    return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  }
  [[nodiscard]] ROWFUSE_DEVICE Index index() const { return blockIdx.y; }

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  /// No block may send before all have their barriers.
  ROWFUSE_DEVICE ClusterTeam() {
    namespace ptx = ::cuda::ptx;
    if (threadIdx.x < 2) ptx::mbarrier_init(barriers() + threadIdx.x, 1);
    ptx::fence_mbarrier_init(ptx::sem_release, ptx::scope_cluster);
    ptx::barrier_cluster_arrive(ptx::sem_relaxed);
    ptx::barrier_cluster_wait();
  }

  // Reductions alternate between two buffers and barriers. No warp can send for one before every
  // warp has sent for the last, and so has read the one before that.
  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge(State state, const Statistic& statistic) {
    namespace ptx = ::cuda::ptx;
    using States = WarpStates<State>;
    States& states = scratch<State>()[count_ % 2];
    ::cuda::std::uint64_t* const barrier = barriers() + count_ % 2;
    const unsigned phase = count_ / 2 % 2;
    ++count_;

    const unsigned warps = size() / warp_size;
    const unsigned slots = warps <= max_team_warps / 2 ? max_team_warps / 2 : max_team_warps;
    if (threadIdx.x == 0) {
      ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, barrier,
                                     slots * static_cast<unsigned>(sizeof(typename States::Slot)));
    }

    // Eight lanes send the warp's state, one to each block. The others pad the tree in the same
    // way.
    const unsigned block = threadIdx.x % max_cluster_size;
    const unsigned copy = threadIdx.x % warp_size / max_cluster_size;
    const unsigned slot = thread() / warp_size + copy * warps;
    state = merge_warp(state, statistic);
    if constexpr (!has_warp_instruction<Statistic>) {
      state = shuffle_words(state, [](unsigned word) { return __shfl_sync(whole_warp, word, 0); });
    }
    const auto words = States::slot_of(copy == 0 ? state : statistic.identity());
    if (block < gridDim.x && slot < slots) {
      ROWFUSE_UNROLL
      for (int i = 0; i < States::words; ++i) {
        ptx::st_async(in_block(&states.slots[slot][i], block), words[i], in_block(barrier, block));
      }
    }

    while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire, ptx::scope_cluster, barrier, phase)) {
    }
    return states.merge(statistic, slots);
  }

 private:
  ROWFUSE_DEVICE static ::cuda::std::uint64_t* barriers() {
    __shared__ ::cuda::std::uint64_t both[2];
    return both;
  }

  template <class State>
  ROWFUSE_DEVICE static WarpStates<State>* scratch() {
    __shared__ WarpStates<State> both[2];
    return both;
  }

  template <class T>
  ROWFUSE_DEVICE static T* in_block(T* local, unsigned block) {
    return static_cast<T*>(__cluster_map_shared_rank(local, block));
  }

  unsigned count_ = 0;
#else
  // Never launched: the host looks at what the kernel was compiled for.
  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge(const State& state, const Statistic& /*statistic*/) {
    __trap();
    return state;
  }
#endif
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

// Teams that are spread over the blocks of a cluster. team.cuh says what a team is.
#pragma once

#include <cuda/ptx>
#include <cuda/std/cstdint>

#include "../core/config.cuh"
#include "merge_tree.cuh"
#include "team.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// What every GPU with clusters can run, and what some can.
inline constexpr int portable_cluster_size = 8;
inline constexpr int max_cluster_size = 16;

/// Merges states over a cluster, which is the grid's x dimension. Needs sm_90.
///
/// Each state is sent into every block's shared memory, where a barrier counts the bytes as they
/// arrive. That is one trip between multiprocessors; a cluster-wide sync and a read are two.
class ClusterExchange {
 public:
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  /// No block may send before all have their barriers.
  ROWFUSE_DEVICE explicit ClusterExchange(bool clustered = true) {
    if (!clustered) return;
    namespace ptx = ::cuda::ptx;
    // In two statements, by which synccheck counts them.
    if (threadIdx.x == 0) ptx::mbarrier_init(barriers(), 1);
    if (threadIdx.x == 0) ptx::mbarrier_init(barriers() + 1, 1);
    ptx::fence_mbarrier_init(ptx::sem_release, ptx::scope_cluster);
    ptx::barrier_cluster_arrive(ptx::sem_relaxed);
    ptx::barrier_cluster_wait();
  }

  /// For up to 16 warps in up to 8 blocks, each thread with a state of its own.
  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge_warps(State state, const Statistic& statistic) {
    state = merge_warp(state, statistic);
    if constexpr (!has_warp_instruction<Statistic>) state = from_lane(state, 0);
    // The first lanes of each warp send its state, one to each block. The others pad the tree.
    const unsigned count = gridDim.x * blockDim.x / warp_size;
    const unsigned slots = count <= max_team_warps / 2 ? max_team_warps / 2 : max_team_warps;
    const unsigned copy = threadIdx.x % warp_size / portable_cluster_size;
    return exchange(copy == 0 ? state : statistic.identity(), threadIdx.x % portable_cluster_size,
                    (blockIdx.x * blockDim.x + threadIdx.x) / warp_size + copy * count, slots)
        .merge(statistic, slots);
  }

  /// For up to 16 warps or else blocks, whose threads all hold their state.
  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge_runs(const State& state, const Statistic& statistic, bool of_warps) {
    const unsigned per_block = of_warps ? blockDim.x / warp_size : 1;
    const unsigned slots = gridDim.x * per_block;
    return exchange(state, of_warps ? threadIdx.x % warp_size : threadIdx.x,
                    blockIdx.x * per_block + (of_warps ? threadIdx.x / warp_size : 0), slots)
        .merge_in_lanes(statistic, slots);
  }

 private:
  // Sends `state` to a slot of a block, if there are such, and waits for all slots of its own.
  //
  // Reductions alternate between two buffers and barriers. No state can be sent for one before all
  // were sent for the last, by when the one before that has been read.
  template <class State>
  ROWFUSE_DEVICE const WarpStates<State>& exchange(const State& state, unsigned block,
                                                   unsigned slot, unsigned slots) {
    namespace ptx = ::cuda::ptx;
    using States = WarpStates<State>;
    States& states = scratch<State>()[count_ % 2];
    ::cuda::std::uint64_t* const barrier = barriers() + count_ % 2;
    const unsigned phase = count_ / 2 % 2;
    ++count_;

    if (threadIdx.x == 0) {
      ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, barrier,
                                     slots * static_cast<unsigned>(sizeof(typename States::Slot)));
    }

    const auto words = States::slot_of(state);
    if (block < gridDim.x && slot < slots) {
      ROWFUSE_UNROLL
      for (int i = 0; i < States::words; ++i) {
        ptx::st_async(in_block(&states.slots[slot][i], block), words[i], in_block(barrier, block));
      }
    }

    // An acquire of all memory would empty L1, and cuda::ptx of CUDA 12.8 has no other.
    asm volatile(
        "{ .reg .pred done;"
        "  again: mbarrier.try_wait.parity.relaxed.cluster.shared::cta.b64 done, [%0], %1;"
        "  @!done bra again;"
        "  fence.acquire.sync_restrict::shared::cluster.cluster; }" ::"r"(
            static_cast<unsigned>(__cvta_generic_to_shared(barrier))),
        "r"(phase)
        : "memory");
    return states;
  }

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
  // Never reached: the host looks at what the kernel was compiled for.
  ROWFUSE_DEVICE explicit ClusterExchange(bool /*clustered*/ = true) {}
  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge_warps(const State& state, const Statistic& /*statistic*/) {
    __trap();
    return state;
  }
  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge_runs(const State& state, const Statistic& statistic,
                                  bool /*of_warps*/) {
    return merge_warps(state, statistic);
  }
#endif
};

/// The grid's y dimension, which is short, goes on in z.
ROWFUSE_DEVICE Index cluster_index() { return blockIdx.z * gridDim.y + blockIdx.y; }

/// The grid's x dimension is one cluster.
template <class Team>
class ClusterLayout : public DeviceTeam<Team> {
 public:
  [[nodiscard]] ROWFUSE_DEVICE int size() const { return static_cast<int>(gridDim.x * blockDim.x); }
  [[nodiscard]] ROWFUSE_DEVICE int thread() const {
    return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  }
  [[nodiscard]] ROWFUSE_DEVICE Index index() const { return cluster_index(); }

 private:
  friend Team;
  ClusterLayout() = default;
};

/// The warps of one block's worth of threads, spread out.
class ClusterTeam : public ClusterLayout<ClusterTeam> {
 public:
  template <class State, class Statistic>
  ROWFUSE_DEVICE State merge(const State& state, const Statistic& statistic) {
    return cluster_.merge_warps(state, statistic);
  }

 private:
  ClusterExchange cluster_;
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

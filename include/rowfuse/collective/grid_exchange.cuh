// States exchanged through global memory, between blocks that all run at once.
#pragma once

#include <cuda/std/cstdint>

#include "../core/config.cuh"
#include "../numeric/statistics.cuh"
#include "team.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Each word of a state travels with the number of its exchange, so that it needs no fence and no
/// flag. Exchanges alternate between two halves: no block can start one before all have read the
/// one before the last.
struct Mailboxes {
  static constexpr int max_blocks = 512;

  ::cuda::std::uint64_t letters[2][max_state_size / 4][max_blocks];

  /// One worker's share, in a kernel before the exchanges.
  ROWFUSE_DEVICE void clear(Index worker, Index workers) {
    for (Index i = worker; i < Index{sizeof(Mailboxes) / sizeof(uint4)}; i += workers)
      reinterpret_cast<uint4*>(this)[i] = {};
  }
};

/// The blocks along x exchange states. It needs a cooperative launch. Unlike a sync of the grid, it
/// lets each y go its own way, and takes one trip through L2.
class GridExchange {
 public:
  ROWFUSE_DEVICE explicit GridExchange(Mailboxes* boxes) : boxes_(boxes) {}

  [[nodiscard]] ROWFUSE_DEVICE bool is_used() const { return boxes_ != nullptr; }

  /// Takes the block's state. Thread i gets that of block i, or the identity past the last.
  template <class State, class Statistic>
  ROWFUSE_DEVICE State gather(const State& own, const Statistic& statistic) {
    using States = WarpStates<State>;
    ++count_;
    const auto letter = [&](int word, unsigned block)->volatile ::cuda::std::uint64_t& {
      return boxes_->letters[count_ % 2][word][blockIdx.y * gridDim.x + block];
    };
    auto words = States::slot_of(own);
    ROWFUSE_UNROLL
    for (int i = 0; i < States::words; ++i) {
      if (threadIdx.x == 0) letter(i, blockIdx.x) = ::cuda::std::uint64_t{count_} << 32U | words[i];
    }

    for (bool waiting = threadIdx.x < gridDim.x; waiting;) {
      waiting = false;
      ROWFUSE_UNROLL
      for (int i = 0; i < States::words; ++i) {
        const ::cuda::std::uint64_t read = letter(i, threadIdx.x);
        words[i] = static_cast<unsigned>(read);
        waiting |= read >> 32U != count_;
      }
    }
    State state = statistic.identity();
    if (threadIdx.x < gridDim.x) memcpy(static_cast<void*>(&state), &words, sizeof state);
    return state;
  }

 private:
  Mailboxes* boxes_;
  unsigned count_ = 0;
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

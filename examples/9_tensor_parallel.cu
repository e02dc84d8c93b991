// RMSNorm of rows whose columns are spread over every GPU, to FP8 with delayed scaling. NCCL
// carries the partial statistics and the amax; rowfuse itself does not link it.
#include <nccl.h>
#include <thrust/device_vector.h>

#include <cmath>
#include <cstdio>
#include <rowfuse/device/launch.cuh>
#include <rowfuse/device/update_scales.cuh>
#include <rowfuse/stages/amax.cuh>
#include <rowfuse/stages/sharded.cuh>
#include <thread>
#include <vector>

#include "common.cuh"

namespace rf = rowfuse;
using Fp8 = __nv_fp8_e4m3;

constexpr rf::Index rows = 64;
constexpr rf::Index cols = 1000;

void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  std::fprintf(stderr, "NCCL: %s\n", ncclGetErrorString(result));
  std::exit(1);
}

/// Every row counts from 1 to `cols`. Gives this rank's last value, normalized and decoded.
float run_rank(int rank, int ranks, ncclComm_t world) {
  example::check(rf::Status::from_cuda(cudaSetDevice(rank)));
  const rf::Index first = cols * rank / ranks;
  const rf::Index own = cols * (rank + 1) / ranks - first;
  std::vector<float> values(rows * own);
  for (rf::Index i = 0; i < rows * own; ++i) values[i] = static_cast<float>(first + i % own + 1);
  const thrust::device_vector<float> shard(values.begin(), values.end());
  thrust::device_vector<Fp8> codes(shard.size());
  thrust::device_vector<rf::Partial> gathered(ranks * rows);
  thrust::device_vector<float> memory(rf::ScalingState::size_for(1, 16));
  const rf::ScalingState state(memory.data().get(), 1, 16);
  example::check(rf::start_scaling<Fp8>(state, 0, 1));

  const auto x = rf::load(rf::matrix(shard.data().get(), rows, own));
  const auto norm = rf::rms_normalize(1e-6F);
  rf::Partial* const all = gathered.data().get();
  rf::Partial* const mine = all + rank * rows;
  for (int step = 0; step < 2; ++step) {
    example::check(rf::launch(rf::pipeline(x, rf::partial(norm, rf::per_row(mine, rows)))));
    check(ncclAllGather(mine, all, rows * sizeof(rf::Partial), ncclUint8, world, nullptr));
    example::check(rf::launch(
        rf::pipeline(x, rf::merged(norm, rf::shards(all, ranks, rows)),
                     rf::quantize_delayed(rf::matrix(codes.data().get(), rows, own), state, 0))));

    // As integers, the maximum keeps NaN. Every rank then computes the same scale.
    float* const amax = state.row(rf::ScalingState::amax_row);
    check(ncclAllReduce(amax, amax, state.tensors(), ncclUint32, ncclMax, world, nullptr));
    example::check(rf::update_scales(state));
  }
  const float scale = memory[rf::ScalingState::scale_row];
  return rf::cast<float>(Fp8(codes.back())) * scale;
}

int main() {
  example::exit_without_gpu();
  int ranks = 0;
  example::check(rf::Status::from_cuda(cudaGetDeviceCount(&ranks)));
  std::vector<ncclComm_t> worlds(ranks);
  check(ncclCommInitAll(worlds.data(), ranks, nullptr));
  std::vector<float> results(ranks);
  std::vector<std::thread> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    threads.emplace_back([&, rank] { results[rank] = run_rank(rank, ranks, worlds[rank]); });
  for (std::thread& thread : threads) thread.join();
  for (ncclComm_t world : worlds) check(ncclCommDestroy(world));
  std::printf("On %d GPUs the last value is %.4f, and unsharded %.4f\n", ranks, results.back(),
              cols / std::sqrt((cols + 1) * (2 * cols + 1) / 6.0));
}

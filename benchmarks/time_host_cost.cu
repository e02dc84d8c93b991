#include <algorithm>
#include <chrono>
#include <vector>

#include "interfaces.cuh"
#include "measurements.h"

namespace bench {
namespace {

__global__ void empty_kernel() {}

/// One batch, short enough that the launch queue never fills.
template <class Call>
double time_batch(Call call) {
  constexpr int calls = 200;
  check(cudaDeviceSynchronize());
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) call();
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  return time.count() / calls;
}

double median(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

}  // namespace

HostCost time_host_cost() {
  const Workload<support::Bf16> workload(parse_case("add_rms_norm_fp8_row/bf16/1x4096"),
                                         reference::Layout::row_major);
  const Tensors<support::Bf16> t = workload.tensors(0);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  std::vector<double> calls;
  std::vector<double> bare_launches;
  for (int batch = 0; batch < 101; ++batch) {
    calls.push_back(time_batch([&] {
      check(rf::add_rms_norm(t.x, t.residual, t.sum, t.weight, eps, sink_of<Coding::fp8_row>(t),
                             stream));
    }));
    bare_launches.push_back(time_batch([&] { empty_kernel<<<1, 256, 0, stream>>>(); }));
  }
  check(cudaStreamSynchronize(stream));
  check(cudaStreamDestroy(stream));
  return {median(calls), median(bare_launches)};
}

}  // namespace bench

// Runs a pipeline where a test asks, and lists the widths and plans that tests cover.
#pragma once

#include <optional>
#include <ostream>
#include <rowfuse/device/launch.cuh>
#include <rowfuse/device/run_on_host.cuh>
#include <vector>

#include "buffer.cuh"
#include "checks.h"
#include "places.cuh"

namespace support {

inline testing::AssertionResult succeeded(const rowfuse::Status& status) {
  return status.ok() ? testing::AssertionSuccess()
                     : testing::AssertionFailure() << status.message();
}

template <class Pipeline>
rowfuse::Status try_run(Place place, const Pipeline& pipeline,
                        const std::optional<rowfuse::Plan>& plan = std::nullopt) {
  if (place == Place::host) return rowfuse::run_on_host(pipeline, plan);
  rowfuse::LaunchOptions options;
  options.plan = plan;
  const rowfuse::Status status = rowfuse::launch(pipeline, options);
  finish_kernels();
  return status;
}

template <class Pipeline>
void run(Place place, const Pipeline& pipeline,
         const std::optional<rowfuse::Plan>& plan = std::nullopt) {
  EXPECT_TRUE(succeeded(try_run(place, pipeline, plan)));
}

/// Widths of real models, odd ones, and each side of every change of kernel.
inline constexpr Index widths[] = {1,    2,     4,     5,     7,     8,      9,      16,    24,
                                   64,   127,   128,   320,   512,   513,    520,    768,   1024,
                                   2040, 2048,  2049,  2880,  4096,  4097,   4104,   7168,  8192,
                                   8200, 16383, 16384, 16385, 16392, 131072, 200000, 262145};

/// Enough rows to fill a block of narrow ones and start another.
inline Index rows_for(Index cols) { return cols <= 64 ? 261 : cols <= 1024 ? 19 : 3; }

/// Every valid plan that can run rows of `cols`.
inline std::vector<rowfuse::Plan> plans_for(Index cols) {
  std::vector<rowfuse::Plan> plans;
  for (int threads = 1; threads <= 512; threads += threads < 32 ? threads : 32) {
    if (cols <= Index{threads} * 16) plans.push_back({rowfuse::Residence::registers, threads, 2});
    if (threads < 32) continue;
    if (cols <= Index{threads} * 32) plans.push_back({rowfuse::Residence::registers, threads, 4});
    plans.push_back({rowfuse::Residence::reread, threads, 4});
  }
  for (const int parts : {2, 16, 32, 128, 256}) {
    if (cols <= Index{288} * 32 * parts)
      plans.push_back({rowfuse::Residence::registers, 288, 4, parts});
    plans.push_back({rowfuse::Residence::reread, 288, 4, parts});
  }
  return plans;
}

inline testing::Message describe(const rowfuse::Plan& plan) {
  return testing::Message() << (plan.residence == rowfuse::Residence::reread ? "reread, "
                                                                             : "registers, ")
                            << plan.threads_per_row << " threads, " << plan.packs_per_thread
                            << " packs, " << plan.parts << " parts";
}

}  // namespace support

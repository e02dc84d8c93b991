// What rowfuse_bench measures, in microseconds. Each function throws on a failure.
#pragma once

#include "case.h"

namespace bench {

// One file for each element type, so that they compile in parallel.
double time_bf16(const Case& spec, const Settings& settings);
double time_f16(const Case& spec, const Settings& settings);
double time_f32(const Case& spec, const Settings& settings);

double time_floor(const Case& spec, const Settings& settings);

/// The host's time in one call.
struct HostCost {
  double call;
  double bare_launch;
};
HostCost time_host_cost();

}  // namespace bench

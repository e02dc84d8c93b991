#include "interfaces.cuh"
#include "measurements.h"

double bench::time_f16(const Case& spec, const Settings& settings) {
  return time_case<__half>(spec, settings);
}

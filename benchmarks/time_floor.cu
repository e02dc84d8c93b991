#include "copy_floor.cuh"
#include "measurements.h"

double bench::time_floor(const Case& spec, const Settings& settings) {
  return time_copy_floor(spec.bytes(), settings.dependent_launch);
}

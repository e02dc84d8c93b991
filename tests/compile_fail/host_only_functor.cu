// nvcc looks for this mistake only in a file that has no other.
#include <rowfuse/device/launch.cuh>
#include <rowfuse/stages/load_store.cuh>
#include <rowfuse/stages/transform.cuh>

namespace rf = rowfuse;

struct HostOnly {
  float operator()(float value) const { return value; }
};

rf::Status mistake(rf::Matrix<float> x) {
  // error: calling a __host__ function
  return rf::launch(rf::pipeline(rf::load(x), rf::transform(HostOnly{}), rf::store(x)));
}

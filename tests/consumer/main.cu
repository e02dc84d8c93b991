#include <rowfuse/device/run_on_host.cuh>
#include <rowfuse/stages/load_store.cuh>
#include <rowfuse/stages/transform.cuh>

int main() {
  namespace rf = rowfuse;
  float values[] = {1, 2};
  const auto x = rf::matrix(values, 1, 2);
  const rf::Status status = rf::run_on_host(rf::pipeline(rf::load(x), rf::mul(3), rf::store(x)));
  return status.ok() && values[1] == 6 ? 0 : 1;
}

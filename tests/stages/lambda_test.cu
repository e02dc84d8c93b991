// Built with --extended-lambda.
#include <rowfuse/stages/load_store.cuh>
#include <rowfuse/stages/transform.cuh>

#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

using Lambdas = GpuTest;

rf::Status double_and_add(rf::Matrix<float> x, float offset) {
  return rf::launch(rf::pipeline(
      rf::load(x), rf::transform([] __device__(float v) { return 2 * v; }),
      rf::transform([=] __host__ __device__(float v) { return v + offset; }), rf::store(x)));
}

TEST_F(Lambdas, ServeAsFunctors) {
  const Buffer<float> x(Place::gpu, Values{1, 2, 3});
  EXPECT_TRUE(succeeded(double_and_add(x.matrix(3), 10)));
  EXPECT_EQ(x.values(), (Values{12, 14, 16}));
}

}  // namespace

// Also built from compute_75 PTX, which holds no wait and so must not be launched early.
#include <rowfuse/ops/convert.cuh>
#include <rowfuse/ops/norms.cuh>

#include "../support/late_producer.cuh"
#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

using DependentLaunch = GpuTest;

TEST_F(DependentLaunch, NothingIsReadBeforeTheProducerHasFinished) {
  for (const Index cols : {64, 127, 1024, 2048, 4096, 16384, 20000, 300000}) {
    // One row of x, then the weight and the scale.
    const Buffer<float> inputs(Place::gpu, 2 * cols + 1);
    const Buffer<E4m3> q(Place::gpu, cols);
    after_late_producer(inputs.data(), inputs.size(), [&](cudaStream_t stream) {
      EXPECT_TRUE(succeeded(rf::rms_norm(
          rf::matrix(inputs.data(), 1, cols), rf::per_column(inputs.data() + cols, cols), 0,
          rf::quantize_static(q.matrix(cols), rf::per_tensor(inputs.data() + 2 * cols)), stream)));
    });
    EXPECT_EQ(q.values(), Values(cols, 1)) << cols;
  }
}

TEST_F(DependentLaunch, NeitherPassOfAComputedScaleRunsEarly) {
  for (const Index size : {4096, 1 << 17}) {
    const Buffer<float> x(Place::gpu, size);
    const Buffer<E5m2> q(Place::gpu, x.size());
    const Buffer<float> scale(Place::gpu, 1);
    after_late_producer(x.data(), x.size(), [&](cudaStream_t stream) {
      EXPECT_TRUE(succeeded(rf::convert(
          x.matrix(64), rf::quantize_per_tensor(q.matrix(64), rf::per_tensor(scale.data())),
          stream)));
    });
    EXPECT_EQ(q.values(), Values(x.size(), 57344));
  }
}

TEST_F(DependentLaunch, NothingIsWrittenOrReleasedBeforeTheProducerHasFinished) {
  const Buffer<float> threes(Place::gpu, Values(64, 3));
  const Buffer<float> produced(Place::gpu, 128);
  const Buffer<float> copy(Place::gpu, 128);
  after_late_producer(produced.data(), produced.size(), [&](cudaStream_t stream) {
    EXPECT_TRUE(
        succeeded(rf::convert(threes.matrix(64), rf::matrix(produced.data(), 1, 64), stream)));
    EXPECT_TRUE(succeeded(rf::convert(produced.matrix(64), copy.matrix(64), stream)));
  });
  EXPECT_EQ(row_of(copy.values(), 0, 64), Values(64, 3));
  EXPECT_EQ(row_of(copy.values(), 1, 64), Values(64, 1));
}

}  // namespace

#include "late_producer.cuh"

#include <rowfuse/collective/dependent_launch.cuh>

#include "graph.h"
#include "places.cuh"

namespace support {
namespace {

__global__ void produce_late(float* data, std::int64_t count, float value) {
  rowfuse::release_next_kernel();
  const long long start = clock64();
  while (clock64() - start < 200'000) {
  }
  for (std::int64_t i = threadIdx.x; i < count; i += blockDim.x) data[i] = value;
}

}  // namespace

void after_late_producer(float* data, std::int64_t count,
                         const std::function<void(cudaStream_t)>& consume, float value) {
  const Graph graph([&](cudaStream_t stream) {
    EXPECT_CUDA(cudaMemsetAsync(data, 0xFF, count * sizeof(float), stream));
    produce_late<<<1, 256, 0, stream>>>(data, count, value);
    consume(stream);
  });
  graph.replay();
  graph.replay();
}

}  // namespace support

// A green context has fewer multiprocessors, and smaller clusters, than its device reports.
#include <cuda.h>

#include <rowfuse/ops/convert.cuh>
#include <rowfuse/ops/norms.cuh>

#include "../support/graph.h"
#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

using GreenContext = GpuTest;

// Linking the driver would keep the tests from starting on a machine without one.
template <class Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
  EXPECT_CUDA(cudaGetDriverEntryPointByVersion(name, &function, 12080, cudaEnableDefault));
  return reinterpret_cast<Function*>(function);
}
#define CALL_DRIVER(name, ...) \
  ASSERT_EQ(driver_function<decltype(name)>(#name)(__VA_ARGS__), CUDA_SUCCESS)

/// `call(x, y, stream)` runs on three rows.
template <class Out, class Call>
void expect_same_bits_in(CUgreenCtx context, Index cols, Call call) {
  SCOPED_TRACE(cols);
  const Buffer<Bf16> x(Place::gpu, random_values(3 * cols, 1));
  const auto write = [&](const Buffer<Out>& y, cudaStream_t stream) {
    EXPECT_TRUE(succeeded(call(x.matrix(cols), y.matrix(cols), stream)));
  };
  const Buffer<Out> whole(Place::gpu, x.size());
  const Buffer<Out> eager(Place::gpu, x.size());
  const Buffer<Out> replayed(Place::gpu, x.size());
  write(whole, nullptr);
  finish_kernels();

  CUstream stream = nullptr;
  CALL_DRIVER(cuGreenCtxStreamCreate, &stream, context, CU_STREAM_NON_BLOCKING, 0);
  write(eager, stream);
  Graph([&](cudaStream_t captured) { write(replayed, captured); }, stream).replay();
  EXPECT_TRUE(identical(eager.values(), whole.values()));
  EXPECT_TRUE(identical(replayed.values(), whole.values()));
}

TEST_F(GreenContext, WideRowsAndTensorsHaveTheBitsOfTheWholeDeviceInAGraphToo) {
  ASSERT_CUDA(cudaSetDevice(0));
  const Buffer<float> scale(Place::gpu, 1);
  CUdevResource all{};
  CALL_DRIVER(cuDeviceGetDevResource, 0, &all, CU_DEV_RESOURCE_TYPE_SM);
  for (const unsigned flags : {0U, unsigned{CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING}}) {
    CUdevResource part{};
    unsigned parts = 1;
    CUdevResourceDesc description = nullptr;
    CUgreenCtx context = nullptr;
    CALL_DRIVER(cuDevSmResourceSplitByCount, &part, &parts, &all, nullptr, flags,
                all.sm.smCount / 4);
    CALL_DRIVER(cuDevResourceGenerateDesc, &description, &part, 1);
    CALL_DRIVER(cuGreenCtxCreate, &context, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
    for (const Index cols : {4095, 7168, 9001, 65536, 262144, 262143, 1 << 20}) {
      expect_same_bits_in<Bf16>(context, cols, [](auto x, auto y, cudaStream_t stream) {
        return rf::rms_norm(x, rf::none, 0, y, stream);
      });
    }
    expect_same_bits_in<E4m3>(context, 4096, [&](auto x, auto q, cudaStream_t stream) {
      return rf::convert(x, rf::quantize_per_tensor(q, rf::per_tensor(scale.data())), stream);
    });
    CALL_DRIVER(cuGreenCtxDestroy, context);
  }
}

}  // namespace

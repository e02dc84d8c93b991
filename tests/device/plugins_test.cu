// Two libraries with one instantiation must each keep their own kernel and what they know of it.
#include <dlfcn.h>

#include "../support/buffer.cuh"
#include "../support/late_producer.cuh"
#include "../support/places.cuh"

namespace {

using namespace support;

// Each test is a process of its own under ctest, so each order starts afresh.
using Plugins = GpuTest;

void load_and_check(const char* path) {
  void* const library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
  ASSERT_NE(library, nullptr) << dlerror();
  const auto copy = reinterpret_cast<bool (*)(const float*, float*, int, cudaStream_t)>(
      dlsym(library, "plugin_copy"));
  const Buffer<float> produced(Place::gpu, 64);
  const Buffer<float> result(Place::gpu, 64);
  EXPECT_TRUE(copy(produced.data(), result.data(), 64, nullptr));
  finish_kernels();
  after_late_producer(produced.data(), 64, [&](cudaStream_t stream) {
    EXPECT_TRUE(copy(produced.data(), result.data(), 64, stream));
  });
  EXPECT_EQ(result.values(), Values(64, 1)) << path;
}

TEST_F(Plugins, NewThenOld) {
  load_and_check(NATIVE_PLUGIN);
  load_and_check(OLD_PLUGIN);
}

TEST_F(Plugins, OldThenNew) {
  load_and_check(OLD_PLUGIN);
  load_and_check(NATIVE_PLUGIN);
}

}  // namespace

#include <gtest/gtest.h>

#include <cstdint>
#include <rowfuse/numeric/dtype.cuh>
#include <type_traits>

namespace {

namespace rf = rowfuse;

TEST(DType, DispatchesToTheNamedType) {
  int calls = 0;
  const rf::Status status =
      rf::dispatch<float, __half, __nv_bfloat16>(rf::DType::bf16, [&](auto tag) {
        EXPECT_TRUE((std::is_same_v<typename decltype(tag)::type, __nv_bfloat16>));
        ++calls;
      });
  EXPECT_TRUE(status.ok());
  EXPECT_EQ(calls, 1);
}

TEST(DType, PassesOnTheBodysStatus) {
  const auto fail = [](auto) { return rf::Status::from_cuda(cudaErrorInvalidValue); };
  EXPECT_EQ(rf::dispatch<float>(rf::DType::f32, fail).cuda_error(), cudaErrorInvalidValue);
}

TEST(DType, RefusesWhatItDoesNotKnow) {
  const auto never = [](auto) { ADD_FAILURE(); };
  EXPECT_STREQ((rf::dispatch<float, __nv_fp8_e4m3>(rf::DType::u8, never).message()),
               "dtype: u8 (tag 7) is not one of: f32 e4m3");
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
  const rf::Status status = rf::dispatch<float>(static_cast<rf::DType>(256), never);
  EXPECT_EQ(status.code(), rf::StatusCode::unsupported);
  EXPECT_STREQ(status.message(), "dtype: unknown (tag 256) is not one of: f32");
}

static_assert(rf::dtype_of<const float> == rf::DType::f32 &&
              rf::dtype_of<double> == rf::DType::f64);
static_assert(rf::dtype_of<__half> == rf::DType::f16 &&
              rf::dtype_of<__nv_fp8_e5m2> == rf::DType::e5m2);
static_assert(rf::dtype_of<std::int8_t> == rf::DType::i8 &&
              rf::dtype_of<std::uint64_t> == rf::DType::u64);

}  // namespace

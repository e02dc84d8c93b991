#include <gtest/gtest.h>

#include <cmath>
#include <rowfuse/ops/convert.cuh>
#include <rowfuse/ops/norms.cuh>
#include <string>
#include <vector>

namespace {

namespace rf = rowfuse;
namespace recipe = rowfuse::recipe;

class Validate : public testing::Test {
 protected:
  template <class Pipeline>
  static std::string verdict(const Pipeline& pipeline) {
    return rf::validate(pipeline).message();
  }

  float* at(int offset) { return memory.data() + offset; }

  std::vector<float> memory = std::vector<float>(4096);
  rf::Matrix<float> x = rf::matrix(at(0), 4, 16);
  rf::Matrix<float> y = rf::matrix(at(1000), 4, 16);
  rf::PerColumn<float> w = rf::per_column(at(2000), 16);
  rf::PerRow<float> scales = rf::per_row(at(2100), 4);
  rf::Matrix<__nv_fp8_e4m3> q = rf::matrix(reinterpret_cast<__nv_fp8_e4m3*>(at(3000)), 4, 16);
};

TEST_F(Validate, NamesMismatchedShapes) {
  EXPECT_EQ(verdict(recipe::rms_norm(x, w, 0, y)), "ok");
  EXPECT_EQ(verdict(recipe::rms_norm(x, w, 0, rf::matrix(at(1000), 3, 16))),
            "out: is 3 x 16, but the input is 4 x 16");
  EXPECT_EQ(verdict(recipe::rms_norm(x, rf::per_column(at(2000), 17), 0, y)),
            "weight: has 17 elements, but the input has 16 columns");
  EXPECT_EQ(verdict(recipe::layer_norm(x, rf::affine(rf::none, rf::per_column(at(2000), 4)), 0, y)),
            "bias: has 4 elements, but the input has 16 columns");
  EXPECT_EQ(verdict(recipe::add_rms_norm(x, rf::matrix(at(500), 4, 8), x, w, 0, y)),
            "residual: is 4 x 8, but the input is 4 x 16");
  EXPECT_EQ(verdict(recipe::add_layer_norm(x, x, rf::matrix(at(500), 5, 16), w, 0, y)),
            "sum_out: is 5 x 16, but the input is 4 x 16");
  EXPECT_EQ(verdict(recipe::convert(x, rf::matrix(at(1000), 16, 4))),
            "out: is 16 x 4, but the input is 4 x 16");
}

TEST_F(Validate, AScaleBufferMayBeLongerButNotShorter) {
  EXPECT_EQ(verdict(recipe::convert(x, rf::quantize_per_row(q, rf::per_row(at(2100), 3)))),
            "out scales: has 3 elements, but the input has 4 rows");
  EXPECT_EQ(verdict(recipe::convert(x, rf::quantize_per_row(q, rf::per_row(at(2100), 99)))), "ok");
}

TEST_F(Validate, NamesBadViews) {
  float* const null = nullptr;
  EXPECT_EQ(verdict(recipe::convert(rf::matrix(null, 4, 16), y)), "x: data is null");
  EXPECT_EQ(verdict(recipe::rms_norm(x, rf::per_column(null, 16), 0, y)), "weight: data is null");
  EXPECT_EQ(verdict(recipe::convert(x, rf::quantize_static(q, rf::per_tensor(null)))),
            "out scale: data is null");
  EXPECT_EQ(verdict(recipe::convert(x, rf::quantize_static(q, rf::PerTensor<float>{}))),
            "out scale: has 0 elements, not 1");
  EXPECT_EQ(verdict(recipe::convert(rf::matrix(at(0), 4, 16, 15), y)),
            "x: row stride 15 is below the width 16");
  EXPECT_EQ(verdict(recipe::convert(rf::matrix(at(0), {2, -40}, {2, 16}, 16), y)),
            "x: row stride -40 is below the width 16");
  EXPECT_EQ(verdict(recipe::convert(rf::matrix(at(0), -4, 16), y)), "x: has a negative size");
  EXPECT_EQ(verdict(recipe::convert(rf::matrix(at(0), {-2, 32}, {-2, 16}, 16), y)),
            "x: has a negative size");
  EXPECT_EQ(verdict(recipe::convert(rf::matrix(at(0), rf::Index{1} << 62, 16), y)),
            "x: spans more than 2^56 bytes");
  auto* const odd = reinterpret_cast<float*>(reinterpret_cast<char*>(at(0)) + 1);
  EXPECT_EQ(verdict(recipe::convert(rf::matrix(odd, 4, 16), y)),
            "x: data is not aligned to its element type");
}

TEST_F(Validate, RefusesTwoStridesPastTheRowLimit) {
  const auto huge = rf::matrix(at(0), {1 << 20, 1 << 12}, {1 << 11, 1}, 1);
  const rf::Status status = rf::validate(recipe::convert(huge, huge));
  EXPECT_EQ(status.code(), rf::StatusCode::unsupported);
  EXPECT_STREQ(status.message(), "x: a view with two row strides must have fewer than 2^31 rows");
}

TEST_F(Validate, NamesBadParameters) {
  for (const float eps : {-1e-6F, NAN, INFINITY}) {
    EXPECT_EQ(verdict(recipe::layer_norm(x, w, eps, y)), "eps: must be finite and not negative");
  }
  for (const float scale : {0.0F, -1.0F, 1e-40F, NAN, INFINITY}) {
    EXPECT_EQ(verdict(recipe::convert(x, rf::quantize_static(q, scale))),
              "out scale: must be finite and at least 2^-126");
  }
}

TEST_F(Validate, AllowsInPlaceAndRefusesOtherOverlap) {
  const std::string rule = " but is not in place (the same pointer, element size and strides)";
  EXPECT_EQ(verdict(recipe::add_rms_norm(x, y, y, w, 0, x)), "ok");
  EXPECT_EQ(verdict(recipe::convert(x, rf::matrix(at(0), {2, 32}, {2, 16}, 16))), "ok");
  EXPECT_EQ(verdict(recipe::convert(x, rf::matrix(at(1), 4, 16))), "out: overlaps x" + rule);
  EXPECT_EQ(verdict(recipe::convert(x, rf::matrix(at(0), 4, 16, 17))), "out: overlaps x" + rule);
  EXPECT_EQ(verdict(recipe::convert(x, rf::matrix(reinterpret_cast<__half*>(at(0)), 4, 16, 32))),
            "out: overlaps x" + rule);
  EXPECT_EQ(verdict(recipe::rms_norm(x, rf::per_column(at(1016), 16), 0, y)),
            "out: overlaps weight" + rule);
  EXPECT_EQ(verdict(recipe::convert(x, rf::quantize_per_row(q, rf::per_row(at(60), 4)))),
            "out scales: overlaps x" + rule);
  EXPECT_EQ(verdict(recipe::add_rms_norm(x, x, y, w, 0, y)),
            "out: overlaps sum_out, which is also written");
  EXPECT_EQ(verdict(recipe::convert(x, rf::matrix(at(1000), {2, 20}, {2, 16}, 16))),
            "out: its rows overlap each other");
}

TEST_F(Validate, InterleavedSlicesDoNotOverlap) {
  const auto slice = [&](int first) { return rf::matrix(at(first), {2, 96}, {2, 16}, 16); };
  EXPECT_EQ(verdict(recipe::rms_norm(slice(0), w, 0, slice(32))), "ok");
  EXPECT_NE(verdict(recipe::rms_norm(slice(0), w, 0, slice(31))), "ok");
}

struct Blend {
  __host__ __device__ float operator()(float a, float b, float c) const { return a + b * c; }
};

TEST_F(Validate, NamesTheStagesOfAUsersPipeline) {
  EXPECT_EQ(verdict(rf::pipeline(rf::load(x), rf::mul(rf::per_row(at(2100), 5)), rf::store(y))),
            "stage 2 (mul): has 5 elements, but the input has 4 rows");
  EXPECT_EQ(verdict(rf::pipeline(rf::load(x), rf::rms_normalize(-1), rf::store(y))),
            "stage 2 (rms_normalize) eps: must be finite and not negative");
  EXPECT_EQ(verdict(rf::pipeline(rf::load(x), rf::transform(Blend{}, w, rf::matrix(at(0), 1, 1)),
                                 rf::store(y))),
            "stage 2 (transform) operand 2: is 1 x 1, but the input is 4 x 16");
}

}  // namespace

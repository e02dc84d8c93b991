#include <gtest/gtest.h>

#include <cmath>
#include <rowfuse/ops/convert.cuh>
#include <rowfuse/ops/glu.cuh>
#include <rowfuse/stages/indexed.cuh>
#include <string>
#include <vector>

namespace {

namespace rf = rowfuse;
using Fp4 = __nv_fp4_e2m1;
using Fp8 = __nv_fp8_e4m3;

class ValidateQuantizers : public testing::Test {
 protected:
  template <class X, class Out>
  static std::string verdict(const X& from, const Out& out) {
    return rf::validate(rf::recipe::convert(from, out)).message();
  }

  template <class T = float>
  T* at(int offset) {
    return reinterpret_cast<T*>(memory.data() + offset);
  }

  std::vector<float> memory = std::vector<float>(8192);
  rf::Matrix<float> x = rf::matrix(at(0), 6, 40);
  rf::Matrix<float> y = rf::matrix(at(1000), 6, 40);
  rf::Matrix<Fp8> q = rf::matrix(at<Fp8>(2000), 6, 40);
  rf::Matrix<Fp4> q4 = rf::matrix(at<Fp4>(2000), 6, 40);
  rf::PerGroup<float> groups = rf::per_group(at(3000), 100);
  rf::PerGroup<Fp8> blocks = rf::per_group(at<Fp8>(3000), 512, rf::ScaleLayout::tiled);
};

TEST_F(ValidateQuantizers, ScaleBuffersMustHoldTheirLayout) {
  EXPECT_EQ(verdict(x, rf::quantize_nvfp4(q4, blocks, 1)), "ok");
  EXPECT_EQ(verdict(x, rf::quantize_nvfp4(
                           q4, rf::per_group(at<Fp8>(3000), 511, rf::ScaleLayout::tiled), 1)),
            "out scales: has 511 elements, but its layout needs 512");
  EXPECT_EQ(verdict(rf::dequantize_per_group<32>(q, rf::per_group(at(3000), 11)), y),
            "x scales: has 11 elements, but its layout needs 12");
  EXPECT_EQ(verdict(x, rf::quantize_per_group<32>(q, rf::per_group<float>(nullptr, 12))),
            "out scales: data is null");
  EXPECT_EQ(verdict(rf::dequantize(q, rf::per_row(at(3000), 99)), y), "ok");
  const auto tall = rf::matrix(at<Fp8>(0), rf::Index{1} << 31, 1);
  EXPECT_EQ(verdict(tall, rf::quantize_per_group<32>(tall, groups)),
            "out scales: needs 2^31 elements or more");
}

TEST_F(ValidateQuantizers, NamesBadParameters) {
  for (const float scale : {0.0F, 0x1p-118F, NAN, INFINITY}) {
    EXPECT_EQ(verdict(x, rf::quantize_nvfp4(q4, blocks, scale)),
              "out tensor scale: must be finite and at least 2^-117");
  }
  for (const float floor : {-1.0F, 3.0F, NAN}) {
    EXPECT_EQ(verdict(x, rf::quantize_per_block(q, groups, rf::clamp_peak(floor, 2))),
              "out clamp_peak: needs a finite floor with 0 <= floor <= ceiling");
  }
  EXPECT_EQ(verdict(x, rf::store(y, rf::stochastic(nullptr))), "random state: data is null");
  EXPECT_EQ(verdict(rf::dequantize(q, NAN), y), "x scale: must be finite");
  EXPECT_STREQ(
      rf::validate(rf::recipe::glu(x.columns(0, 39), rf::Silu{}, y.columns(0, 19))).message(),
      "x: has an odd width, so it has no two halves");
}

TEST_F(ValidateQuantizers, PackedRowsAreWholeBytes) {
  EXPECT_EQ(verdict(x, rf::matrix(at<Fp4>(2000), 6, 40, 41)),
            "out: its row stride is not whole bytes; make it a multiple of 2");
  EXPECT_EQ(verdict(x, rf::matrix(at<unsigned char>(2000), 6, 20).as<Fp4>()), "ok");
  EXPECT_EQ(verdict(q4.columns(0, 20), q4.columns(20, 20)), "ok");
  EXPECT_EQ(verdict(q4.columns(0, 20), q4.columns(18, 20)).substr(0, 15), "out: overlaps x");
  EXPECT_EQ(verdict(x.columns(0, 3), q4.columns(1, 3)),
            "out: is a slice that leaves its matrix or splits a byte");
  EXPECT_EQ(verdict(x.columns(38, 3), y.columns(0, 3)),
            "x: is a slice that leaves its matrix or splits a byte");
}

TEST_F(ValidateQuantizers, InPlaceNeedsTheSameMappingAndOnePass) {
  const auto source = rf::dequantize_per_group<32>(q, groups);
  EXPECT_EQ(verdict(source, rf::quantize_per_group<32>(q, groups)), "ok");
  EXPECT_EQ(verdict(source, rf::quantize_per_group<64>(q, groups)).substr(0, 29),
            "out scales: overlaps x scales");
  const std::string rule = "; a computed scale that rows share cannot be in place";
  const auto scale = rf::per_tensor(at(3000));
  EXPECT_EQ(verdict(rf::dequantize(q, scale), rf::quantize_per_tensor(q, scale)),
            "out scale: overlaps x scales" + rule);
  const auto index = rf::row_index(at<int>(4000), 6);
  EXPECT_EQ(verdict(rf::gather(x, index), x).substr(0, 15), "out: overlaps x");
  EXPECT_EQ(verdict(rf::gather(x, index), rf::scatter(x, index)), "ok");
}

TEST_F(ValidateQuantizers, NamesBadIndices) {
  const auto index = [&](rf::Index size, rf::Index run) {
    return rf::row_index(at<int>(4000), size, run, at<int>(5000));
  };
  EXPECT_EQ(verdict(rf::gather(x, index(2, 2)), rf::scatter(y, index(4, 1))), "ok");
  EXPECT_EQ(verdict(x, rf::scatter(y, index(5, 1))),
            "out index: names 5 rows, but the input has 6");
  EXPECT_EQ(verdict(rf::gather(x, index(1, 4)), y),
            "x index: rows_per_entry is 4, which does not divide the matrix's 6 rows");
  EXPECT_EQ(verdict(x, rf::scatter(y, index(6, 0))).substr(0, 31),
            "out index: rows_per_entry is 0,");
  EXPECT_EQ(verdict(x, rf::scatter(y, index(-6, 1))), "out index: has a negative size");
  EXPECT_EQ(verdict(x, rf::scatter(y, rf::row_index<int>(nullptr, 6))), "out index: data is null");
  EXPECT_EQ(verdict(x, rf::scatter(y.columns(0, 8), index(6, 1))),
            "out: is 6 x 8, but the input is 6 x 40");
}

}  // namespace

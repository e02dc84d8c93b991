#include <cmath>
#include <rowfuse/ops/convert.cuh>

#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

ON_HOST_AND_GPU(Quantize);

template <class Code>
void check_per_row(Place place, const Values& values, Index cols) {
  const Buffer<float> x(place, values);
  const Buffer<Code> q(place, x.size());
  const Buffer<float> scales(place, x.size() / cols);
  run(place,
      rf::recipe::convert(x.matrix(cols), rf::quantize_per_row(q.matrix(cols), scales.per_row())));
  EXPECT_TRUE(is_quantized_per_row(q.values(), scales.values(), x.values(), format_of<Code>()))
      << cols << " columns";
}

/// For each power of two, a row whose quotients lie on and beside the ties between codes.
Values rows_near_ties(const reference::Format& format, Index cols) {
  Values all;
  for (int exponent = -149; exponent < 128; ++exponent) {
    const auto peak =
        static_cast<float>(std::ldexp(1 + std::fmod(0.618 * (exponent + 200), 1), exponent));
    const double scale = reference::row_scale({peak}, format);
    Values row = {peak, 0.0, -0.0};
    for (std::uint32_t code = 0; static_cast<Index>(row.size()) < cols; code = (code + 1) % 123) {
      const auto tie = static_cast<float>(
          (reference::decode(format, code) + reference::decode(format, code + 1)) / 2 * scale);
      const float x = std::fmin(tie, peak);
      row.insert(row.end(), {x, -std::nextafter(x, 0.0F), std::nextafter(x, peak)});
    }
    all.insert(all.end(), row.begin(), row.begin() + cols);
  }
  return all;
}

TEST_P(Quantize, PerRowAtEveryWidth) {
  for (const Index cols : widths)
    check_per_row<E4m3>(place(), random_values(rows_for(cols) * cols, 1), cols);
}

TEST_P(Quantize, PerRowRoundsAsADivisionAtEveryMagnitude) {
  check_per_row<E4m3>(place(), rows_near_ties(reference::e4m3, 376), 376);
  check_per_row<E5m2>(place(), rows_near_ties(reference::e5m2, 376), 376);
}

TEST_P(Quantize, NanOrInfAtAnyPositionMakesTheScaleNan) {
  for (const Index cols : {32, 600}) {
    for (const double special : {reference::nan, -reference::infinity}) {
      Values x((cols + 1) * cols, 1);
      for (Index row = 0; row < cols; ++row) x[row * cols + row] = special;
      check_per_row<E4m3>(place(), x, cols);
    }
  }
}

TEST_P(Quantize, PerRowKnownValues) {
  const Buffer<float> x(place(), Values{13, 9.75, 0, 0, reference::f32.largest, 1});
  const Buffer<unsigned char> q(place(), 6);
  const Buffer<float> scales(place(), 4);
  run(place(), rf::recipe::convert(x.matrix(2),
                                   rf::quantize_per_row(q.matrix(2).as<E4m3>(), scales.per_row())));
  EXPECT_EQ(q.values(), (Values{0x7E, 0x7A, 0, 0, 0x7E, 0}));
  const std::vector<float> written = scales.elements();
  EXPECT_EQ(written[1], 0x1p-126F);
  EXPECT_TRUE(std::isfinite(448 * written[2]));
  EXPECT_EQ(bits_of(written[3]), 0xFFFFFFFFU);
}

TEST_P(Quantize, RowsWithoutColumnsGetTheSmallestScale) {
  const Buffer<float> scales(place(), 3);
  run(place(),
      rf::recipe::convert(rf::matrix<float>(nullptr, 3, 0),
                          rf::quantize_per_row(rf::matrix<E4m3>(nullptr, 3, 0), scales.per_row())));
  EXPECT_EQ(scales.values(), Values(3, 0x1p-126));
}

TEST_P(Quantize, StaticScalesByValueAndFromMemory) {
  Values values = {reference::infinity, 1e38, -0.0, -reference::infinity, reference::nan, -1e-45};
  const Values more = random_values(4994, 1);
  values.insert(values.end(), more.begin(), more.end());
  const Buffer<float> x(place(), values);
  for (const float scale : {0.01F, 3.0F, 0x1p-126F, 3e38F}) {
    const Buffer<float> in_memory(place(), Values{scale});
    const Buffer<E4m3> by_value(place(), x.size());
    const Buffer<E5m2> by_pointer(place(), x.size());
    run(place(),
        rf::recipe::convert(x.matrix(1000), rf::quantize_static(by_value.matrix(1000), scale)));
    run(place(),
        rf::recipe::convert(x.matrix(125), rf::quantize_static(by_pointer.matrix(125),
                                                               rf::per_tensor(in_memory.data()))));
    EXPECT_TRUE(
        identical(by_value.values(), reference::quantize(x.values(), scale, reference::e4m3)));
    EXPECT_TRUE(
        identical(by_pointer.values(), reference::quantize(x.values(), scale, reference::e5m2)));
    if (scale == 0.01F) {
      EXPECT_TRUE(identical(row_of(by_value.values(), 0, 3), {448, 448, -0.0}));
    }
  }
}

TEST_P(Quantize, StaticScalesForEachColumn) {
  const Buffer<float> x(place(), Values(6, 12));
  const Buffer<float> scales(place(), Values{1, 3, 0.01});
  const Buffer<E4m3> q(place(), 6);
  run(place(),
      rf::recipe::convert(x.matrix(3), rf::quantize_static(q.matrix(3), scales.per_column())));
  EXPECT_EQ(q.values(), (Values{12, 4, 448, 12, 4, 448}));
}

}  // namespace

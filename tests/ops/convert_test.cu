#include <cstdint>
#include <rowfuse/ops/convert.cuh>

#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

ON_HOST_AND_GPU(Convert);

template <class From, class To>
void check_every_width(Place place) {
  for (const Index cols : widths) {
    for (const int shift : {0, 1}) {
      const Buffer<From> x(place, random_values(rows_for(cols) * cols, 1, 0, 100));
      const Buffer<To> y(place, x.size(), shift);
      run(place, rf::recipe::convert(x.matrix(cols), y.matrix(cols)));
      EXPECT_TRUE(identical(y.values(), values_of(elements_of<To>(x.values())))) << cols;
    }
  }
}

/// Enough values for the kernels that shift packs, with a gap that keeps the rows from joining.
template <class From, class To>
void check_large_slices(Place place) {
  for (const Index cols : {1, 3, 5, 21, 127, 128, 513, 4099}) {
    const Index rows = (1 << 18) / cols + 1;
    const Buffer<From> x(place, random_values(rows * (cols + 1), 1, 0, 100));
    const Buffer<To> y(place, rows * cols);
    run(place, rf::recipe::convert(rf::matrix(x.data(), rows, cols, cols + 1), y.matrix(cols)));
    const Values all = values_of(elements_of<To>(x.values()));
    Values expected;
    for (Index i = 0; i < y.size(); ++i) expected.push_back(all[i + i / cols]);
    EXPECT_TRUE(identical(y.values(), expected)) << cols;
  }
}

TEST_P(Convert, NarrowsAndWidensAtEveryWidth) {
  check_every_width<float, Bf16>(place());
  check_every_width<__half, E4m3>(place());
  check_every_width<E5m2, float>(place());
}

TEST_P(Convert, LargeSlices) {
  check_large_slices<float, Bf16>(place());
  check_large_slices<__half, E4m3>(place());
  check_large_slices<E5m2, float>(place());
}

TEST_P(Convert, OneLongRow) {
  const Index cols = 3'000'008;
  const Buffer<float> x(place(), random_values(cols, 1));
  const Buffer<Bf16> y(place(), cols);
  run(place(), rf::recipe::convert(x.matrix(cols), y.matrix(cols)));
  EXPECT_TRUE(identical(y.values(), values_of(elements_of<Bf16>(x.values()))));
}

TEST_P(Convert, WideTypesDoNotPassThroughFloat) {
  const Buffer<double> x(place(), Values{1 + 0x1p-11 + 0x1p-30, 0x1p40 + 1});
  const Buffer<__half> halves(place(), 2);
  const Buffer<std::int64_t> integers(place(), 2);
  run(place(), rf::recipe::convert(x.matrix(2), halves.matrix(2)));
  run(place(), rf::recipe::convert(x.matrix(2), integers.matrix(2)));
  EXPECT_EQ(halves.values(), (Values{1 + 0x1p-10, reference::infinity}));
  EXPECT_EQ(integers.values(), (Values{1, 0x1p40 + 1}));

  x.write({1 - 0x1p-30, 0x1p40});
  run(place(), rf::recipe::convert(x.matrix(2), rf::store(halves.matrix(2), rf::toward_zero())));
  EXPECT_EQ(halves.values(), (Values{1 - 0x1p-11, 65504}));
}

}  // namespace

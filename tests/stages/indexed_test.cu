#include <cstdint>
#include <rowfuse/ops/convert.cuh>
#include <rowfuse/stages/indexed.cuh>

#include "../support/coded.cuh"
#include "../support/late_producer.cuh"
#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

ON_HOST_AND_GPU(Indexed);

TEST_P(Indexed, ScatterAndGatherSkipWhatIsOutOfRange) {
  for (const Index cols : {3, 64, 1000, 9000}) {
    const Buffer<float> x(place(), random_values(4 * cols, 1));
    const Buffer<float> cache(place(), Values(3 * cols, 7));
    const Buffer<float> back(place(), 4 * cols);
    for (const double stray : {-1.0, -0x1p40, 3.0, 0x1p32}) {
      const Buffer<std::int64_t> slots(place(), Values{2, stray, 0, -1});
      const Buffer<int> flag(place(), Values{0});
      const auto index = rf::row_index(slots.data(), 4, 1, flag.data());
      run(place(), rf::recipe::convert(x.matrix(cols), rf::scatter(cache.matrix(cols), index)));
      EXPECT_EQ(flag.values()[0], stray > 0 ? 1 : 0);
      run(place(), rf::recipe::convert(rf::gather(cache.matrix(cols), index), back.matrix(cols)));
      EXPECT_EQ(row_of(cache.values(), 0, cols), row_of(x.values(), 2, cols));
      EXPECT_EQ(row_of(cache.values(), 1, cols), Values(cols, 7));
      for (Index row = 0; row < 4; ++row) {
        EXPECT_TRUE(identical(row_of(back.values(), row, cols),
                              row % 2 == 0 ? row_of(x.values(), row, cols) : Values(cols, 0)));
      }
    }
  }
}

TEST_P(Indexed, ASkippedRowIsZeroWhateverTheZeroPoint) {
  const Buffer<std::uint8_t> codes(place(), Values{130});
  const Buffer<int> slots(place(), Values{-1, 0});
  const Buffer<float> y(place(), 2);
  run(place(),
      rf::recipe::convert(rf::gather(rf::dequantize(codes.matrix(1), 0.5F, rf::zero_points(128)),
                                     rf::row_index(slots.data(), 2)),
                          y.matrix(1)));
  EXPECT_TRUE(identical(y.values(), {0, 1}));
}

TEST_P(Indexed, SoItIsWithAZeroPointForEachColumn) {
  for (const Index cols : {3, 8}) {
    const Buffer<std::uint8_t> codes(place(), Values(cols, 130));
    const Buffer<float> scales(place(), Values(cols, 0.5));
    const Buffer<int> zero_points(place(), Values(cols, 128));
    const Buffer<int> slots(place(), Values{-1, 0});
    const Buffer<float> y(place(), 2 * cols);
    const auto source = rf::dequantize(codes.matrix(cols), scales.per_column(),
                                       rf::zero_points(zero_points.per_column()));
    run(place(),
        rf::recipe::convert(rf::gather(source, rf::row_index(slots.data(), 2)), y.matrix(cols)));
    EXPECT_EQ(row_of(y.values(), 0, cols), Values(cols, 0));
    EXPECT_EQ(row_of(y.values(), 1, cols), Values(cols, 1));
  }
}

template <class Sink, class Source>
void check_cache(Place place, const reference::Recipe& recipe, Sink sink, Source source) {
  constexpr Index heads = 3;
  const Values slot_of_token = {4, -1, 0, 2};
  const Buffer<int> slots(place, slot_of_token);
  const auto index = rf::row_index(slots.data(), 4, heads);
  for (const Index cols : {40, 128, 131}) {
    const Buffer<float> keys(place, random_values(4 * heads * cols, 1));
    const Coded<E4m3> cache(place, recipe, 5 * heads, cols);
    const Buffer<float> back(place, keys.size());
    run(place, rf::recipe::convert(keys.matrix(cols), rf::scatter(sink(cache), index)));
    run(place, rf::recipe::convert(rf::gather(source(cache), index), back.matrix(cols)));

    const reference::Quantized expected = reference::quantize(keys.values(), cols, recipe);
    const Index run = heads * cols;
    const Index scales_per_slot = cache.scales.size() / 5;
    for (const Index token : {0, 2, 3}) {
      const auto slot = static_cast<Index>(slot_of_token[token]);
      EXPECT_TRUE(
          identical(row_of(cache.code_values(), slot, run), row_of(expected.codes, token, run)));
      EXPECT_EQ(row_of(cache.scales.values(), slot, scales_per_slot),
                row_of(expected.scales, token, scales_per_slot));
      EXPECT_EQ(row_of(back.values(), token, run), row_of(expected.decoded, token, run));
    }
    EXPECT_EQ(row_of(back.values(), 1, run), Values(run, 0));
    for (const Index unused : {1, 3}) {
      EXPECT_EQ(row_of(cache.bytes.values(), unused, run), Values(run, 0xFF));
      EXPECT_TRUE(identical(row_of(cache.scales.values(), unused, scales_per_slot),
                            Values(scales_per_slot, reference::nan)));
    }
  }
}

TEST_P(Indexed, APagedCacheWithAScaleForEachHead) {
  check_cache(
      place(), {{reference::e4m3}, reference::Rule::peak, 1, reference::whole_axis},
      [](auto& q) { return rf::quantize_per_row(q.codes(), q.scales.per_row()); },
      [](auto& q) { return rf::dequantize(q.codes(), q.scales.per_row()); });
}

TEST_P(Indexed, APagedCacheWithGroups) {
  check_cache(
      place(), {{reference::e4m3}, reference::Rule::peak, 1, 32},
      [](auto& q) { return rf::quantize_per_group<32>(q.codes(), q.groups()); },
      [](auto& q) { return rf::dequantize_per_group<32>(q.codes(), q.groups()); });
}

using IndexedLaunch = GpuTest;

TEST_F(IndexedLaunch, NoIndexIsReadBeforeTheProducerHasFinished) {
  const Buffer<float> x(Place::gpu, Values(64, 3));
  const Buffer<float> y(Place::gpu, 64);
  const Buffer<std::int64_t> slot(Place::gpu, 1);
  // The index is -1 until the producer makes it 0.
  after_late_producer(
      reinterpret_cast<float*>(slot.data()), 2,
      [&](cudaStream_t stream) {
        EXPECT_TRUE(succeeded(rf::convert(rf::gather(x.matrix(64), rf::row_index(slot.data(), 1)),
                                          y.matrix(64), stream)));
      },
      0);
  EXPECT_EQ(y.values(), x.values());
}

}  // namespace

#include <rowfuse/ops/convert.cuh>
#include <rowfuse/ops/norms.cuh>
#include <rowfuse/stages/amax.cuh>
#include <rowfuse/stages/transposed.cuh>
#include <string>

#include "../support/coded.cuh"
#include "../support/late_producer.cuh"
#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;
using reference::Layout;
using reference::Rule;
using reference::transpose;

ON_HOST_AND_GPU(Transposed);

constexpr Index everything = reference::whole_axis;
constexpr rf::Axis transposed_shapes[] = {{1, 1},     {3, 130},   {32, 7168}, {129, 127},
                                          {136, 64},  {256, 384}, {1001, 40}, {72, 1032},
                                          {389, 341}, {360, 392}, {3, 44001}};

double peak_of(const Values& values) {
  double peak = 0;
  for (const double value : values) peak = std::max(peak, std::fabs(value));
  return peak;
}

TEST_P(Transposed, OnePassWritesBothOrientationsAndTheAmax) {
  for (const auto [rows, cols] : transposed_shapes) {
    for (const int shift : {0, 1}) {
      const Buffer<Bf16> x(place(), random_values(rows * cols, 1), shift);
      const reference::Recipe recipe{{reference::e4m3}, Rule::given,       everything,
                                     everything,        Layout::row_major, 0.01F};
      const Coded<E4m3> q(place(), recipe, rows, cols);
      const Coded<E4m3> qt(place(), recipe, cols, rows, shift);
      const Buffer<float> amax(place(), Values{0});
      const auto sink =
          rf::record_amax(rf::per_tensor(amax.data()), rf::quantize_static(q.codes(), 0.01F));
      run(place(), rf::recipe::convert(x.matrix(cols), rf::with_transposed(sink, qt.codes())));
      q.expect_quantized(x.values());
      qt.expect_quantized(transpose(x.values(), cols));
      EXPECT_EQ(amax.values()[0], peak_of(x.values()));
    }
  }
}

TEST_P(Transposed, GroupsRunDownTheColumns) {
  for (const auto [rows, cols] : transposed_shapes) {
    const Buffer<Bf16> x(place(), random_values(rows * cols, 1));
    const Values turned = transpose(x.values(), cols);
    const reference::Recipe groups{{reference::e4m3}, Rule::peak, 1, 128, Layout::column_major};
    const Coded<E4m3> q(place(), groups, rows, cols);
    const Coded<E4m3> qt(place(), groups, cols, rows);
    run(place(),
        rf::recipe::convert(
            x.matrix(cols),
            rf::chain(rf::quantize_per_group<128>(q.codes(), q.groups()),
                      rf::transposed(rf::quantize_per_group<128>(qt.codes(), qt.groups())))));
    q.expect_quantized(x.values());
    qt.expect_quantized(turned);

    reference::Recipe mx{{reference::e2m1}, Rule::mx, 1, 32, Layout::tiled};
    mx.rounding = reference::Rounding::stochastic;
    mx.seed = 7;
    const Coded<E2m1, E8m0> narrow(place(), mx, cols, rows);
    run(place(), rf::recipe::convert(x.matrix(cols),
                                     rf::transposed(rf::quantize_mx(narrow.codes(), narrow.groups(),
                                                                    rf::stochastic(7, 0)))));
    narrow.expect_quantized(turned);
  }
}

TEST_P(Transposed, ACopyTakesAComputedScale) {
  for (const auto [rows, cols] : transposed_shapes) {
    const Buffer<float> x(place(), random_values(rows * cols, 1));
    const Coded<E5m2> q(place(), {{reference::e5m2}, Rule::peak, everything, everything}, rows,
                        cols);
    const Buffer<E5m2> qt(place(), rows * cols);
    run(place(),
        rf::recipe::convert(
            x.matrix(cols),
            rf::with_transposed(rf::quantize_per_tensor(q.codes(), rf::per_tensor(q.scales.data())),
                                qt.matrix(rows))));
    q.expect_quantized(x.values());
    EXPECT_TRUE(identical(qt.values(), transpose(q.code_values(), cols)));
  }
}

TEST_P(Transposed, ANormBeforeItHasItsUsualBitsAndWorksInPlace) {
  for (const Index cols : widths) {
    const Index rows = cols <= 1024 ? 136 + cols % 3 : 8;
    SCOPED_TRACE(cols);
    Values values = random_values(rows * cols, 1);
    for (Index i = 0; i < cols; ++i) values[cols + i] = values[i] * 1e30 + 3e31;
    const Buffer<float> x(place(), values);
    const Buffer<float> yt(place(), x.size());
    const Buffer<float> expected(Place::host, values);
    EXPECT_TRUE(succeeded(rf::run_on_host(
        rf::recipe::layer_norm(expected.matrix(cols), rf::none, 1e-5F, expected.matrix(cols)))));
    const Buffer<float> replayed(place(), x.size());
    const auto pipeline = rf::recipe::layer_norm(x.matrix(cols), rf::none, 1e-5F,
                                                 rf::transposed(replayed.matrix(rows)));
    EXPECT_EQ(rf::workspace_bytes(pipeline), 48 * rows + (cols > 262144 ? 65536 : 0));
    run(place(), pipeline);
    run(place(), rf::recipe::layer_norm(x.matrix(cols), rf::none, 1e-5F,
                                        rf::with_transposed(x.matrix(cols), yt.matrix(rows))));
    EXPECT_TRUE(identical(replayed.values(), yt.values()));
    EXPECT_TRUE(identical(x.values(), expected.values()));
    EXPECT_TRUE(identical(yt.values(), transpose(expected.values(), cols)));
  }
}

using TransposedLaunch = GpuTest;

TEST_F(TransposedLaunch, ATableIsReadAfterTheProducerAndNotPastItsLastRow) {
  for (const Index cols : {1 << 16, (1 << 16) + 1}) {
    const Buffer<float> ones(Place::gpu, 8 * cols);
    const Buffer<float> turned(Place::gpu, ones.size());
    after_late_producer(ones.data(), ones.size(), [&](cudaStream_t stream) {
      const auto x = ones.matrix(cols);
      EXPECT_TRUE(succeeded(rf::launch(rf::pipeline(rf::load(x), rf::add(rf::repeat_rows(x, 1)),
                                                    rf::transposed(turned.matrix(8))),
                                       stream)));
    });
    EXPECT_EQ(turned.values(), Values(ones.size(), 2));
  }
}

TEST(TransposedLimits, BadOutputsAreRefused) {
  const Buffer<float> x(Place::host, 36);
  const Buffer<float> y(Place::host, 36);
  const auto message = [&](auto in, auto out) {
    return std::string(rf::validate(rf::recipe::convert(in, rf::transposed(out))).message());
  };
  EXPECT_EQ(message(x.matrix(9), y.matrix(9)), "out: is 4 x 9, but the transposed input is 9 x 4");
  EXPECT_EQ(message(x.matrix(6), x.matrix(6)),
            "out: overlaps x; a transposed output cannot be in place");
}

}  // namespace

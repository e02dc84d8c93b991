// Pipelines that users compose.
#include <cmath>
#include <rowfuse/ops/convert.cuh>
#include <rowfuse/ops/norms.cuh>
#include <rowfuse/stages/row_transform.cuh>

#include "../support/run.cuh"
#include "../support/statistics.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

ON_HOST_AND_GPU(Pipelines);

/// NaN on padding, where the gate is zero.
struct Gate {
  __host__ __device__ float operator()(float value, float gate) const {
    return value * (gate / fabsf(gate));
  }
};

TEST_P(Pipelines, FusedStagesGiveTheBytesOfSeparateCalls) {
  for (const Index cols : {9, 320, 2049, 7168, 20000}) {
    const Index size = 5 * cols;
    const Buffer<Bf16> x(place(), random_values(size, 1));
    const Buffer<Bf16> residual(place(), random_values(size, 2));
    const Buffer<Bf16> gate(place(), random_values(size, 3));
    const Buffer<Bf16> w(place(), random_values(cols, 4));
    const Buffer<E4m3> q(place(), size);
    const Buffer<float> scales(place(), 5);
    const Values sum = reference::add(x.values(), residual.values(), reference::bf16);
    run(place(),
        rf::pipeline(rf::load(x.matrix(cols)), rf::add(residual.matrix(cols)), rf::round_to<Bf16>(),
                     rf::store(residual.matrix(cols)), rf::rms_normalize(1e-6F),
                     rf::mul(w.per_column()), rf::transform(Gate{}, gate.matrix(cols)),
                     rf::round_to<Bf16>(), rf::quantize_per_row(q.matrix(cols), scales.per_row())));
    EXPECT_TRUE(identical(residual.values(), sum));

    const Buffer<Bf16> y(Place::host, sum);
    const Buffer<Bf16> weight(Place::host, w.values());
    EXPECT_TRUE(succeeded(rf::run_on_host(
        rf::recipe::rms_norm(y.matrix(cols), weight.per_column(), 1e-6F, y.matrix(cols)))));
    Values gated = y.values();
    const Values gates = gate.values();
    for (Index i = 0; i < size; ++i) gated[i] *= gates[i] < 0 ? -1 : 1;
    EXPECT_TRUE(is_quantized_per_row(q.values(), scales.values(), gated, reference::e4m3)) << cols;
  }
}

struct Blend {
  float bias;
  __host__ __device__ float operator()(float value, float a, float b, float c, float d) const {
    return value + a + 10 * b + 100 * c + 1000 * d + bias;
  }
};

TEST_P(Pipelines, AFunctorTakesEveryKindOfOperand) {
  const Buffer<float> x(place(), Values(6, 0.5));
  const Buffer<__half> by_column(place(), Values{1, 2, 3});
  const Buffer<int> by_row(place(), Values{4, 5});
  const Buffer<Bf16> single(place(), Values{6});
  run(place(), rf::pipeline(rf::load(x.matrix(3)),
                            rf::transform(Blend{0.25F}, by_column.per_column(), by_row.per_row(),
                                          rf::per_tensor(single.data()), rf::cast<Bf16>(7)),
                            rf::store(x.matrix(3))));
  EXPECT_EQ(x.values(), (Values{7641.75, 7642.75, 7643.75, 7651.75, 7652.75, 7653.75}));
}

TEST_P(Pipelines, StorePassesOnTheUnroundedValueAndOperandsReadOldMemory) {
  const Buffer<float> x(place(), Values(24, 1 + 0x1p-10));
  const Buffer<Bf16> other(place(), Values(24, 100));
  run(place(), rf::pipeline(rf::load(x.matrix(8)), rf::store(other.matrix(8)),
                            rf::add(other.matrix(8)), rf::store(x.matrix(8))));
  EXPECT_EQ(other.values(), Values(24, 1));
  EXPECT_EQ(x.values(), Values(24, 101 + 0x1p-10));
}

TEST_P(Pipelines, RequantizingInPlaceReadsTheOldScales) {
  for (const Index cols : {48, 4096, 16384, 40000}) {
    const Buffer<E4m3> q(place(), random_values(3 * cols, 1, 0, 20));
    const Buffer<float> scales(place(), Values{0.5, 2, 8});
    Values x = q.values();
    for (Index i = 0; i < q.size(); ++i) x[i] *= std::ldexp(0.5, static_cast<int>(2 * (i / cols)));
    run(place(), rf::pipeline(rf::load(q.matrix(cols)), rf::mul(scales.per_row()),
                              rf::quantize_per_row(q.matrix(cols), scales.per_row())));
    EXPECT_TRUE(is_quantized_per_row(q.values(), scales.values(), x, reference::e4m3)) << cols;
  }
}

/// Softmax of even rows, and the number of negative values for odd ones: neighbours in a warp take
/// different branches, with different numbers of reductions.
struct SoftmaxOrCount {
  template <class Row>
  __host__ __device__ auto operator()(Row& row) const {
    float peak = 0;
    float divisor = 0;
    float count = 0;
    if (row.index() % 2 == 0) {
      peak = row.all_reduce(rf::Max{});
      divisor = row.all_reduce(rf::Sum{}, [=](float value) { return expf(value - peak); });
    } else {
      count = row.all_reduce(CountSigns{}).negative;
    }
    return [=](float value) { return divisor > 0 ? expf(value - peak) / divisor : count; };
  }
};

TEST_P(Pipelines, AUsersRowTransformMayBranch) {
  for (const Index cols : {13, 64, 1000, 6144}) {
    for (const rf::Plan& plan : plans_for(cols)) {
      SCOPED_TRACE(describe(plan));
      const Buffer<float> x(place(), random_values(5 * cols, 1, -1));
      const Buffer<float> y(place(), x.size());
      run(place(),
          rf::pipeline(rf::load(x.matrix(cols)), rf::row_transform(SoftmaxOrCount{}),
                       rf::store(y.matrix(cols))),
          plan);
      for (Index row = 0; row < 5; ++row) {
        const Values in = row_of(x.values(), row, cols);
        const Values out = row_of(y.values(), row, cols);
        double sum = 0;
        double negative = 0;
        for (const double value : in) {
          sum += std::exp(value);
          negative += value < 0 ? 1 : 0;
        }
        for (Index i = 0; i < cols; ++i) {
          const double expected = row % 2 == 0 ? std::exp(in[i]) / sum : negative;
          ASSERT_NEAR(out[i], expected, 1e-5 * expected) << "row " << row << " of " << cols;
        }
      }
    }
  }
}

}  // namespace

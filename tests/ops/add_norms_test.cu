#include <rowfuse/ops/norms.cuh>

#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

ON_HOST_AND_GPU(AddNorms);

/// The main job, with the residual in place, against its steps one by one.
void check_add_rms_norm_to_fp8(Place place, Index rows, Index cols,
                               const std::optional<rf::Plan>& plan) {
  const Buffer<Bf16> x(place, random_values(rows * cols, 1));
  const Buffer<Bf16> residual(place, random_values(x.size(), 2));
  const Buffer<Bf16> w(place, random_values(cols, 3));
  const Buffer<E4m3> q(place, x.size());
  const Buffer<float> scales(place, rows);
  const Values sum = reference::add(x.values(), residual.values(), reference::bf16);
  run(place,
      rf::recipe::add_rms_norm(x.matrix(cols), residual.matrix(cols), residual.matrix(cols),
                               w.per_column(), 1e-6F,
                               rf::quantize_per_row(q.matrix(cols), scales.per_row())),
      plan);
  EXPECT_TRUE(identical(residual.values(), sum));

  // The host gives the float32 values that the quantizer saw, on either side.
  const Buffer<float> stored(Place::host, sum);
  const Buffer<float> weight(Place::host, w.values());
  EXPECT_TRUE(succeeded(rf::run_on_host(
      rf::recipe::rms_norm(stored.matrix(cols), weight.per_column(), 1e-6F, stored.matrix(cols)),
      plan)));
  EXPECT_TRUE(is_normalized(stored.values(), sum, cols, {false, 1e-6, w.values()}, reference::f32));
  EXPECT_TRUE(is_quantized_per_row(q.values(), scales.values(), stored.values(), reference::e4m3));
}

TEST_P(AddNorms, RmsNormToFp8AtEveryWidth) {
  for (const Index cols : widths) {
    SCOPED_TRACE(cols);
    check_add_rms_norm_to_fp8(place(), rows_for(cols), cols, std::nullopt);
  }
}

TEST_P(AddNorms, RmsNormToFp8WithEveryPlan) {
  for (const Index cols : {16, 127, 4096}) {
    for (const rf::Plan& plan : plans_for(cols)) {
      SCOPED_TRACE(describe(plan));
      check_add_rms_norm_to_fp8(place(), 3, cols, plan);
    }
  }
}

TEST_P(AddNorms, RmsNormToFp8WithMoreRowsThanRunAtOnce) {
  check_add_rms_norm_to_fp8(place(), place() == Place::gpu ? 1100 : 20, 4096, std::nullopt);
}

TEST_P(AddNorms, LayerNormWithAFloatResidualAndBothOutputsInPlace) {
  for (const Index cols : {4, 127, 768, 4096, 16384, 131072}) {
    const Buffer<__half> x(place(), random_values(3 * cols, 1));
    const Buffer<float> residual(place(), random_values(x.size(), 2));
    const Buffer<__half> w(place(), random_values(cols, 3));
    const Buffer<__half> b(place(), random_values(cols, 4));
    const Values sum = reference::add(x.values(), residual.values(), reference::f32);
    run(place(), rf::recipe::add_layer_norm(
                     x.matrix(cols), residual.matrix(cols), residual.matrix(cols),
                     rf::affine(w.per_column(), b.per_column()), 1e-5F, x.matrix(cols)));
    EXPECT_TRUE(identical(residual.values(), sum));
    EXPECT_TRUE(
        is_normalized(x.values(), sum, cols, {true, 1e-5, w.values(), b.values()}, reference::f16));
  }
}

TEST_P(AddNorms, WithoutASumOutputTheSumStaysAFloat) {
  const Buffer<Bf16> x(place(), random_values(600, 1));
  const Buffer<Bf16> residual(place(), random_values(600, 2));
  const Buffer<float> y(place(), 600);
  run(place(), rf::recipe::add_rms_norm(x.matrix(200), residual.matrix(200), rf::none, rf::none, 0,
                                        y.matrix(200)));
  const Values sum = reference::add(x.values(), residual.values(), reference::f32);
  EXPECT_TRUE(is_normalized(y.values(), sum, 200, {false, 0}, reference::f32));
}

}  // namespace

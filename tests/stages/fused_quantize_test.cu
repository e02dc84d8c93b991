// Quantizers after a norm, beside each other, in place, and in a user's kernel.
#include <rowfuse/engine/block_row.cuh>
#include <rowfuse/ops/convert.cuh>
#include <rowfuse/ops/norms.cuh>

#include "../support/coded.cuh"
#include "../support/graph.h"
#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;
using reference::Layout;
using reference::Rule;
using reference::whole_axis;

ON_HOST_AND_GPU(FusedQuantize);

constexpr reference::Recipe tensor{{reference::e4m3}, Rule::peak, whole_axis, whole_axis};
constexpr reference::Recipe blocks{
    {reference::e4m3}, Rule::peak, 128, 128, Layout::padded_row_major};
constexpr reference::Recipe groups{{reference::e4m3}, Rule::peak, 1, 128, Layout::column_major};
constexpr reference::Recipe nvfp4{{reference::e2m1}, Rule::nvfp4, 1, 16, Layout::tiled};

// The residual is in place, so a sink that ran in the first pass would add it twice.
void check_one_of_each(Place place, Index rows, Index cols, const std::optional<rf::Plan>& plan) {
  const Buffer<Bf16> x(place, random_values(rows * cols, 1));
  const Buffer<Bf16> residual(place, random_values(rows * cols, 2));
  const Values sum = reference::add(x.values(), residual.values(), reference::bf16);
  const Buffer<float> y(place, x.size());
  const Coded<E4m3> by_tensor(place, tensor, rows, cols);
  const Coded<E4m3> by_block(place, blocks, rows, cols);
  const Coded<E4m3> by_group(place, groups, rows, cols);
  const Coded<E2m1, E4m3> fp4(place, nvfp4, rows, cols);
  run(place,
      rf::pipeline(
          rf::load(x.matrix(cols)), rf::add(residual.matrix(cols)), rf::round_to<Bf16>(),
          rf::store(residual.matrix(cols)), rf::rms_normalize(1e-6F), rf::store(y.matrix(cols)),
          rf::quantize_per_tensor(by_tensor.codes(), rf::per_tensor(by_tensor.scales.data())),
          rf::quantize_per_block(by_block.codes(), by_block.groups()),
          rf::quantize_per_group<128>(by_group.codes(), by_group.groups()),
          rf::quantize_nvfp4(fp4.codes(), fp4.groups(),
                             rf::computed(rf::per_tensor(fp4.tensor_scale.data())))),
      plan);
  EXPECT_TRUE(identical(residual.values(), sum));
  EXPECT_TRUE(is_normalized(y.values(), sum, cols, {false, 1e-6F}, reference::f32));
  by_tensor.expect_quantized(y.values());
  by_block.expect_quantized(y.values());
  by_group.expect_quantized(y.values());
  fp4.expect_quantized(y.values());
}

TEST_P(FusedQuantize, OneOfEachScopeAfterANormAtEveryWidth) {
  for (const Index cols : widths) check_one_of_each(place(), rows_for(cols), cols, std::nullopt);
  check_one_of_each(place(), 150, 4104, std::nullopt);
}

TEST_P(FusedQuantize, OneOfEachScopeUnderEveryPlan) {
  for (const Index cols : {16, 200}) {
    for (const rf::Plan& plan : plans_for(cols)) {
      SCOPED_TRACE(describe(plan));
      check_one_of_each(place(), 5, cols, plan);
    }
  }
}

TEST_P(FusedQuantize, RequantizesInPlace) {
  for (const Index cols : {72, 1001, 9000}) {
    const Buffer<float> x(place(), random_values(5 * cols, 1));
    Coded<E4m3> q(place(), groups, 5, cols);
    run(place(),
        rf::recipe::convert(x.matrix(cols), rf::quantize_per_group<128>(q.codes(), q.groups())));
    const Values decoded = q.expect_quantized(x.values());
    run(place(),
        rf::recipe::convert(rf::dequantize_per_group<128>(q.codes(), q.groups()),
                            rf::quantize_per_group<128>(q.codes().as<E5m2>(), q.groups())));
    q.recipe.code = {reference::e5m2};
    q.expect_quantized(decoded);
  }
}

using FusedQuantizeOnGpu = GpuTest;

TEST_F(FusedQuantizeOnGpu, RoundingBeforeTheQuantizerGivesTheBytesOfThreeCalls) {
  const Index cols = 2880;
  const Buffer<Bf16> x(Place::gpu, random_values(7 * cols, 1));
  const Buffer<Bf16> residual(Place::gpu, random_values(x.size(), 2));
  const Buffer<Bf16> between(Place::gpu, x.size());
  const auto y = between.matrix(cols);
  const Coded<E4m3> fused(Place::gpu, groups, 7, cols);
  const Coded<E4m3> apart(Place::gpu, groups, 7, cols);
  const auto sink = [](const auto& q) {
    return rf::quantize_per_group<128>(q.codes(), q.groups());
  };
  EXPECT_TRUE(succeeded(rf::add_rms_norm(x.matrix(cols), residual.matrix(cols), y, rf::none, 1e-6F,
                                         rf::chain(rf::round_to<Bf16>(), sink(fused)))));
  EXPECT_TRUE(succeeded(rf::launch(
      rf::pipeline(rf::load(x.matrix(cols)), rf::add(residual.matrix(cols)), rf::store(y)))));
  EXPECT_TRUE(succeeded(rf::rms_norm(y, rf::none, 1e-6F, y)));
  EXPECT_TRUE(succeeded(rf::convert(y, sink(apart))));
  EXPECT_EQ(fused.bytes.elements(), apart.bytes.elements());
  EXPECT_EQ(fused.scales.values(), apart.scales.values());
}

TEST_F(FusedQuantizeOnGpu, EachReplayOfAGraphMeasuresAfresh) {
  for (const Index rows : {4, 65}) {
    const Buffer<float> x(Place::gpu, rows * 1024);
    const Coded<E4m3> q(Place::gpu, tensor, rows, 1024);
    const Graph graph([&](cudaStream_t stream) {
      EXPECT_TRUE(succeeded(rf::convert(
          x.matrix(1024), rf::quantize_per_tensor(q.codes(), rf::per_tensor(q.scales.data())),
          stream)));
    });
    EXPECT_LE(graph.nodes(), 3U);
    for (const double deviation : {100.0, 0.01}) {
      x.write(elements_of<float>(random_values(x.size(), 1, 0, deviation)));
      graph.replay();
      q.expect_quantized(x.values());
    }
  }
}

// A large batch takes four packs a thread, and a small one two.
TEST_F(FusedQuantizeOnGpu, BatchSizeChangesNoBit) {
  for (const Index cols : {347, 2048, 3400, 3581, 8192}) {
    const Index rows = 1100;
    const Buffer<Bf16> x(Place::gpu, random_values(rows * cols, 1, 0.37));
    const auto scales_in_chunks_of = [&](Index chunk) {
      const Index per_row = (cols + 127) / 128;
      const Buffer<E4m3> q(Place::gpu, x.size());
      const Buffer<float> scales(Place::gpu, rows * per_row);
      for (Index first = 0; first < rows; first += chunk) {
        const auto out = rf::quantize_per_group<128>(
            rf::matrix(q.data() + first * cols, chunk, cols),
            rf::per_group(scales.data() + first * per_row, chunk * per_row));
        run(Place::gpu, rf::recipe::layer_norm(rf::matrix(x.data() + first * cols, chunk, cols),
                                               rf::none, 0, out));
      }
      return scales.values();
    };
    EXPECT_TRUE(identical(scales_in_chunks_of(rows), scales_in_chunks_of(220))) << cols;
  }
}

template <class Out>
__global__ void quantize_rows(rf::Matrix<const float> x, Out out) {
  using Row = rf::BlockRow<64, 24>;
  __shared__ Row::TempStorage scratch;
  const Row row(scratch, blockIdx.x, x.cols());
  auto values = row.load(x);
  row.run(values, out);
}

TEST_F(FusedQuantizeOnGpu, BlockRowTakesAGroupQuantizer) {
  reference::Recipe recipe = nvfp4;
  recipe.given = 0.01F;
  for (const Index cols : {5, 80, 1001, 1536}) {
    const Buffer<float> x(Place::gpu, random_values(3 * cols, 1));
    const Coded<E2m1, E4m3> q(Place::gpu, recipe, 3, cols);
    quantize_rows<<<3, 64>>>(x.matrix(cols), rf::quantize_nvfp4(q.codes(), q.groups(), 0.01F));
    finish_kernels();
    q.expect_quantized(x.values());
  }
}

}  // namespace

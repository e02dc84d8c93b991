// 16-bit and mixed element types, and the optional arguments.
#include <rowfuse/ops/norms.cuh>

#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

ON_HOST_AND_GPU(NormTypes);

TEST_P(NormTypes, Bfloat16WithAWeightAlone) {
  for (const Index cols : widths) {
    const Buffer<Bf16> x(place(), random_values(rows_for(cols) * cols, 1));
    const Buffer<Bf16> w(place(), random_values(cols, 2));
    const Buffer<Bf16> y(place(), x.size());
    run(place(), rf::recipe::rms_norm(x.matrix(cols), w.per_column(), 1e-6F, y.matrix(cols)));
    EXPECT_TRUE(
        is_normalized(y.values(), x.values(), cols, {false, 1e-6, w.values()}, reference::bf16));
  }
}

TEST_P(NormTypes, Bfloat16KnownValues) {
  const Buffer<Bf16> x(place(), Values{1, 1, 1e30, -1e30});
  const Buffer<Bf16> w(place(), Values{2, 2});
  run(place(), rf::recipe::rms_norm(x.matrix(2), w.per_column(), 0, x.matrix(2)));
  EXPECT_EQ(x.values(), (Values{2, 2, 2, -2}));
}

TEST_P(NormTypes, HeadsOfAFusedBufferInPlace) {
  const Index tokens = place() == Place::gpu ? 1024 : 33;
  const Buffer<Bf16> qkv(place(), random_values(tokens * 4096, 1));
  const Buffer<Bf16> w(place(), random_values(128, 2));
  const Values before = qkv.values();
  const auto heads = rf::matrix(qkv.data(), {tokens, 4096}, {16, 128}, 128);
  run(place(), rf::recipe::rms_norm(heads, w.per_column(), 1e-6F, heads));
  const Values after = qkv.values();
  const Norm norm{false, 1e-6, w.values()};
  for (Index token = 0; token < tokens; ++token) {
    ASSERT_TRUE(is_normalized(row_of(after, 2 * token, 2048), row_of(before, 2 * token, 2048), 128,
                              norm, reference::bf16));
    ASSERT_TRUE(identical(row_of(after, 2 * token + 1, 2048), row_of(before, 2 * token + 1, 2048)));
  }
}

TEST_P(NormTypes, EachArgumentHasItsOwnTypeAndAlignment) {
  for (const Index cols : {40, 1024, 5000, 9000}) {
    Values aligned;
    for (int shifted = 0; shifted < 5; ++shifted) {
      const auto shift = [&](int argument) { return shifted == argument ? 1 : 0; };
      const Buffer<__half> x(place(), random_values(4 * cols, 1, 3), shift(1));
      const Buffer<float> w(place(), random_values(cols, 2), shift(2));
      const Buffer<Bf16> b(place(), random_values(cols, 3), shift(3));
      const Buffer<__half> y(place(), x.size(), shift(4));
      run(place(),
          rf::recipe::layer_norm(x.matrix(cols), rf::affine(w.per_column(), b.per_column()), 1e-5F,
                                 y.matrix(cols)));
      if (shifted == 0) aligned = y.values();
      EXPECT_TRUE(is_normalized(y.values(), x.values(), cols, {true, 1e-5, w.values(), b.values()},
                                reference::f16));
      EXPECT_TRUE(identical(y.values(), aligned));
    }
  }
}

TEST_P(NormTypes, ABiasAloneWithAWiderOutput) {
  const Buffer<Bf16> x(place(), Values{1, 1});
  const Buffer<__half> b(place(), Values{2, -3});
  const Buffer<float> y(place(), 2);
  run(place(),
      rf::recipe::rms_norm(x.matrix(2), rf::affine(rf::none, b.per_column()), 0, y.matrix(2)));
  EXPECT_EQ(y.values(), (Values{3, -2}));
}

TEST_P(NormTypes, AnEmptyBatchSucceeds) {
  Bf16* const null = nullptr;
  const auto empty = rf::matrix(null, 0, 128);
  EXPECT_TRUE(succeeded(
      try_run(place(), rf::recipe::rms_norm(empty, rf::per_column(null, 128), 1e-6F, empty))));
}

TEST_P(NormTypes, ARefusedCallWritesNothing) {
  const Buffer<Bf16> x(place(), random_values(256, 1));
  const Buffer<Bf16> w(place(), random_values(64, 2));
  const Buffer<Bf16> y(place(), x.size());
  const auto call = [&](Index cols, float eps) {
    return rf::recipe::rms_norm(x.matrix(cols), w.per_column(), eps, y.matrix(cols));
  };
  EXPECT_EQ(try_run(place(), call(128, 0)).code(), rf::StatusCode::invalid_argument);
  EXPECT_EQ(try_run(place(), call(64, -1)).code(), rf::StatusCode::invalid_argument);
  EXPECT_STREQ(try_run(place(), call(64, 0), rf::Plan{rf::Residence::registers, 2, 2}).message(),
               "plan: holds 32 columns in registers, but the input has 64");
  EXPECT_TRUE(y.untouched());
}

}  // namespace

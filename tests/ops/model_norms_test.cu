// L2 norm, split rows, Gemma's weight, adaLN, gates and rotary embeddings.
#include <cmath>
#include <rowfuse/ops/gated_norms.cuh>

#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

ON_HOST_AND_GPU(ModelNorms);

/// Float results, to a few ulps of values of about `size`.
testing::AssertionResult near(const Values& got, const Values& expected, double size) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!(std::fabs(got[i] - expected[i]) <= 1e-6 * (size + std::fabs(expected[i])))) {
      return testing::AssertionFailure()
             << "element " << i << " is " << got[i] << ", not " << expected[i];
    }
  }
  return testing::AssertionSuccess();
}

void check_l2(Place place, const Values& values, float eps, rf::L2Eps use) {
  const Buffer<float> x(place, values);
  Values expected = x.values();
  double squares = 0;
  for (const double value : expected) squares += value * value;
  const double norm =
      use == rf::L2Eps::added ? std::sqrt(squares) + eps : std::fmax(std::sqrt(squares), eps);
  for (double& value : expected) value = norm == 0 ? 0 : 3 * value / norm;
  run(place, rf::recipe::l2_norm(x.matrix(x.size()), 3, eps, x.matrix(x.size()), use));
  EXPECT_TRUE(near(x.values(), expected, 1e-37))
      << x.size() << " such as " << values[0] << ", eps " << eps;
}

TEST_P(ModelNorms, L2InPlaceAtEveryMagnitude) {
  for (const Index cols : {2, 127, 4096, 20000}) {
    for (const double size : {0.0, 1e-42, 1e-25, 1.0, 1e36}) {
      Values values = cols == 2 ? Values{3, 4} : random_values(cols, 1);
      for (double& value : values) value *= size;
      for (const float eps : {0.0F, 1e-25F, 0.5F, 1e37F}) {
        check_l2(place(), values, eps, rf::L2Eps::added);
        check_l2(place(), values, eps, rf::L2Eps::floor);
      }
    }
  }
}

TEST_P(ModelNorms, GemmasWeightIsFormedInFloatAndCanDifferByGroup) {
  const Buffer<float> x(place(), Values{1, 1, 9, -2, -2, 9, 3, 3, 9, 4, 4, 9});
  const Buffer<Bf16> w(place(), Values{0x1p-8, 1, 2, 3});
  const Buffer<float> y(place(), 8);
  const auto strided = rf::matrix(x.data(), 4, 2, 3);
  const auto weight = rf::one_plus(rf::cycle_rows(w.matrix(2)));
  run(place(), rf::recipe::rms_norm(strided, weight, 0, y.matrix(4).split_rows(2)));
  EXPECT_TRUE(near(y.values(), {1.00390625, 2, -3, -4, 1.00390625, 2, 3, 4}, 0));

  const auto verdict = [&](rf::Matrix<float> view) {
    return std::string(rf::validate(rf::recipe::rms_norm(view, weight, 0, view)).message());
  };
  EXPECT_EQ(verdict(rf::fold(x.data(), {2, 3, 1, 2}, 2)), "ok");
  EXPECT_EQ(verdict(rf::matrix(x.data(), 2, 4, 5).split_rows(2)), "ok");
  EXPECT_EQ(verdict(x.matrix(3).split_rows(2)),
            "x: its width does not divide into these groups, or it would need three strides");
  EXPECT_EQ(verdict(rf::fold(x.data(), {6, 2}, 3)),
            "x: has a negative or absurd size, or not as many axes as are normalized");
  EXPECT_EQ(verdict(rf::fold(x.data(), {1ULL << 32U, 1ULL << 32U, 2}, 1)).substr(0, 27),
            "x: has a negative or absurd");
  EXPECT_EQ(verdict(rf::matrix(x.data(), {2, 6}, {2, 3}, 2).split_rows(1)), "ok");
  EXPECT_EQ(verdict(x.matrix(3)),
            "weight: is 2 x 2 with a period of 2 rows, but the input is 4 x 3");
  EXPECT_EQ(verdict(rf::matrix(x.data(), 3, 2)),
            "weight: is 2 x 2 with a period of 2 rows, but the input is 3 x 2");
}

TEST_P(ModelNorms, AdaLnWithAGatedResidual) {
  constexpr Index tokens = 3;
  for (const Index cols : {5, 1152, 9001}) {
    const Buffer<float> x(place(), random_values(2 * tokens * cols, 1));
    const Buffer<float> residual(place(), random_values(x.size(), 2));
    const Buffer<float> modulation(place(), random_values(cols * 2 * 3, 3));
    const Buffer<float> y(place(), x.size());
    const auto part = [&](int i) {
      return rf::repeat_rows(modulation.matrix(3 * cols).columns(i * cols, cols), tokens);
    };
    const Values before = residual.values();
    run(place(), rf::recipe::gated_add_layer_norm(
                     x.matrix(cols), part(0), residual.matrix(cols), residual.matrix(cols),
                     rf::affine(rf::one_plus(part(1)), part(2)), 1e-6F, y.matrix(cols)));
    for (Index row = 0; row < 2 * tokens; ++row) {
      const auto of_sample = [&](int i) {
        return row_of(modulation.values(), row / tokens * 3 + i, cols);
      };
      Values gated = row_of(x.values(), row, cols);
      Values weight = of_sample(1);
      const Values gate = of_sample(0);
      for (Index i = 0; i < cols; ++i) gated[i] *= gate[i];
      for (double& each : weight) each = static_cast<float>(1 + each);
      const Values sum = reference::add(gated, row_of(before, row, cols), reference::f32);
      EXPECT_EQ(row_of(residual.values(), row, cols), sum);
      EXPECT_TRUE(is_normalized(row_of(y.values(), row, cols), sum, cols,
                                {true, 1e-6F, weight, of_sample(2)}, reference::f32));
    }
  }
}

TEST_P(ModelNorms, AGateBeforeOrAfterTheNormOfEachGroup) {
  constexpr Index width = 200;
  const Buffer<float> x(place(), random_values(6 * width, 1));
  const Buffer<float> z(place(), random_values(x.size(), 2));
  const Buffer<float> w(place(), random_values(3 * width, 3));
  const Buffer<float> before(place(), x.size());
  const Buffer<float> after(place(), x.size());
  const auto split = [](const Buffer<float>& buffer) {
    return buffer.matrix(3 * width).split_rows(3);
  };
  run(place(), rf::recipe::gated_rms_norm(split(x), rf::gate_before(split(z)),
                                          rf::cycle_rows(split(w)), 0, split(before)));
  run(place(), rf::recipe::gated_rms_norm(split(x), rf::gate_after(split(z)),
                                          rf::cycle_rows(split(w)), 0, split(after)));
  for (Index row = 0; row < 6; ++row) {
    const auto gated = [&](Values values) {
      const Values gate = row_of(z.values(), row, width);
      for (Index i = 0; i < width; ++i) values[i] *= reference::silu(gate[i]);
      return values;
    };
    const auto normalized = [&](const Values& values) {
      return reference::normalize(values, false, 0, row_of(w.values(), row % 3, width)).values;
    };
    EXPECT_TRUE(near(row_of(before.values(), row, width),
                     normalized(gated(row_of(x.values(), row, width))), 0));
    EXPECT_TRUE(near(row_of(after.values(), row, width),
                     gated(normalized(row_of(x.values(), row, width))), 0));
  }
}

/// In place on three of each token's five heads, with per-row FP8 beside it.
template <bool Interleaved>
void check_qk_norm(Place place, Index cols, Index pairs) {
  constexpr Index tokens = 7;
  const Buffer<float> qkv(place, random_values(tokens * 5 * cols, 1));
  const Buffer<float> w(place, random_values(cols, 2));
  const Buffer<Bf16> cos(place, random_values(tokens * pairs, 3));
  const Buffer<Bf16> sin(place, random_values(tokens * pairs, 4));
  const auto q = rf::matrix(qkv.data() + cols, {tokens, 5 * cols}, {3, cols}, cols);
  const auto cosines = rf::repeat_rows(cos.matrix(pairs), 3);
  const auto sines = rf::repeat_rows(sin.matrix(pairs), 3);
  const Buffer<E4m3> codes(place, tokens * 3 * cols);
  const Buffer<float> scales(place, tokens * 3);
  const Values input = qkv.values();
  if constexpr (Interleaved) {
    run(place, rf::recipe::rms_norm_rotary(q, w.per_column(), 1e-6F,
                                           rf::rotary_interleaved(cosines, sines), q));
  } else {
    run(place, rf::pipeline(rf::load(q), rf::rms_normalize(1e-6F), rf::mul(w.per_column()),
                            rf::rotary(cosines, sines), rf::store(q),
                            rf::quantize_per_row(codes.matrix(cols), scales.per_row())));
  }
  const Values output = qkv.values();
  Values turned;
  for (Index row = 0; row < tokens * 5; ++row) {
    Values expected = row_of(input, row, cols);
    const Values got = row_of(output, row, cols);
    if (row % 5 >= 1 && row % 5 <= 3) {
      expected = reference::rotate(reference::normalize(expected, false, 1e-6F, w.values()).values,
                                   row_of(cos.values(), row / 5, pairs),
                                   row_of(sin.values(), row / 5, pairs), Interleaved);
      turned.insert(turned.end(), got.begin(), got.end());
    }
    ASSERT_TRUE(near(got, expected, 10)) << cols << " columns, " << pairs << " pairs, row " << row;
  }
  if (!Interleaved) {
    EXPECT_TRUE(is_quantized_per_row(codes.values(), scales.values(), turned, reference::e4m3));
  }
}

TEST_P(ModelNorms, QkNormWithWholeOrPartialRotaryEmbeddings) {
  const Index shapes[][2] = {{2, 1},    {16, 8},   {64, 32}, {72, 36},   {80, 40},
                             {128, 64}, {128, 16}, {131, 7}, {256, 128}, {512, 256}};
  for (const auto& shape : shapes) {
    check_qk_norm<false>(place(), shape[0], shape[1]);
    check_qk_norm<true>(place(), shape[0], shape[1]);
  }
  check_qk_norm<true>(place(), 4096, 2000);
}

TEST(Rotary, RefusesWhatItCannotTurn) {
  std::vector<float> memory(2000);
  const auto verdict = [&](Index cols, Index cos_cols, Index sin_cols) {
    const auto x = rf::matrix(memory.data(), 1, cols);
    const auto rotary = rf::rotary(rf::matrix(memory.data() + 1000, 1, cos_cols),
                                   rf::matrix(memory.data() + 1000, 1, sin_cols));
    return std::string(
        rf::run_on_host(rf::recipe::rms_norm_rotary(x, rf::none, 0, rotary, x)).message());
  };
  EXPECT_EQ(verdict(64, 32, 32), "ok");
  EXPECT_EQ(verdict(64, 32, 16), "sin: must be as wide as cos");
  EXPECT_EQ(verdict(64, 64, 64), "cos: is 1 x 64 with a period of 1 rows, but the input is 1 x 64");
  EXPECT_EQ(verdict(514, 32, 32), "rotary: takes rows of up to 512 columns, within one warp");
}

}  // namespace

#include <cmath>
#include <rowfuse/ops/glu.cuh>

#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

ON_HOST_AND_GPU(Activations);

template <class Activation>
struct Apply {
  float* values;
  __host__ __device__ void operator()(Index i) const { values[i] = Activation{}(values[i]); }
};

/// Every bfloat16, and ordinary floats. `ulps` is the bound for results above 2^-20.
template <class Activation>
void check(Place place, double (*exact)(double), double ulps) {
  Values inputs = random_values(200000, 1, 0, 3);
  for (std::uint32_t bits = 0; bits < 65536; ++bits)
    inputs.push_back(reference::decode(reference::bf16, bits));
  const Buffer<float> buffer(place, inputs);
  inputs = buffer.values();
  for_each(place, buffer.size(), Apply<Activation>{buffer.data()});
  const Values got = buffer.values();
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (!std::isfinite(inputs[i])) {
      ASSERT_TRUE(identical({got[i] + 0.0}, {inputs[i] < 0 ? 0 : inputs[i]}));
      continue;
    }
    const double expected = exact(inputs[i]);
    const double allowed = std::fabs(expected) > 0x1p-20
                               ? ulps * reference::ulp(reference::f32, expected)
                               : reference::ulp(reference::bf16, expected) / 100;
    ASSERT_NEAR(got[i], expected, allowed) << "at " << inputs[i];
  }
}

TEST_P(Activations, Silu) { check<rf::Silu>(place(), reference::silu, 5); }
TEST_P(Activations, Gelu) { check<rf::Gelu>(place(), reference::gelu, 10); }
TEST_P(Activations, GeluTanh) { check<rf::GeluTanh>(place(), reference::gelu_tanh, 48); }
TEST_P(Activations, Relu) {
  check<rf::Relu>(place(), [](double x) { return std::fmax(x, 0); }, 0);
}

TEST_P(Activations, SwigluOfTwoHalves) {
  for (const Index half : {1, 8, 127, 5120}) {
    const Buffer<Bf16> x(place(), random_values(6 * half, 1));
    const Buffer<Bf16> y(place(), 3 * half);
    run(place(), rf::recipe::glu(x.matrix(2 * half), rf::Silu{}, y.matrix(half)));
    const Values in = x.values();
    const Values got = y.values();
    for (Index i = 0; i < y.size(); ++i) {
      const Index gate = i / half * 2 * half + i % half;
      const double expected = reference::silu(in[gate]) * in[gate + half];
      ASSERT_NEAR(got[i], expected, reference::ulp(reference::bf16, expected));
    }
  }
}

TEST(ActivationStages, EachAppliesItsFunction) {
  const auto at = [](const auto& stage, auto... up) { return stage.functor(-0.5F, up...); };
  EXPECT_EQ(at(rf::relu()), 0);
  EXPECT_FLOAT_EQ(at(rf::silu()), -0.18877033F);
  EXPECT_FLOAT_EQ(at(rf::gelu()), -0.15426877F);
  EXPECT_FLOAT_EQ(at(rf::gelu_tanh()), -0.15428599F);
  EXPECT_EQ(at(rf::reglu(0), 2.0F), 0);
  EXPECT_EQ(at(rf::swiglu(0), 2.0F), 2 * at(rf::silu()));
  EXPECT_EQ(at(rf::geglu(0), 2.0F), 2 * at(rf::gelu()));
  EXPECT_EQ(at(rf::geglu_tanh(0), 2.0F), 2 * at(rf::gelu_tanh()));
}

}  // namespace

#include <cmath>
#include <cstdint>
#include <random>
#include <rowfuse/numeric/divisor.cuh>
#include <rowfuse/numeric/exact.cuh>
#include <vector>

#include "../support/buffer.cuh"
#include "../support/checks.h"
#include "../support/places.cuh"

namespace {

namespace exact = rowfuse::exact;
using namespace support;

ON_HOST_AND_GPU(Exact);

enum class Function : unsigned char {
  inverse_sqrt,
  reciprocal,
  dynamic_quotient,
  static_quotient,
  add,
  mul,
  maximum
};

struct Evaluate {
  Function function;
  const float* a;
  const float* b;
  float* result;

  [[nodiscard]] __host__ __device__ float of(float x, float y) const {
    switch (function) {
      case Function::inverse_sqrt:
        return exact::inverse_sqrt(x);
      case Function::reciprocal:
        return exact::reciprocal_of_normal(x);
      case Function::dynamic_quotient:
        return rowfuse::detail::DynamicDivisor(y)(x);
      case Function::static_quotient:
        return rowfuse::detail::StaticDivisor(y)(x);
      case Function::add:
        return exact::add(x, y);
      case Function::mul:
        return exact::mul(x, y);
      default:
        return exact::maximum(x, y);
    }
  }
  __host__ __device__ void operator()(Index i) const { result[i] = of(a[i], b[i]); }
};

Values evaluate(Place place, Function function, const Values& a, const Values& b) {
  const Buffer<float> first(place, a);
  const Buffer<float> second(place, b);
  const Buffer<float> result(place, first.size());
  for_each(place, first.size(), Evaluate{function, first.data(), second.data(), result.data()});
  return result.values();
}

// The host and the GPU agree bit for bit only if both round correctly.
TEST_P(Exact, RootsAndReciprocalsAreCorrectlyRounded) {
  const std::uint32_t step = place() == Place::gpu ? 1 : 61;
  Values inputs;
  for (std::uint32_t bits = 0x3F800000; bits < 0x40800000; bits += step)
    inputs.push_back(from_bits<float>(bits));
  for (std::uint32_t bits = 0x00800000; bits < 0x7E800000; bits += 4099)
    inputs.push_back(from_bits<float>(bits));
  Values roots;
  Values reciprocals;
  for (const double x : inputs) {
    roots.push_back(static_cast<float>(1 / std::sqrt(static_cast<long double>(x))));
    reciprocals.push_back(1 / static_cast<float>(x));
  }
  EXPECT_TRUE(identical(evaluate(place(), Function::inverse_sqrt, inputs, inputs), roots));
  EXPECT_TRUE(identical(evaluate(place(), Function::reciprocal, inputs, inputs), reciprocals));
}

TEST_P(Exact, DivisorsGiveTheBitsOfADivision) {
  std::mt19937 engine(1);
  std::uniform_real_distribution<double> exponent(-39, 16);
  Values dividends;
  Values scales;
  Values quotients;
  while (dividends.size() < 2'000'000) {
    std::uint32_t bits = 0x00800000 + engine() % 0x7E000000;
    if (engine() % 8 == 0) bits |= 0x007FFFFFU;  // The hardest divisors.
    const auto scale = from_bits<float>(bits);
    const double size = scale * std::exp2(exponent(engine));
    if (size > reference::f32.largest) continue;
    const auto x = static_cast<float>(engine() % 2 == 0 ? size : -size);
    dividends.push_back(x);
    scales.push_back(scale);
    quotients.push_back(x / scale);
  }
  EXPECT_TRUE(
      identical(evaluate(place(), Function::dynamic_quotient, dividends, scales), quotients));
  EXPECT_TRUE(
      identical(evaluate(place(), Function::static_quotient, dividends, scales), quotients));
}

TEST_P(Exact, AHugeQuotientOfATinyScaleIsFinite) {
  EXPECT_NEAR(evaluate(place(), Function::static_quotient, {1e15}, {1e-20})[0], 1e35, 1e29);
}

TEST_P(Exact, SpecialValuesSurviveAnyFlags) {
  const Values specials = {
      0, 0x1p-149, 0x3p-140, 0x1p-126, 1, 3, 0x1p127, reference::infinity, reference::nan};
  Values a;
  Values b;
  for (const double x : specials) {
    for (const double y : specials) {
      a.insert(a.end(), {x, x, -x, -x});
      b.insert(b.end(), {y, -y, y, -y});
    }
  }
  Values sums;
  Values products;
  Values maxima;
  Values codes;
  Values got_codes = evaluate(place(), Function::static_quotient, a, b);
  for (std::size_t i = 0; i < a.size(); ++i) {
    const auto x = static_cast<float>(a[i]);
    const auto y = static_cast<float>(b[i]);
    sums.push_back(x + y);
    products.push_back(x * y);
    const bool first_is_larger = x > y || (x == y && !std::signbit(x));
    maxima.push_back(std::isnan(x) || first_is_larger ? x : y);
    codes.push_back(reference::round_to(reference::e5m2, x / y));
    got_codes[i] = reference::round_to(reference::e5m2, got_codes[i]);
  }
  EXPECT_TRUE(identical(evaluate(place(), Function::add, a, b), sums));
  EXPECT_TRUE(identical(evaluate(place(), Function::mul, a, b), products));
  EXPECT_TRUE(identical(evaluate(place(), Function::maximum, a, b), maxima));
  EXPECT_TRUE(identical(got_codes, codes));
}

}  // namespace

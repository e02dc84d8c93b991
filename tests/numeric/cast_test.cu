#include <cmath>
#include <cstdint>
#include <limits>
#include <rowfuse/numeric/cast.cuh>
#include <type_traits>
#include <typeinfo>
#include <vector>

#include "../support/buffer.cuh"
#include "../support/checks.h"
#include "../support/places.cuh"

/// A user's type: sixteenths in a signed byte.
struct Sixteenths {
  std::int8_t count;
};

template <>
struct rowfuse::Format<Sixteenths> {
  static constexpr int bits = 8;
  static constexpr float max = 127.0F / 16;
  static constexpr float lowest = -8.0F;
  __host__ __device__ static float to_float(Sixteenths value) {
    return static_cast<float>(value.count) / 16;
  }
  __host__ __device__ static Sixteenths from_float(float value) {
    return {cast<std::int8_t>(value * 16)};
  }
};

namespace {

namespace rf = rowfuse;
using namespace support;

ON_HOST_AND_GPU(Cast);

/// Casts elements in groups of one `From`.
template <class From, class To>
struct CastEach {
  const From* from;
  To* to;
  __host__ __device__ void operator()(Index i) const {
    to[i] = rf::CastFunctor<From, To>{}(from[i]);
  }
};

template <class To, class From>
std::vector<To> cast_all(Place place, const std::vector<From>& from) {
  const Buffer<From> input(place, static_cast<Index>(from.size()));
  const Buffer<To> output(place, input.size());
  input.write(from);
  for_each(place, input.size(), CastEach<From, To>{input.data(), output.data()});
  return output.elements();
}

template <class To, class From>
To cast_one(Place place, const From& from) {
  return cast_all<To>(place, std::vector<From>{from})[0];
}

/// What the reference needs to know of a type.
struct Kind {
  const char* name;
  int size;
  bool integer;
  bool is_signed;
  reference::Format format;

  [[nodiscard]] long double value(std::uint64_t bits) const {
    const int unused = 64 - 8 * size;
    if (integer && is_signed)
      return static_cast<long double>(static_cast<std::int64_t>(bits << unused) >> unused);
    if (integer) return static_cast<long double>(bits);
    return size == 8 ? from_bits<double>(bits)
                     : reference::decode(format, static_cast<std::uint32_t>(bits));
  }

  [[nodiscard]] long double nearest(long double x) const {
    if (!integer) return size == 8 ? static_cast<double>(x) : reference::round_to(format, x);
    const long double end = std::ldexp(1.0L, 8 * size - (is_signed ? 1 : 0));
    const long double rounded = std::isnan(x) ? 0 : std::nearbyint(x);
    return std::fmin(std::fmax(rounded, is_signed ? -end : 0), end - 1) + 0.0L;
  }

  [[nodiscard]] std::uint64_t bits(long double x) const {
    x = nearest(x);
    if (!integer)
      return size == 8 ? bits_of(static_cast<double>(x))
                       : reference::encode(format, static_cast<double>(x));
    return x < 0 ? static_cast<std::uint64_t>(static_cast<std::int64_t>(x))
                 : static_cast<std::uint64_t>(x);
  }

  /// Every code of a narrow type. Of a wide one, values on and beside the ties of every format.
  [[nodiscard]] std::vector<std::uint64_t> samples() const {
    std::vector<std::uint64_t> all;
    if (size <= 2) {
      for (std::uint64_t code = 0; code < (1U << (8 * size)); ++code) all.push_back(code);
      return all;
    }
    std::vector<long double> sizes = {0, HUGE_VALL, std::nanl(""), 1e300L, 448, 464, 65520};
    for (int exponent = -152; exponent <= 128; ++exponent) {
      for (const int tie : {0, 1, 3, 4, 8, 11, 24, 53}) {
        for (const int odd : {1, 3}) {
          for (const long double nudge :
               {0.0L, 0x1p-23L, -0x1p-23L, 0x1p-30L, -0x1p-52L, 0x1p-62L}) {
            sizes.push_back(std::ldexp(1 + std::ldexp(1.0L * odd, -tie) + nudge, exponent));
          }
        }
      }
    }
    for (const long double each : sizes) all.insert(all.end(), {bits(each), bits(-each)});
    return all;
  }
};

template <class T>
Kind kind_of() {
  return {typeid(T).name(), sizeof(T), std::is_integral_v<T>, std::is_signed_v<T>, format_of<T>()};
}

constexpr int pack = 4;

/// Casts `pack` values to each of `Tos`, one by one and as a pack, and keeps the bits.
template <class From, class... Tos>
struct CastToAll {
  const std::uint64_t* samples;
  std::uint64_t* results;  // [sample][type][scalar, packed]

  template <class To>
  __host__ __device__ void to(const rf::Pack<From, pack>& from, std::uint64_t* result) const {
    const auto packed = rf::cast<rf::Pack<To, pack>>(from);
    for (int i = 0; i < pack; ++i, result += 2 * sizeof...(Tos)) {
      const To scalar = rf::cast<To>(from[i]);
      std::uint64_t both[2] = {};
      memcpy(&both[0], static_cast<const void*>(&scalar), sizeof(To));
      memcpy(&both[1], static_cast<const void*>(&packed[i]), sizeof(To));
      result[0] = both[0];
      result[1] = both[1];
    }
  }

  __host__ __device__ void operator()(Index group) const {
    rf::Pack<From, pack> from;
    for (int i = 0; i < pack; ++i)
      memcpy(static_cast<void*>(&from[i]), &samples[group * pack + i], sizeof(From));
    std::uint64_t* result = results + group * pack * 2 * sizeof...(Tos);
    ((to<Tos>(from, result), result += 2), ...);
  }
};

void check_results(const Kind& from, const std::vector<Kind>& targets,
                   const std::vector<std::uint64_t>& samples,
                   const std::vector<std::uint64_t>& results) {
  auto result = results.begin();
  for (const std::uint64_t sample : samples) {
    for (const Kind& to : targets) {
      // A cast to the same type is a copy, which keeps the Inf of E5M2.
      const long double expected =
          to.name == from.name ? from.value(sample) : to.nearest(from.value(sample));
      for (const char* path : {"scalar", "packed"}) {
        const long double got = to.value(*result++);
        const bool same = std::isnan(expected)
                              ? std::isnan(got)
                              : got == expected && std::signbit(got) == std::signbit(expected);
        ASSERT_TRUE(same) << path << " " << from.name << " " << from.value(sample) << " to "
                          << to.name << " gave " << got << ", not " << expected;
      }
    }
  }
}

template <class From, class... Tos>
void check_from(Place place) {
  std::vector<std::uint64_t> samples = kind_of<From>().samples();
  samples.resize(samples.size() / pack * pack);
  const Buffer<std::uint64_t> input(place, static_cast<Index>(samples.size()));
  const Buffer<std::uint64_t> results(place, input.size() * 2 * Index{sizeof...(Tos)});
  input.write(samples);
  for_each(place, input.size() / pack, CastToAll<From, Tos...>{input.data(), results.data()});
  check_results(kind_of<From>(), {kind_of<Tos>()...}, samples, results.elements());
}

template <class... Ts>
void check_all_pairs(Place place) {
  (check_from<Ts, Ts...>(place), ...);
}

TEST_P(Cast, EveryPairOfTypesRoundsOnceToNearestEven) {
  if (std::numeric_limits<long double>::digits < 64)
    GTEST_SKIP() << "the reference needs a wider long double";
  check_all_pairs<float, double, __half, Bf16, E4m3, E5m2, std::int8_t, std::uint8_t, std::int16_t,
                  std::uint16_t, std::int32_t, std::uint32_t, std::int64_t, std::uint64_t>(place());
}

TEST_P(Cast, KnownValues) {
  EXPECT_EQ(value_of(cast_one<__half>(place(), 1 + 0x1p-11 + 0x1p-30)), 1 + 0x1p-10);
  EXPECT_EQ(bits_of(cast_one<E4m3>(place(), 1.0625F + 0x1p-12F)), 0x39U);
  EXPECT_EQ(cast_all<std::int8_t>(place(), std::vector<float>{0.5F, 1.5F, 2.5F, 127.6F, NAN}),
            (std::vector<std::int8_t>{0, 2, 2, 127, 0}));
}

TEST_P(Cast, CudaVectorTypes) {
  const auto codes = cast_one<__nv_fp8x4_e4m3>(place(), float4{1, -2, 0.5F, 1000});
  EXPECT_EQ(bits_of(codes), 0x7E30C038U);
  const auto ints = cast_one<int4>(place(), codes);
  EXPECT_EQ((std::vector<int>{ints.x, ints.y, ints.z, ints.w}), (std::vector<int>{1, -2, 0, 448}));
  const auto halves = cast_one<__half2>(place(), double2{1.5, -3});
  EXPECT_EQ(bits_of(halves), 0xC2003E00U);
  EXPECT_EQ(bits_of(cast_one<__nv_bfloat162>(place(), halves)), 0xC0403FC0U);
  EXPECT_EQ(bits_of(cast_one<__nv_fp8x2_e5m2>(place(), halves)), 0xC23EU);
  const auto odd = cast_one<rf::Pack<Bf16, 3>>(place(), float3{1, 2, 3});
  EXPECT_EQ(bits_of(odd), 0x404040003F80U);
}

TEST_P(Cast, AScalarFillsAPack) {
  const auto filled = cast_one<rf::bfloat168>(place(), 2.5F);
  for (int i = 0; i < 8; ++i) EXPECT_EQ(value_of(filled[i]), 2.5);
  EXPECT_EQ(bits_of(cast_one<__half2>(place(), 1)), 0x3C003C00U);
}

TEST_P(Cast, AUsersTypeCastsToAndFromAllOthers) {
  const auto fixed = cast_one<rf::Pack<Sixteenths, 4>>(place(), float4{1, -0.53F, 100, 0});
  EXPECT_EQ(bits_of(fixed), 0x007FF810U);
  EXPECT_EQ(value_of(cast_one<rf::half4>(place(), fixed)[1]), -0.5);
  EXPECT_EQ(cast_one<Sixteenths>(place(), 0.03125 + 0x1p-40).count, 1);
}

static_assert(sizeof(rf::half4) == 8 && alignof(rf::bfloat164) == 8 && alignof(rf::half8) == 16);
static_assert(sizeof(rf::float8) == 32 && std::is_trivially_copyable_v<rf::bfloat168>);
static_assert(rf::is_fp8_v<E4m3> && rf::is_fp8<const E5m2>::value && !rf::is_fp8_v<std::uint8_t>);
static_assert(rf::is_half_v<__half> && !rf::is_half_v<Bf16> && rf::is_bfloat16_v<Bf16>);
static_assert(rf::Format<E4m3>::max == reference::e4m3.largest && rf::Format<E4m3>::bits == 8);
static_assert(rf::Format<E5m2>::lowest == -reference::e5m2.largest);
static_assert(rf::Format<Bf16>::max == reference::bf16.largest);
static_assert(rf::Format<__half>::max == reference::f16.largest);
struct NotAVector {
  float x;
  int y;
};
static_assert(rf::detail::Elements<NotAVector>::count == 1);
static_assert(rf::has_format_v<Sixteenths> && !rf::has_format_v<bool>);

}  // namespace

// The formats of 8 bits or fewer, and every rounding, against the toolkit and the reference.
#include <cmath>
#include <cstdint>
#include <rowfuse/collective/pack_io.cuh>
#include <rowfuse/numeric/cast.cuh>
#include <type_traits>
#include <vector>

#include "../support/coded.cuh"
#include "../support/places.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;
using rf::Overflow;
using rf::Rounding;

ON_HOST_AND_GPU(NarrowCast);

template <class T>
__host__ __device__ unsigned code_bits(T value) {
  unsigned bits = 0;
  memcpy(&bits, static_cast<const void*>(&value), sizeof value);
  return bits;
}

template <class T, Rounding R, Overflow O>
__host__ __device__ unsigned by_toolkit(float x) {
  [[maybe_unused]] constexpr cudaRoundMode mode =
      R == Rounding::nearest_even ? cudaRoundNearest : cudaRoundZero;
  [[maybe_unused]] constexpr auto saturation =
      O == Overflow::saturate ? __NV_SATFINITE : __NV_NOSAT;
  if constexpr (std::is_same_v<T, __half>) {
    return code_bits(__float2half_rz(x));
  } else if constexpr (std::is_same_v<T, Bf16>) {
    return code_bits(__float2bfloat16_rz(x));
  } else if constexpr (std::is_same_v<T, E8m0>) {
    return __nv_cvt_float_to_e8m0(x, __NV_SATFINITE, mode);
  } else if constexpr (std::is_same_v<T, E2m1>) {
    return __nv_cvt_float_to_fp4(x, __NV_E2M1, mode);
  } else if constexpr (rf::is_fp8_v<T>) {
    return __nv_cvt_float_to_fp8(x, saturation, std::is_same_v<T, E4m3> ? __NV_E4M3 : __NV_E5M2);
  } else {
    return __nv_cvt_float_to_fp6(x, std::is_same_v<T, E2m3> ? __NV_E2M3 : __NV_E3M2, mode);
  }
}

/// Takes 8 floats, `step` apart in their bits, and notes one whose casts disagree.
template <class T, Rounding R, Overflow O>
struct CompareWithToolkit {
  unsigned step;
  std::int64_t* wrong;

  __host__ __device__ void operator()(Index group) const {
    rf::float8 values;
    for (int i = 0; i < 8; ++i)
      values[i] = rf::exact::from_bits(static_cast<unsigned>(group * 8 + i) * step);
    const auto packed = rf::cast<rf::Pack<T, 8>, R, O>(values);
    for (int i = 0; i < 8; ++i) {
      const T scalar = rf::cast<T, R, O>(values[i]);
      const auto widened = rf::cast<float>(scalar);
      const unsigned differing = code_bits(scalar) ^ by_toolkit<T, R, O>(values[i]);
      const bool same = differing == 0 || (widened != widened && differing == 0x80);
      if (!same || code_bits(packed[i]) != code_bits(scalar)) *wrong = code_bits(values[i]);
    }
  }
};

/// All 2^32 floats on the GPU. On the host, every 2^16th, which holds all ties, and a spread.
template <class T, Rounding R = Rounding::nearest_even, Overflow O = Overflow::saturate>
void compare_with_toolkit(Place place) {
  const Buffer<std::int64_t> wrong(place, Values{-1});
  for (const unsigned step :
       place == Place::gpu ? std::vector{1U} : std::vector{65536U, 65537U, 9973U}) {
    for_each(place, (Index{1} << 29) / step, CompareWithToolkit<T, R, O>{step, wrong.data()});
  }
  EXPECT_EQ(wrong.elements()[0], -1) << typeid(T).name() << ": these are the bits of a float";
}

TEST_P(NarrowCast, FloatsToNearestAsTheToolkit) {
  compare_with_toolkit<E4m3>(place());
  compare_with_toolkit<E5m2>(place());
  compare_with_toolkit<E2m3>(place());
  compare_with_toolkit<E3m2>(place());
  compare_with_toolkit<E2m1>(place());
}

TEST_P(NarrowCast, FloatsWithoutSaturationAsTheToolkit) {
  compare_with_toolkit<E4m3, Rounding::nearest_even, Overflow::ieee>(place());
  compare_with_toolkit<E5m2, Rounding::nearest_even, Overflow::ieee>(place());
}

TEST_P(NarrowCast, FloatsTowardZeroAsTheToolkit) {
  compare_with_toolkit<__half, Rounding::toward_zero>(place());
  compare_with_toolkit<Bf16, Rounding::toward_zero>(place());
  compare_with_toolkit<E8m0, Rounding::toward_zero>(place());
  compare_with_toolkit<E2m3, Rounding::toward_zero>(place());
  compare_with_toolkit<E3m2, Rounding::toward_zero>(place());
  compare_with_toolkit<E2m1, Rounding::toward_zero>(place());
}

template <class T>
struct DecodeEach {
  const unsigned char* stream;
  float* values;

  __host__ __device__ void operator()(Index group) const {
    rf::Pack<T, 8> pack;
    memcpy(static_cast<void*>(&pack), stream + group * sizeof pack, sizeof pack);
    const auto floats = rf::cast<rf::float8>(pack);
    for (int i = 0; i < 8; ++i) values[group * 8 + i] = floats[i];
  }
};

/// The bytes count up, so every code occurs.
template <class T>
void check_decoding(Place place) {
  Values bytes(768);
  for (int i = 0; i < 768; ++i) bytes[i] = i % 256;
  const Buffer<unsigned char> stream(place, bytes);
  const Buffer<float> values(place, Index{768} * 8 / rf::Format<T>::bits);
  for_each(place, values.size() / 8, DecodeEach<T>{stream.data(), values.data()});
  for (double& byte : bytes) byte = value_of(from_bits<E8m0>(static_cast<unsigned>(byte)));
  EXPECT_TRUE(identical(values.values(), std::is_same_v<T, E8m0>
                                             ? bytes
                                             : unpack(stream.elements(), 8, code_of<T>())));
}

TEST_P(NarrowCast, EveryCodeDecodes) {
  check_decoding<E2m3>(place());
  check_decoding<E3m2>(place());
  check_decoding<E2m1>(place());
  check_decoding<E8m0>(place());
  check_decoding<rf::int4b>(place());
  check_decoding<rf::uint4b>(place());
}

/// Gives each input's cast in each of the three modes, as floats.
template <class From, class T>
struct RoundEach {
  const From* inputs;
  float* results;

  __host__ __device__ void operator()(Index i) const {
    const From x = inputs[i];
    results[3 * i] = rf::cast<float>(rf::cast<T>(x));
    results[3 * i + 1] = rf::cast<float>(rf::cast<T, Rounding::toward_zero>(x));
    results[3 * i + 2] =
        rf::cast<float>(rf::cast_stochastically<T>(x, static_cast<std::uint16_t>(i)));
  }
};

/// Each run of 2^16 inputs meets every noise: the first holds specials, and the others one value,
/// whose results must average to it.
Values rounding_inputs(const reference::Code& code) {
  Values inputs = random_values(65536, 1);
  const double specials[] = {0,
                             -0.0,
                             reference::nan,
                             reference::infinity,
                             -reference::infinity,
                             1,
                             reference::f32.largest,
                             code.largest(),
                             -code.largest() * 1.001,
                             0x1p-149};
  for (int i = 0; i < 65536; ++i) {
    inputs[i] = i % 3 == 0 ? specials[i / 3 % 10]
                           : std::ldexp(inputs[i], i % 300 < 150 ? i % 40 - 25 : i % 270 - 150);
  }
  for (const double value :
       {code.spacing(0) * 0.375, code.spacing(0) * 3 / 4096, code.spacing(0) * 1.25,
        code.largest() - code.spacing(code.largest()) / 8}) {
    inputs.insert(inputs.end(), 65536, code.integer() && code.lowest == 0 ? value : -value);
  }
  return inputs;
}

void check_rounded(const reference::Code& code, const Values& inputs, const Values& results) {
  Values expected;
  double sum = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (int mode = 0; mode < 3; ++mode) {
      expected.push_back(code.round(inputs[i], static_cast<reference::Rounding>(mode), i % 65536));
    }
    sum = (i % 65536 == 0 ? 0 : sum) + results[3 * i + 2];
    if (i > 65536 && i % 65536 == 65535) {
      EXPECT_EQ(sum / 65536, inputs[i]);
    }
  }
  EXPECT_TRUE(identical(results, expected));
}

template <class From, class... Ts>
void check_roundings(Place place) {
  const auto check = [&](auto functor, const reference::Code& code) {
    const Buffer<From> inputs(place, rounding_inputs(code));
    const Buffer<float> results(place, 3 * inputs.size());
    for_each(place, inputs.size(), decltype(functor){inputs.data(), results.data()});
    SCOPED_TRACE(typeid(functor).name());
    check_rounded(code, inputs.values(), results.values());
  };
  (check(RoundEach<From, Ts>{}, code_of<Ts>()), ...);
}

TEST_P(NarrowCast, EveryRoundingOfFloatsIsRightAndStochasticOnesUnbiased) {
  check_roundings<float, Bf16, __half, E4m3, E5m2, E2m3, E3m2, E2m1, std::int8_t, std::uint8_t,
                  rf::int4b, rf::uint4b>(place());
}

TEST_P(NarrowCast, DoublesRoundOnceInEveryMode) {
  check_roundings<double, float, __half, E2m1, std::int8_t>(place());
}

/// Whole words of codes, and a rest.
template <class T>
struct RoundPacks {
  static constexpr int size = 11;

  const float* inputs;
  float* results;

  __host__ __device__ void operator()(Index pack) const {
    rf::Noise<size> noise;
    for (int i = 0; i < size; ++i) noise[i] = static_cast<std::uint16_t>(pack * size + i);
    const auto codes = rf::cast_stochastically<rf::Pack<T, size>>(
        rf::load_pack<size>(inputs + pack * size), noise);
    rf::store_pack(results + pack * size, rf::cast<rf::Pack<float, size>>(codes));
  }
};

template <class T>
void check_packs(Place place) {
  constexpr int size = RoundPacks<T>::size;
  constexpr Index packs = 5000;
  Values values = rounding_inputs(code_of<T>());
  values.resize(packs * size);
  std::vector<float> floats = elements_of<float>(values);
  floats[1] = from_bits<float>(0xFFFFFFFFU);
  const Buffer<float> inputs(place, packs * size);
  inputs.write(floats);
  const Buffer<float> results(place, inputs.size());
  for_each(place, packs, RoundPacks<T>{inputs.data(), results.data()});
  Values expected = inputs.values();
  for (std::size_t i = 0; i < expected.size(); ++i)
    expected[i] = code_of<T>().round(expected[i], reference::Rounding::stochastic, i);
  EXPECT_TRUE(identical(results.values(), expected));
}

TEST_P(NarrowCast, PackedCodesRoundStochasticallyAtEveryPlace) {
  check_packs<E2m1>(place());
  check_packs<E2m3>(place());
  check_packs<E3m2>(place());
}

TEST(NarrowPacks, HoldABitStream) {
  rf::Pack<E2m3, 8> pack{};
  static_assert(sizeof pack == 6 && sizeof(rf::Pack<rf::int4b, 8>) == 4);
  pack[2] = from_bits<E2m3>(0x3F);
  pack[5] = pack[2];
  pack[2] = from_bits<E2m3>(0x21);
  EXPECT_EQ(bits_of(pack), (0x21ULL << 12U) + (0x3FULL << 30U));
  EXPECT_EQ(bits_of(rf::cast<rf::Pack<rf::int4b, 3>>(int3{1, -2, 100})), 0x7E1U);
  EXPECT_EQ(bits_of(rf::cast<rf::Pack<E2m1, 4>>(-1.0F)), 0xAAAAU);
  const float4 values{0.5F, -1, 3, 100};
  EXPECT_EQ(bits_of(rf::cast<__nv_fp4x4_e2m1>(values)), bits_of(__nv_fp4x4_e2m1(values)));
  EXPECT_EQ(bits_of(rf::cast<__nv_fp6x4_e3m2>(values)), bits_of(__nv_fp6x4_e3m2(values)));
  EXPECT_EQ(rf::cast<float4>(__nv_fp6x4_e3m2(values)).w, 28);
  for (const float value : {0.0F, 0x1.7p-127F, 0x1.8p-127F, 1.49F, -1.5F, INFINITY}) {
    const double nearest = std::exp2(std::floor(std::log2(std::fabs(value) / 0.75)));
    EXPECT_EQ(value_of(rf::cast<E8m0>(value)), std::clamp(nearest, 0x1p-127, 0x1p127)) << value;
  }
}

}  // namespace

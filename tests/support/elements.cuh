// Moves values between CUDA's element types and doubles, through the reference formats.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#include "../reference/formats.h"
#include "../reference/operations.h"

namespace support {

using reference::Values;
using Bf16 = __nv_bfloat16;
using E4m3 = __nv_fp8_e4m3;
using E5m2 = __nv_fp8_e5m2;
using E8m0 = __nv_fp8_e8m0;
using E2m3 = __nv_fp6_e2m3;
using E3m2 = __nv_fp6_e3m2;
using E2m1 = __nv_fp4_e2m1;

template <class T>
reference::Format format_of() {
  if constexpr (std::is_same_v<T, __half>) return reference::f16;
  if constexpr (std::is_same_v<T, Bf16>) return reference::bf16;
  if constexpr (std::is_same_v<T, E4m3>) return reference::e4m3;
  if constexpr (std::is_same_v<T, E5m2>) return reference::e5m2;
  if constexpr (std::is_same_v<T, E2m3>) return reference::e2m3;
  if constexpr (std::is_same_v<T, E3m2>) return reference::e3m2;
  if constexpr (std::is_same_v<T, E2m1>) return reference::e2m1;
  return reference::f32;
}

template <class T>
std::uint64_t bits_of(const T& element) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, static_cast<const void*>(&element), sizeof element);
  return bits;
}

template <class T>
T from_bits(std::uint64_t bits) {
  T element;
  std::memcpy(static_cast<void*>(&element), &bits, sizeof element);
  return element;
}

template <class T>
double value_of(const T& element) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<double>(element);
  } else if constexpr (std::is_same_v<T, E8m0>) {
    return element.__x == 255 ? reference::nan : std::ldexp(1.0, element.__x - 127);
  } else {
    return reference::decode(format_of<T>(), static_cast<std::uint32_t>(bits_of(element)));
  }
}

template <class T>
Values values_of(const std::vector<T>& elements) {
  Values values;
  values.reserve(elements.size());
  for (const T& element : elements) values.push_back(value_of(element));
  return values;
}

template <class T>
std::vector<T> elements_of(const Values& values) {
  std::vector<T> elements;
  elements.reserve(values.size());
  for (const double value : values) {
    if constexpr (std::is_arithmetic_v<T>) {
      elements.push_back(static_cast<T>(value));
    } else {
      elements.push_back(from_bits<T>(reference::encode(format_of<T>(), value)));
    }
  }
  return elements;
}

}  // namespace support

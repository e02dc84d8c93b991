// Run-time element types. Host only.
#pragma once

#include <cstdint>
#include <cstdio>
#include <iterator>
#include <type_traits>

#include "../core/config.cuh"
#include "../core/status.cuh"
#include "format.cuh"

ROWFUSE_NAMESPACE_BEGIN

/// The values are stable: new types are added at the end.
// NOLINTNEXTLINE(performance-enum-size): a tag cast from any int must stay unknown, not wrap.
enum class DType : int {
  f32,
  f64,
  f16,
  bf16,
  e4m3,
  e5m2,
  i8,
  u8,
  i16,
  u16,
  i32,
  u32,
  i64,
  u64,
  e8m0,
  e2m3,
  e3m2,
  e2m1,
  i4,
  u4
};

/// Carries a type into a generic lambda.
template <class T>
struct TypeTag {
  using type = T;
};

namespace detail {

template <class... Ts>
struct TypeList {};

// Both lists follow the order of DType.
using DTypes = TypeList<float, double, __half, __nv_bfloat16, __nv_fp8_e4m3, __nv_fp8_e5m2,
                        std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t,
                        std::uint32_t, std::int64_t, std::uint64_t, __nv_fp8_e8m0, __nv_fp6_e2m3,
                        __nv_fp6_e3m2, __nv_fp4_e2m1, int4b, uint4b>;
inline constexpr const char* dtype_names[] = {"f32",  "f64",  "f16",  "bf16", "e4m3", "e5m2", "i8",
                                              "u8",   "i16",  "u16",  "i32",  "u32",  "i64",  "u64",
                                              "e8m0", "e2m3", "e3m2", "e2m1", "i4",   "u4"};

template <class T, class... Ts>
constexpr DType find_dtype(TypeList<Ts...> /*types*/) {
  static_assert((std::is_same_v<T, Ts> || ...), "rowfuse: this type has no DType");
  int index = 0;
  static_cast<void>(((std::is_same_v<T, Ts> || (++index, false)) || ...));
  return static_cast<DType>(index);
}

}  // namespace detail

template <class T>
inline constexpr DType dtype_of = detail::find_dtype<std::remove_cv_t<T>>(detail::DTypes{});

inline const char* dtype_name(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  return index < std::size(detail::dtype_names) ? detail::dtype_names[index] : "unknown";
}

/// Calls `body(TypeTag<T>{})` for the `T` among `Ts` that `dtype` names, and refuses any other.
/// `body` returns a Status or nothing.
template <class... Ts, class Body>
Status dispatch(DType dtype, Body&& body) {
  static_assert(sizeof...(Ts) > 0, "rowfuse: list the types, as in dispatch<float, __half>(...)");
  Status status;
  const auto call_if_named = [&](auto tag) {
    if (dtype != dtype_of<typename decltype(tag)::type>) return false;
    if constexpr (std::is_void_v<decltype(body(tag))>) {
      body(tag);
    } else {
      status = body(tag);
    }
    return true;
  };
  if ((call_if_named(TypeTag<Ts>{}) || ...)) return status;

  char accepted[sizeof...(Ts) * sizeof " unknown"] = {};
  std::size_t used = 0;
  for (const DType each : {dtype_of<Ts>...}) {
    used += std::snprintf(accepted + used, sizeof accepted - used, " %s", dtype_name(each));
  }
  return Status::failure(StatusCode::unsupported, "dtype", "%s (tag %d) is not one of:%s",
                         dtype_name(dtype), static_cast<int>(dtype), accepted);
}

ROWFUSE_NAMESPACE_END

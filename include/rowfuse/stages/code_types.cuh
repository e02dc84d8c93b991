// The types of codes and scales that quantizers and their sources take.
#pragma once

#include <cuda/std/cstdint>
#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../core/scale_layout.cuh"
#include "../core/views.cuh"
#include "../numeric/format.cuh"
#include "options.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class T, class... Ts>
inline constexpr bool is_one_of = (::cuda::std::is_same_v<T, Ts> || ...);

inline constexpr int mx_group_cols = 32;
inline constexpr int nvfp4_group_cols = 16;

/// The element type of a view, const included; void for anything else.
template <class View>
struct Viewed {
  using type = void;
};
template <class T>
struct Viewed<Matrix<T>> {
  using type = T;
};
template <class T>
struct Viewed<PerGroup<T>> {
  using type = T;
};
template <class View>
using ElementOf = ::cuda::std::remove_const_t<typename Viewed<View>::type>;

/// Unsigned codes need zero points; without that rule, a buffer of FP8 bytes would pass for them.
template <class Codes, bool Written, class... Options>
ROWFUSE_HOST_DEVICE constexpr bool check_codes() {
  using Code = ElementOf<Codes>;
  constexpr bool shifted = has_option<option::zero_points, Options...>;
  constexpr bool is_signed = is_one_of<Code, ::cuda::std::int8_t, int4b>;
  constexpr bool is_unsigned = is_one_of<Code, ::cuda::std::uint8_t, uint4b>;
  constexpr bool is_float =
      is_one_of<Code, __nv_fp8_e4m3, __nv_fp8_e5m2, __nv_fp6_e2m3, __nv_fp6_e3m2, __nv_fp4_e2m1>;
  constexpr bool valid = is_matrix<Codes> && (is_signed || (shifted ? is_unsigned : is_float)) &&
                         !(Written && ::cuda::std::is_const_v<typename Viewed<Codes>::type>);
  static_assert(valid || shifted,
                "rowfuse: codes must be an rf::matrix of FP8, FP6, FP4, int8_t or int4b, non-const "
                "in a quantizer; view a buffer of bytes with .as<__nv_fp8_e4m3>()");
  static_assert(valid || !shifted,
                "rowfuse: with zero points, codes must be an rf::matrix of 8- or 4-bit integers, "
                "non-const in a quantizer");
  return valid;
}

template <int Cols>
ROWFUSE_HOST_DEVICE constexpr bool check_group_cols() {
  constexpr bool valid = Cols == 32 || Cols == 64 || Cols == 128;
  static_assert(valid, "rowfuse: a group has 32, 64 or 128 columns");
  return valid;
}

/// Whether `Scales` is a PerGroup of one of `Ts`.
template <class Scales, bool Written, class... Ts>
ROWFUSE_HOST_DEVICE constexpr bool check_group_scales() {
  constexpr bool valid =
      is_one_of<Scales, PerGroup<Ts>...> || (!Written && is_one_of<Scales, PerGroup<const Ts>...>);
  static_assert(valid,
                "rowfuse: scales must be an rf::per_group, non-const in a quantizer: of float or "
                "E8M0 for groups, float for blocks, E8M0 for MX, E4M3 for NVFP4, and int32_t for "
                "zero points");
  return valid;
}

template <class Codes>
ROWFUSE_HOST_DEVICE constexpr bool check_nvfp4_codes() {
  constexpr bool valid = ::cuda::std::is_same_v<ElementOf<Codes>, __nv_fp4_e2m1>;
  static_assert(valid, "rowfuse: NVFP4 codes must be an rf::matrix of __nv_fp4_e2m1");
  return valid;
}

template <class Scale>
ROWFUSE_HOST_DEVICE constexpr bool check_tensor_scale() {
  constexpr bool valid =
      has_format_v<Scale> || is_one_of<Scale, PerTensor<float>, PerTensor<const float>>;
  static_assert(valid,
                "rowfuse: a tensor scale is a number, an rf::per_tensor of float or, in a "
                "quantizer, rf::computed(view)");
  return valid;
}

/// A buffer of scales for the groups of `codes`; None stays None.
template <int Rows, int Cols, class T, class Codes>
ROWFUSE_HOST_DEVICE GroupView<T, Rows, Cols> groups_of(const PerGroup<T>& scales,
                                                       const Codes& codes) {
  return {scales, codes.rows(), codes.cols()};
}

template <int Rows, int Cols, class Codes>
ROWFUSE_HOST_DEVICE None groups_of(None /*scales*/, const Codes& /*codes*/) {
  return {};
}

template <class... Options>
using ZeroPointsOf = decltype(find_option<option::zero_points>(::cuda::std::declval<Options>()...));

/// Whether the options' zero points, if any, suit groups.
template <bool Written, class... Options>
ROWFUSE_HOST_DEVICE constexpr bool check_group_zero_points() {
  if constexpr (has_option<option::zero_points, Options...>) {
    return check_group_scales<ZeroPointsOf<Options...>, Written, ::cuda::std::int32_t>();
  } else {
    return true;
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

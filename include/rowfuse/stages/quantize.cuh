// Quantizers. One convention holds for all: x is about code * scale.
#pragma once

#include <cuda/std/cstdint>
#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../core/views.cuh"
#include "../numeric/cast.cuh"
#include "../numeric/divisor.cuh"
#include "../numeric/exact.cuh"
#include "../numeric/statistics.cuh"
#include "operand.cuh"
#include "transform.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

inline constexpr float min_scale = 0x1p-126F;

/// peak / Q, at least `min_scale`; NaN if `peak` is NaN or Inf.
template <class Code>
ROWFUSE_HOST_DEVICE float scale_for(float peak) {
  // Q is a small integer, so the correction is exact down to the smallest peaks.
  constexpr auto largest_code = static_cast<float>(Format<Code>::max);
  return exact::maximum(corrected_quotient(peak, largest_code, 1.0F / largest_code), min_scale);
}

template <class Code, class Scale>
struct QuantizeStatic : Stage {
  static constexpr const char* name = "quantize_static";
  static constexpr bool is_sink = true;

  Matrix<Code> codes;
  Scale scale;

  ROWFUSE_HOST_DEVICE static constexpr const char* buffer_name(int index) {
    return index == 0 ? "scale" : "codes";
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto operands() const { return tuple_of(scale); }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto outputs() const { return tuple_of(codes); }
  [[nodiscard]] ROWFUSE_HOST_DEVICE Problem problem() const {
    if constexpr (::cuda::std::is_same_v<Scale, float>) {
      const bool usable = scale >= min_scale && scale <= Format<float>::max;
      if (!usable) return {"scale", "must be finite and at least 2^-126"};
    }
    return {};
  }

  template <class Scales>
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto map(NoState /*state*/, const float8& values,
                                             const Scales& scales) const {
    if constexpr (varies_by_column<Scale>) {
      const auto divide = [](float value, float by) { return StaticDivisor(by)(value); };
      return cast_pack<Code>(map_elements(divide, values, cast_pack<float>(scales)));
    } else {
      return cast_pack<Code>(map_elements(StaticDivisor(cast_scalar<float>(scales[0])), values));
    }
  }
};

template <class Code>
struct QuantizePerRow : Stage {
  static constexpr const char* name = "quantize_per_row";
  static constexpr bool reduces = true;
  static constexpr bool is_sink = true;

  Matrix<Code> codes;
  PerRow<float> scales;

  ROWFUSE_HOST_DEVICE static constexpr const char* buffer_name(int index) {
    return index == 0 ? "codes" : "scales";
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto outputs() const { return tuple_of(codes, scales); }

  template <class Row>
  ROWFUSE_HOST_DEVICE DynamicDivisor reduce(Row& row) const {
    const float scale = scale_for<Code>(row.all_reduce(AbsMax{}));
    row.store(scales, scale);
    return DynamicDivisor(scale);
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE auto map(const DynamicDivisor& divisor,
                                             const float8& values) const {
    return cast_pack<Code>(map_elements(divisor, values));
  }
};

template <class Codes>
ROWFUSE_HOST_DEVICE constexpr bool check_codes() {
  constexpr bool valid = ::cuda::std::is_same_v<Codes, Matrix<__nv_fp8_e4m3>> ||
                         ::cuda::std::is_same_v<Codes, Matrix<__nv_fp8_e5m2>>;
  static_assert(valid,
                "rowfuse: codes must be an rf::matrix of non-const __nv_fp8_e4m3 or __nv_fp8_e5m2; "
                "view a buffer of bytes with .as<__nv_fp8_e4m3>()");
  return valid;
}

}  // namespace detail

/// Writes code = round(value / scale), saturating, and passes the values on. The scale is a number,
/// or a view such as `per_tensor(pointer)` that the kernel reads.
template <class Codes, class Scale>
ROWFUSE_HOST_DEVICE auto quantize_static([[maybe_unused]] const Codes& codes,
                                         [[maybe_unused]] const Scale& scale) {
  if constexpr (!detail::check_codes<Codes>()) {
    return detail::InvalidStage{};
  } else if constexpr (detail::check_operands<Scale>()) {
    return detail::QuantizeStatic<typename Codes::value_type, detail::OperandOf<Scale>>{
        {}, codes, detail::as_operand(scale)};
  } else {
    return detail::InvalidStage{};
  }
}

/// Writes each row's scale = largest magnitude / largest code, and code = round(value / scale).
/// Passes the values on.
template <class Codes, class Scales>
ROWFUSE_HOST_DEVICE auto quantize_per_row([[maybe_unused]] const Codes& codes,
                                          [[maybe_unused]] const Scales& scales) {
  constexpr bool float_per_row = ::cuda::std::is_same_v<Scales, PerRow<float>>;
  if constexpr (!float_per_row) {
    static_assert(float_per_row, "rowfuse: scales must be an rf::per_row of non-const float");
    return detail::InvalidStage{};
  } else if constexpr (detail::check_codes<Codes>()) {
    return detail::QuantizePerRow<typename Codes::value_type>{{}, codes, scales};
  } else {
    return detail::InvalidStage{};
  }
}

ROWFUSE_NAMESPACE_END

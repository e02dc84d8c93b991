// Sources that decode what the quantizers wrote: (code - zero point) * scale.
#pragma once

#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../core/scale_layout.cuh"
#include "../core/stage.cuh"
#include "../core/views.cuh"
#include "../numeric/cast.cuh"
#include "../numeric/exact.cuh"
#include "code_types.cuh"
#include "operand.cuh"
#include "options.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// `ZeroPoints` and NVFP4's `BlockScales` may be None.
template <class Code, class Scales, class ZeroPoints, class BlockScales>
struct Dequantize : Stage {
  static constexpr const char* name = "dequantize";
  static constexpr bool is_source = true;
  static constexpr bool decodes = true;

  Matrix<const Code> codes;
  Scales scales;
  ZeroPoints zero_points;
  BlockScales block_scales;

  ROWFUSE_HOST_DEVICE static constexpr const char* buffer_name(int index) {
    constexpr const char* names[] = {
        "codes", ::cuda::std::is_same_v<BlockScales, None> ? "scales" : "tensor scale",
        "zero points", "scales"};
    return names[index];
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto operands() const {
    return tuple_of(codes, scales, zero_points, block_scales);
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE Problem problem() const {
    if constexpr (::cuda::std::is_same_v<Scales, float>) {
      if (!exact::is_finite(scales)) return {"scale", "must be finite"};
    }
    return {};
  }

  template <class Scale, class ZeroPoint, class BlockScale>
  [[nodiscard]] ROWFUSE_HOST_DEVICE float8
  map(NoState /*state*/, const float8& /*values*/, const Pack<Code, pack_size>& loaded,
      const Scale& scale, [[maybe_unused]] const ZeroPoint& zero_point,
      [[maybe_unused]] const BlockScale& block_scale) const {
    float8 values = cast_pack<float>(loaded);
    ROWFUSE_UNROLL
    for (int i = 0; i < pack_size; ++i) {
      float& value = values[i];
      if constexpr (!::cuda::std::is_same_v<ZeroPoints, None>) {
        value = exact::add(value, exact::negate(cast_scalar<float>(zero_point[i])));
      }
      if constexpr (!::cuda::std::is_same_v<BlockScales, None>) {
        value = exact::mul(value, cast_scalar<float>(block_scale[i]));
      }
      const auto factor = cast_scalar<float>(scale[i]);
      const bool finite = exact::is_finite(factor) &&
                          (!::cuda::std::is_same_v<Code, __nv_fp8_e5m2> || exact::is_finite(value));
      value = exact::saturate(exact::mul(value, factor),
                              finite ? Format<float>::max : exact::from_bits(0x7F800000U));
    }
    return values;
  }
};

template <class Codes, class Scales, class ZeroPoints, class BlockScales = None>
ROWFUSE_HOST_DEVICE Dequantize<ElementOf<Codes>, Scales, ZeroPoints, BlockScales> decoder(
    const Codes& codes, const Scales& scales, const ZeroPoints& zero_points,
    const BlockScales& block_scales = {}) {
  return {{}, codes, scales, zero_points, block_scales};
}

/// A view as an operand. Like the quantizers, it takes a `per_row` view that is too long.
template <class View>
ROWFUSE_HOST_DEVICE auto decoding_operand(const View& view, [[maybe_unused]] Index rows) {
  if constexpr (::cuda::std::is_same_v<View, None>) {
    return view;
  } else {
    return as_operand(view);
  }
}

template <class T>
ROWFUSE_HOST_DEVICE PerRow<const T> decoding_operand(const PerRow<T>& view, Index rows) {
  return {view.data(), view.size() > rows ? rows : view.size()};
}

template <class Codes, class... Options>
ROWFUSE_HOST_DEVICE constexpr bool check_decoder() {
  return check_options<option::zero_points, Options...>() &&
         check_codes<Codes, false, Options...>();
}

template <int Rows, int Cols, class Scales, class Codes>
ROWFUSE_HOST_DEVICE auto read_groups(const Scales& scales, const Codes& codes) {
  if constexpr (::cuda::std::is_same_v<Scales, None>) {
    return scales;
  } else {
    return groups_of<Rows, Cols>(PerGroup<const typename Scales::value_type>(scales), codes);
  }
}

}  // namespace detail

/// The source for static, per-tensor and per-row codes. `scale` is a number or a view, and so is
/// the argument of the option `zero_points`.
template <class Codes, class Scale, class... Options>
ROWFUSE_HOST_DEVICE auto dequantize([[maybe_unused]] const Codes& codes,
                                    [[maybe_unused]] const Scale& scale,
                                    [[maybe_unused]] const Options&... options) {
  using namespace detail;
  using ZeroPoints = ::cuda::std::conditional_t<has_option<option::zero_points, Options...>,
                                                ZeroPointsOf<Options...>, float>;
  if constexpr (check_decoder<Codes, Options...>() && check_operands<Scale, ZeroPoints>()) {
    return decoder(codes, decoding_operand(scale, codes.rows()),
                   decoding_operand(find_option<option::zero_points>(options...), codes.rows()));
  } else {
    return InvalidStage{};
  }
}

template <int Cols, class Codes, class Scales, class... Options>
ROWFUSE_HOST_DEVICE auto dequantize_per_group([[maybe_unused]] const Codes& codes,
                                              [[maybe_unused]] const Scales& scales,
                                              [[maybe_unused]] const Options&... options) {
  using namespace detail;
  if constexpr (check_group_cols<Cols>() && check_decoder<Codes, Options...>() &&
                check_group_scales<Scales, false, float, __nv_fp8_e8m0>() &&
                check_group_zero_points<false, Options...>()) {
    return decoder(codes, read_groups<1, Cols>(scales, codes),
                   read_groups<1, Cols>(find_option<option::zero_points>(options...), codes));
  } else {
    return InvalidStage{};
  }
}

template <class Codes, class Scales>
ROWFUSE_HOST_DEVICE auto dequantize_per_block([[maybe_unused]] const Codes& codes,
                                              [[maybe_unused]] const Scales& scales) {
  using namespace detail;
  if constexpr (check_decoder<Codes>() && check_group_scales<Scales, false, float>()) {
    return decoder(codes, read_groups<block_side, block_side>(scales, codes), None{});
  } else {
    return InvalidStage{};
  }
}

template <class Codes, class Scales>
ROWFUSE_HOST_DEVICE auto dequantize_mx([[maybe_unused]] const Codes& codes,
                                       [[maybe_unused]] const Scales& scales) {
  if constexpr (detail::check_group_scales<Scales, false, __nv_fp8_e8m0>()) {
    return dequantize_per_group<detail::mx_group_cols>(codes, scales);
  } else {
    return detail::InvalidStage{};
  }
}

/// `tensor_scale` is a number or a `per_tensor` view.
template <class Codes, class Scales, class TensorScale>
ROWFUSE_HOST_DEVICE auto dequantize_nvfp4([[maybe_unused]] const Codes& codes,
                                          [[maybe_unused]] const Scales& block_scales,
                                          [[maybe_unused]] const TensorScale& tensor_scale) {
  using namespace detail;
  if constexpr (check_nvfp4_codes<Codes>() && check_group_scales<Scales, false, __nv_fp8_e4m3>() &&
                check_tensor_scale<TensorScale>()) {
    return decoder(codes, as_operand(tensor_scale), None{},
                   read_groups<1, nvfp4_group_cols>(block_scales, codes));
  } else {
    return InvalidStage{};
  }
}

ROWFUSE_NAMESPACE_END

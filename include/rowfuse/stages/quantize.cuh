// Quantizers. Each writes codes with x about (code - zero point) * scale, and passes the values on.
// stages/options.cuh has their options.
#pragma once

#include <cuda/std/cstdint>
#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../core/scale_layout.cuh"
#include "../core/stage.cuh"
#include "../core/views.cuh"
#include "code_types.cuh"
#include "operand.cuh"
#include "options.cuh"
#include "quantizer_stages.cuh"
#include "rounder.cuh"
#include "scale_rules.cuh"

ROWFUSE_NAMESPACE_BEGIN

/// A tensor scale that the call computes and writes.
struct Computed {
  PerTensor<float> scale;
};

ROWFUSE_HOST_DEVICE Computed computed(const PerTensor<float>& scale) { return {scale}; }

namespace detail {

/// With zero points, only the rounding can be chosen too.
template <class Codes, unsigned Allowed, class... Options>
ROWFUSE_HOST_DEVICE constexpr bool check_quantizer() {
  constexpr unsigned allowed = has_option<option::zero_points, Options...>
                                   ? Allowed & (option::rounding | option::zero_points)
                                   : Allowed;
  if constexpr (check_codes<Codes, true, Options...>()) {
    return check_narrowing<ElementOf<Codes>, allowed, Options...>();
  } else {
    return false;
  }
}

template <class Code, class... Options>
ROWFUSE_HOST_DEVICE CodeSink<Code, RounderFor<Options...>> code_sink(const Matrix<Code>& codes,
                                                                     const Options&... options) {
  return {{}, codes, rounder_for(options...)};
}

template <int Cols, class Code, class Rule, class Scale, class TensorScale, class... Options>
ROWFUSE_HOST_DEVICE auto quantize_groups(const Matrix<Code>& codes, const Rule& rule,
                                         const PerGroup<Scale>& scales,
                                         const TensorScale& tensor_scale,
                                         const Options&... options) {
  auto zero_points = groups_of<1, Cols>(find_option<option::zero_points>(options...), codes);
  return QuantizeGroups<Cols, Code, RounderFor<Options...>, Rule, Scale, decltype(zero_points),
                        TensorScale>{{code_sink(codes, options...), rule,
                                      groups_of<1, Cols>(scales, codes), zero_points,
                                      tensor_scale}};
}

template <class Codes, class Scales, class... Options>
ROWFUSE_HOST_DEVICE auto quantize_shared(const Codes& codes, const Scales& scales,
                                         const Options&... options) {
  using Code = ElementOf<Codes>;
  auto rule = rule_for<Code, float>(options...);
  return QuantizeShared<Code, RounderFor<Options...>, decltype(rule), Scales>{
      code_sink(codes, options...), rule, scales};
}

}  // namespace detail

/// The scale is a number, or a view such as `per_tensor(pointer)` that the kernel reads.
template <class Codes, class Scale, class... Options>
ROWFUSE_HOST_DEVICE auto quantize_static([[maybe_unused]] const Codes& codes,
                                         [[maybe_unused]] const Scale& scale,
                                         [[maybe_unused]] const Options&... options) {
  using namespace detail;
  if constexpr (!check_quantizer<Codes, option::casting, Options...>()) {
    return InvalidStage{};
  } else if constexpr (check_operands<Scale>()) {
    return QuantizeStatic<ElementOf<Codes>, RounderFor<Options...>, OperandOf<Scale>>{
        code_sink(codes, options...), as_operand(scale)};
  } else {
    return InvalidStage{};
  }
}

/// Writes one scale = largest magnitude / largest code. The input is read twice.
template <class Codes, class Scale, class... Options>
ROWFUSE_HOST_DEVICE auto quantize_per_tensor([[maybe_unused]] const Codes& codes,
                                             [[maybe_unused]] const Scale& scale,
                                             [[maybe_unused]] const Options&... options) {
  using namespace detail;
  constexpr bool valid = ::cuda::std::is_same_v<Scale, PerTensor<float>>;
  static_assert(valid, "rowfuse: the scale must be an rf::per_tensor of non-const float");
  if constexpr (!valid) {
    return InvalidStage{};
  } else if constexpr (check_quantizer<Codes, option::float_scales, Options...>()) {
    return quantize_shared(codes, scale, options...);
  } else {
    return InvalidStage{};
  }
}

/// Writes a scale for each row.
template <class Codes, class Scales, class... Options>
ROWFUSE_HOST_DEVICE auto quantize_per_row([[maybe_unused]] const Codes& codes,
                                          [[maybe_unused]] const Scales& scales,
                                          [[maybe_unused]] const Options&... options) {
  using namespace detail;
  using ZeroPoints = ZeroPointsOf<Options...>;
  constexpr bool valid = ::cuda::std::is_same_v<Scales, PerRow<float>> &&
                         is_one_of<ZeroPoints, None, PerRow<::cuda::std::int32_t>>;
  static_assert(valid,
                "rowfuse: scales must be an rf::per_row of non-const float, and zero points one of "
                "int32_t");
  if constexpr (!valid) {
    return InvalidStage{};
  } else if constexpr (check_quantizer<Codes, option::float_scales | option::zero_points,
                                       Options...>()) {
    auto rule = rule_for<ElementOf<Codes>, float>(options...);
    return QuantizePerRow<ElementOf<Codes>, RounderFor<Options...>, decltype(rule), ZeroPoints>{
        {code_sink(codes, options...),
         rule,
         scales,
         find_option<option::zero_points>(options...),
         {}}};
  } else {
    return InvalidStage{};
  }
}

/// Writes a scale for each `Cols` columns of a row: a float, or E8M0 as in `quantize_mx`.
template <int Cols, class Codes, class Scales, class... Options>
ROWFUSE_HOST_DEVICE auto quantize_per_group([[maybe_unused]] const Codes& codes,
                                            [[maybe_unused]] const Scales& scales,
                                            [[maybe_unused]] const Options&... options) {
  using namespace detail;
  constexpr unsigned allowed = ::cuda::std::is_same_v<ElementOf<Scales>, float>
                                   ? option::float_scales | option::zero_points
                                   : option::casting | option::clamp_peak | option::ocp_rule;
  if constexpr (!check_group_cols<Cols>() ||
                !check_group_scales<Scales, true, float, __nv_fp8_e8m0>() ||
                !check_group_zero_points<true, Options...>()) {
    return InvalidStage{};
  } else if constexpr (check_quantizer<Codes, allowed, Options...>()) {
    return quantize_groups<Cols>(codes, rule_for<ElementOf<Codes>, ElementOf<Scales>>(options...),
                                 scales, None{}, options...);
  } else {
    return InvalidStage{};
  }
}

/// Writes a float scale for each block of 128 x 128. After a norm, or beside another computed
/// scale, the input is read twice.
template <class Codes, class Scales, class... Options>
ROWFUSE_HOST_DEVICE auto quantize_per_block([[maybe_unused]] const Codes& codes,
                                            [[maybe_unused]] const Scales& scales,
                                            [[maybe_unused]] const Options&... options) {
  using namespace detail;
  if constexpr (!check_group_scales<Scales, true, float>()) {
    return InvalidStage{};
  } else if constexpr (check_quantizer<Codes, option::float_scales, Options...>()) {
    return quantize_shared(codes, groups_of<block_side, block_side>(scales, codes), options...);
  } else {
    return InvalidStage{};
  }
}

/// MXFP8, MXFP6 or MXFP4: an E8M0 scale for each 32 columns, rounded up so that nothing clips.
template <class Codes, class Scales, class... Options>
ROWFUSE_HOST_DEVICE auto quantize_mx([[maybe_unused]] const Codes& codes,
                                     [[maybe_unused]] const Scales& scales,
                                     [[maybe_unused]] const Options&... options) {
  if constexpr (detail::check_group_scales<Scales, true, __nv_fp8_e8m0>()) {
    return quantize_per_group<detail::mx_group_cols>(codes, scales, options...);
  } else {
    return detail::InvalidStage{};
  }
}

/// NVFP4: an E4M3 scale for each 16 columns, under a tensor scale. That is a number or a
/// `per_tensor` view to read, or `computed(view)`, for which the input is read twice.
template <class Codes, class Scales, class TensorScale, class... Options>
ROWFUSE_HOST_DEVICE auto quantize_nvfp4([[maybe_unused]] const Codes& codes,
                                        [[maybe_unused]] const Scales& block_scales,
                                        [[maybe_unused]] const TensorScale& tensor_scale,
                                        [[maybe_unused]] const Options&... options) {
  using namespace detail;
  constexpr bool is_computed = ::cuda::std::is_same_v<TensorScale, Computed>;
  [[maybe_unused]] const Nvfp4Rule<has_option<option::normal_block_scales, Options...>> rule{};
  if constexpr (!check_nvfp4_codes<Codes>() || !check_group_scales<Scales, true, __nv_fp8_e4m3>() ||
                !check_tensor_scale<
                    ::cuda::std::conditional_t<is_computed, float, TensorScale>>()) {
    return InvalidStage{};
  } else if constexpr (!check_quantizer<Codes, option::rounding | option::normal_block_scales,
                                        Options...>()) {
    return InvalidStage{};
  } else if constexpr (is_computed) {
    return quantize_groups<nvfp4_group_cols>(codes, rule, block_scales, tensor_scale.scale,
                                             options...);
  } else {
    return quantize_groups<nvfp4_group_cols>(codes, rule, block_scales, as_operand(tensor_scale),
                                             options...);
  }
}

ROWFUSE_NAMESPACE_END

// A stage for each kind of scope. With a scale rule, a code type, a rounder and a scale layout, it
// is a quantizer: x is about (code - zero point) * scale.
#pragma once

#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../core/views.cuh"
#include "../numeric/cast.cuh"
#include "../numeric/divisor.cuh"
#include "rounder.cuh"
#include "scale_rules.cuh"
#include "transform.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class Code, class Round>
struct CodeSink : Stage {
  static constexpr bool is_sink = true;

  Matrix<Code> codes;
  Round rounder;

  template <class Encoder, class Bits>
  ROWFUSE_HOST_DEVICE static Pack<Code, pack_size> encode(const Encoder& encoder,
                                                          const float8& values, const Bits& noise) {
    const float8 quotients = map_elements(encoder, values);
    if constexpr (::cuda::std::is_same_v<Encoder, ShiftedDivisor>) {
      return cast_pack<Code>(Round::round_and_add(quotients, noise, encoder.zero_point));
    } else {
      return Round::template narrow<Code>(quotients, noise);
    }
  }
};

/// The scale is given.
template <class Code, class Round, class Scale>
struct QuantizeStatic : CodeSink<Code, Round> {
  static constexpr const char* name = "quantize_static";

  Scale scale;

  ROWFUSE_HOST_DEVICE static constexpr const char* buffer_name(int index) {
    return index == 0 ? "scale" : "codes";
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto operands() const {
    return tuple_of(scale, this->rounder.noise);
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto outputs() const { return tuple_of(this->codes); }
  [[nodiscard]] ROWFUSE_HOST_DEVICE Problem problem() const {
    if constexpr (::cuda::std::is_same_v<Scale, float>) {
      const bool usable = scale >= min_scale && scale <= Format<float>::max;
      if (!usable) return {"scale", "must be finite and at least 2^-126"};
    }
    return {};
  }

  template <class Scales, class Bits>
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto map(NoState /*state*/, const float8& values,
                                             const Scales& scales, const Bits& noise) const {
    if constexpr (varies_by_column<Scale>) {
      const auto divide = [](float value, float by) { return StaticDivisor(by)(value); };
      return Round::template narrow<Code>(map_elements(divide, values, cast_pack<float>(scales)),
                                          noise);
    } else {
      return this->encode(StaticDivisor(cast_scalar<float>(scales[0])), values, noise);
    }
  }
};

/// A scope within a row. `Scales` and `ZeroPoints` have an element for each; `ZeroPoints` and
/// `TensorScale` may be None.
template <class Code, class Round, class Rule, class Scales, class ZeroPoints, class TensorScale>
struct QuantizeScope : CodeSink<Code, Round> {
  Rule rule;
  Scales scales;
  ZeroPoints zero_points;
  TensorScale tensor_scale;

  ROWFUSE_HOST_DEVICE static constexpr const char* buffer_name(int index) {
    constexpr const char* names[] = {"tensor scale", nullptr, "codes", "scales", "zero points"};
    return names[index];
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto operands() const {
    return tuple_of(tensor_scale, this->rounder.noise);
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto outputs() const {
    return tuple_of(this->codes, scales, zero_points);
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE Problem problem() const {
    if constexpr (::cuda::std::is_same_v<TensorScale, float>) {
      const bool usable = tensor_scale >= Rule::min_tensor_scale && exact::is_finite(tensor_scale);
      if (!usable) return {"tensor scale", "must be finite and at least 2^-117"};
    }
    return rule.problem();
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE typename Rule::Statistic statistic() const { return {}; }

  /// Stores the scope's scale and gives its encoder.
  template <class Scope, class State, class Outer>
  ROWFUSE_HOST_DEVICE auto fit_group(const Scope& scope, const State& state,
                                     const Outer& outer) const {
    const auto fit = rule.fit(state, outer[0]);
    scope.store(scales, fit.scale);
    if constexpr (!::cuda::std::is_same_v<ZeroPoints, None>) {
      scope.store(zero_points, static_cast<int>(fit.encoder.zero_point));
    }
    return fit.encoder;
  }

  template <class Encoder, class Outer, class Bits>
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto map(const Encoder& encoder, const float8& values,
                                             const Outer& /*outer*/, const Bits& noise) const {
    return this->encode(encoder, values, noise);
  }
};

template <class Code, class Round, class Rule, class ZeroPoints>
struct QuantizePerRow : QuantizeScope<Code, Round, Rule, PerRow<float>, ZeroPoints, None> {
  static constexpr const char* name = "quantize_per_row";
  static constexpr bool reduces = true;

  template <class Row>
  ROWFUSE_HOST_DEVICE auto reduce(Row& row) const {
    return this->fit_group(row, row.all_reduce(this->statistic()), Pack<None, 1>{});
  }
};

template <int Cols, class Code, class Round, class Rule, class Scale, class ZeroPoints,
          class TensorScale>
struct QuantizeGroups
    : QuantizeScope<Code, Round, Rule, GroupView<Scale, 1, Cols>, ZeroPoints, TensorScale> {
  static constexpr const char* name = Cols == 16 ? "quantize_nvfp4" : "quantize_per_group";
  static constexpr int group_cols = Cols;
  static constexpr bool measures = ::cuda::std::is_same_v<TensorScale, PerTensor<float>>;

  [[nodiscard]] ROWFUSE_HOST_DEVICE float measure(float peak) const {
    return this->rule.scale_for(peak);
  }
};

/// A scope of many rows: the tensor, or a block.
template <class Code, class Round, class Rule, class Scales>
struct QuantizeShared : CodeSink<Code, Round> {
  static constexpr const char* name =
      is_group_output<Scales> ? "quantize_per_block" : "quantize_per_tensor";
  static constexpr bool measures = true;

  Rule rule;
  Scales scales;

  ROWFUSE_HOST_DEVICE static constexpr const char* buffer_name(int index) {
    return index > 0 ? "codes" : is_group_output<Scales> ? "scales" : "scale";
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto operands() const {
    return tuple_of(scales, this->rounder.noise);
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto outputs() const { return tuple_of(this->codes); }
  [[nodiscard]] ROWFUSE_HOST_DEVICE Problem problem() const { return rule.problem(); }
  [[nodiscard]] ROWFUSE_HOST_DEVICE float measure(float peak) const { return rule.scale_for(peak); }

  template <class Bits>
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto map(NoState /*state*/, const float8& values,
                                             const float8& scale, const Bits& noise) const {
    return this->encode(Rule::encoder_for(scale[0]), values, noise);
  }
};

}  // namespace detail
ROWFUSE_NAMESPACE_END

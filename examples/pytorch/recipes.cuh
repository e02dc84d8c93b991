// The quantizers that the ops take by name. Each is a type with its buffers' element types, and
// makes its sink and its source. rowfuse_fakes.py lists them too, for the shapes of fake tensors.
#pragma once

#include <cstdint>
#include <rowfuse/stages/dequantize.cuh>
#include <rowfuse/stages/quantize.cuh>
#include <variant>

namespace extension {

namespace rf = rowfuse;

/// `Rows` x `Cols` elements share a scale; 0 stands for all. `Extra` is the type of the zero points
/// or of NVFP4's tensor scale.
template <class CodeType, class ScaleType, int Rows, int Cols, class ExtraType = rf::None>
struct Buffers {
  using Code = CodeType;
  using Scale = ScaleType;
  using Extra = ExtraType;
  static constexpr int scope_rows = Rows;
  static constexpr int scope_cols = Cols;
  /// Whether the fused ops take it too. Each costs build time.
  static constexpr bool fuses = false;

  rf::Matrix<Code> codes;
  rf::PerGroup<Scale> scales;
  Extra* extra;

  [[nodiscard]] auto per_row() const { return rf::per_row(scales.data(), scales.size()); }
};

struct Fp8Tensor : Buffers<__nv_fp8_e4m3, float, 0, 0> {
  static constexpr const char* name = "fp8_tensor";
  [[nodiscard]] auto sink() const {
    return rf::quantize_per_tensor(codes, rf::per_tensor(scales.data()));
  }
  [[nodiscard]] auto source() const { return rf::dequantize(codes, rf::per_tensor(scales.data())); }
};

template <class Code>
struct Rows : Buffers<Code, float, 1, 0> {
  static constexpr const char* name = rf::is_fp8_v<Code> ? "fp8_row" : "int8_row";
  [[nodiscard]] auto sink() const { return rf::quantize_per_row(this->codes, this->per_row()); }
  [[nodiscard]] auto source() const { return rf::dequantize(this->codes, this->per_row()); }
};

struct AsymmetricRows : Buffers<std::int8_t, float, 1, 0, std::int32_t> {
  static constexpr const char* name = "int8_row_asymmetric";
  [[nodiscard]] auto zero_points() const {
    return rf::zero_points(rf::per_row(extra, scales.size()));
  }
  [[nodiscard]] auto sink() const { return rf::quantize_per_row(codes, per_row(), zero_points()); }
  [[nodiscard]] auto source() const { return rf::dequantize(codes, per_row(), zero_points()); }
};

template <class Code>
struct Groups : Buffers<Code, float, 1, 128> {
  static constexpr const char* name = rf::is_fp8_v<Code> ? "fp8_group128" : "int4_group128";
  static constexpr bool fuses = rf::is_fp8_v<Code>;
  [[nodiscard]] auto sink() const { return rf::quantize_per_group<128>(this->codes, this->scales); }
  [[nodiscard]] auto source() const {
    return rf::dequantize_per_group<128>(this->codes, this->scales);
  }
};

struct Blocks : Buffers<__nv_fp8_e4m3, float, 128, 128> {
  static constexpr const char* name = "fp8_block128";
  [[nodiscard]] auto sink() const { return rf::quantize_per_block(codes, scales); }
  [[nodiscard]] auto source() const { return rf::dequantize_per_block(codes, scales); }
};

template <class Code>
struct Mx : Buffers<Code, __nv_fp8_e8m0, 1, 32> {
  static constexpr int bits = rf::Format<Code>::bits;
  static constexpr const char* name = bits == 8 ? "mxfp8" : bits == 6 ? "mxfp6" : "mxfp4";
  static constexpr bool fuses = bits == 8;
  [[nodiscard]] auto sink() const { return rf::quantize_mx(this->codes, this->scales); }
  [[nodiscard]] auto source() const { return rf::dequantize_mx(this->codes, this->scales); }
};

struct E3m2Mxfp6 : Mx<__nv_fp6_e3m2> {
  static constexpr const char* name = "mxfp6_e3m2";
};

struct OcpMxfp8 : Mx<__nv_fp8_e4m3> {
  static constexpr const char* name = "mxfp8_ocp";
  static constexpr bool fuses = false;
  [[nodiscard]] auto sink() const { return rf::quantize_mx(codes, scales, rf::ocp_rule()); }
};

template <bool Computed>
struct Nvfp4 : Buffers<__nv_fp4_e2m1, __nv_fp8_e4m3, 1, 16, float> {
  static constexpr const char* name = Computed ? "nvfp4_computed" : "nvfp4";
  static constexpr bool fuses = !Computed;
  [[nodiscard]] auto sink() const {
    if constexpr (Computed) {
      return rf::quantize_nvfp4(codes, scales, rf::computed(rf::per_tensor(extra)));
    } else {
      return rf::quantize_nvfp4(codes, scales, rf::per_tensor(extra));
    }
  }
  [[nodiscard]] auto source() const {
    return rf::dequantize_nvfp4(codes, scales, rf::per_tensor(extra));
  }
};

using Recipe = std::variant<Fp8Tensor, Rows<__nv_fp8_e4m3>, Rows<std::int8_t>, AsymmetricRows,
                            Groups<__nv_fp8_e4m3>, Groups<rf::int4b>, Blocks, Mx<__nv_fp8_e4m3>,
                            Mx<__nv_fp6_e2m3>, E3m2Mxfp6, Mx<__nv_fp4_e2m1>, OcpMxfp8, Nvfp4<false>,
                            Nvfp4<true>>;

}  // namespace extension

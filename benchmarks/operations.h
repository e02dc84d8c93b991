// The operations that rowfuse_bench knows.
#pragma once

#include "../tests/reference/quantizers.h"

namespace bench {

/// What comes before the norm. With `decode`, the input is codes and the output a matrix.
enum class Front : unsigned char { none, residual, swiglu, geglu, decode };
enum class Norm : unsigned char {
  none,
  rms,
  layer,
  adaln,
  qk_rotary,
  softmax,
  group_nchw,
  group_nhwc
};
enum class Coding : unsigned char {
  none,
  stochastic_bf16,
  fp8_static,
  fp8_static_amax,
  fp8_tensor,
  fp8_row,
  fp8_row_indexed,
  fp8_group128,
  fp8_block128,
  int8_row,
  int8_row_asymmetric,
  int4_group128,
  mxfp8,
  mxfp6,
  mxfp4,
  nvfp4,
  nvfp4_computed,
  nvfp4_stochastic,
};

/// `transposing` is a forward pass that writes its codes in both orientations.
enum class Pass : unsigned char { forward, transposing, backward, backward_from_eps };

struct Operation {
  const char* name;
  Front front;
  Norm norm;
  Coding coding;
  Pass pass = Pass::forward;
};

inline constexpr Operation operations[] = {
    {"rms_norm", Front::none, Norm::rms, Coding::none},
    {"layer_norm", Front::none, Norm::layer, Coding::none},
    {"add_rms_norm", Front::residual, Norm::rms, Coding::none},
    {"add_layer_norm", Front::residual, Norm::layer, Coding::none},
    {"add_rms_norm_fp8_row", Front::residual, Norm::rms, Coding::fp8_row},
    {"add_rms_norm_fp8_group128", Front::residual, Norm::rms, Coding::fp8_group128},
    {"rms_norm_nvfp4", Front::none, Norm::rms, Coding::nvfp4},
    {"adaln_fp8_group128", Front::none, Norm::adaln, Coding::fp8_group128},
    {"qk_norm_rope_fp8_row", Front::none, Norm::qk_rotary, Coding::fp8_row},
    {"softmax_fp8_row", Front::none, Norm::softmax, Coding::fp8_row},
    {"group_norm_silu_nchw", Front::none, Norm::group_nchw, Coding::none},
    {"group_norm_silu_nhwc", Front::none, Norm::group_nhwc, Coding::none},
    {"group_norm_silu_fp8_nhwc", Front::none, Norm::group_nhwc, Coding::fp8_static},
    {"swiglu_fp8_group128", Front::swiglu, Norm::none, Coding::fp8_group128},
    {"geglu", Front::geglu, Norm::none, Coding::none},
    {"stochastic_bf16", Front::none, Norm::none, Coding::stochastic_bf16},
    {"fp8_static", Front::none, Norm::none, Coding::fp8_static},
    {"fp8_tensor", Front::none, Norm::none, Coding::fp8_tensor},
    {"fp8_row", Front::none, Norm::none, Coding::fp8_row},
    {"fp8_row_indexed", Front::none, Norm::none, Coding::fp8_row_indexed},
    {"fp8_group128", Front::none, Norm::none, Coding::fp8_group128},
    {"fp8_block128", Front::none, Norm::none, Coding::fp8_block128},
    {"int8_row", Front::none, Norm::none, Coding::int8_row},
    {"int8_row_asymmetric", Front::none, Norm::none, Coding::int8_row_asymmetric},
    {"int4_group128", Front::none, Norm::none, Coding::int4_group128},
    {"mxfp8", Front::none, Norm::none, Coding::mxfp8},
    {"mxfp6", Front::none, Norm::none, Coding::mxfp6},
    {"mxfp4", Front::none, Norm::none, Coding::mxfp4},
    {"nvfp4", Front::none, Norm::none, Coding::nvfp4},
    {"nvfp4_computed", Front::none, Norm::none, Coding::nvfp4_computed},
    {"nvfp4_stochastic", Front::none, Norm::none, Coding::nvfp4_stochastic},
    {"from_fp8_row", Front::decode, Norm::none, Coding::fp8_row},
    {"from_fp8_row_indexed", Front::decode, Norm::none, Coding::fp8_row_indexed},
    {"from_fp8_group128", Front::decode, Norm::none, Coding::fp8_group128},
    {"from_fp8_block128", Front::decode, Norm::none, Coding::fp8_block128},
    {"from_int4_group128", Front::decode, Norm::none, Coding::int4_group128},
    {"from_mxfp6", Front::decode, Norm::none, Coding::mxfp6},
    {"from_nvfp4", Front::decode, Norm::none, Coding::nvfp4},
    {"fp8_amax", Front::none, Norm::none, Coding::fp8_static_amax},
    {"fp8_transpose_amax", Front::none, Norm::none, Coding::fp8_static_amax, Pass::transposing},
    {"rms_norm_fp8_transpose_amax", Front::none, Norm::rms, Coding::fp8_static_amax,
     Pass::transposing},
    {"fp8_group128_transpose", Front::none, Norm::none, Coding::fp8_group128, Pass::transposing},
    {"mxfp8_transpose", Front::none, Norm::none, Coding::mxfp8, Pass::transposing},
    {"rms_norm_mxfp8_transpose", Front::none, Norm::rms, Coding::mxfp8, Pass::transposing},
    {"rms_norm_backward", Front::none, Norm::rms, Coding::none, Pass::backward},
    {"layer_norm_backward", Front::none, Norm::layer, Coding::none, Pass::backward},
    {"layer_norm_backward_from_eps", Front::none, Norm::layer, Coding::none,
     Pass::backward_from_eps},
    {"group_norm_silu_backward_nchw", Front::none, Norm::group_nchw, Coding::none, Pass::backward},
    {"group_norm_silu_backward_nhwc", Front::none, Norm::group_nhwc, Coding::none, Pass::backward},
};

inline constexpr float eps = 1e-6F;
inline constexpr float given_scale = 0.01F;
inline constexpr int groups = 32;
/// QK-norm reads a slice of this many heads.
inline constexpr int all_heads = 48;

/// A coding in the reference's terms. `none` is the caller's to fill in.
constexpr reference::Recipe recipe_of(Coding coding) {
  using namespace reference;
  const Layout dense = Layout::row_major;
  switch (coding) {
    case Coding::fp8_static:
    case Coding::fp8_static_amax:
      return {{e4m3}, Rule::given, whole_axis, whole_axis, dense, given_scale};
    case Coding::fp8_tensor:
      return {{e4m3}, Rule::peak, whole_axis, whole_axis};
    case Coding::fp8_row:
    case Coding::fp8_row_indexed:
      return {{e4m3}, Rule::peak, 1, whole_axis};
    case Coding::fp8_group128:
      return {{e4m3}, Rule::peak, 1, 128};
    case Coding::fp8_block128:
      return {{e4m3}, Rule::peak, 128, 128};
    case Coding::int8_row:
      return {reference::int8, Rule::peak, 1, whole_axis};
    case Coding::int8_row_asymmetric:
      return {reference::int8, Rule::asymmetric, 1, whole_axis};
    case Coding::int4_group128:
      return {reference::int4, Rule::peak, 1, 128};
    case Coding::mxfp8:
      return {{e4m3}, Rule::mx, 1, 32};
    case Coding::mxfp6:
      return {{e2m3}, Rule::mx, 1, 32};
    case Coding::mxfp4:
      return {{e2m1}, Rule::mx, 1, 32};
    case Coding::nvfp4:
    case Coding::nvfp4_computed:
    case Coding::nvfp4_stochastic:
      return {{e2m1}, Rule::nvfp4, 1, 16, dense, given_scale};
    default:
      return {{bf16}, Rule::given, whole_axis, whole_axis, dense, 1};
  }
}

}  // namespace bench

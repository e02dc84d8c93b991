// Each coding as a sink and as a source.
#pragma once

#include <cstdint>
#include <rowfuse/rowfuse.cuh>
#include <type_traits>

#include "../tests/support/elements.cuh"
#include "operations.h"
#include "workload.cuh"

namespace bench {

namespace rf = rowfuse;

template <Coding C, class T>
auto codes_of(const Tensors<T>& t) {
  const auto as = [&](auto code) {
    return rf::matrix(reinterpret_cast<decltype(code)*>(t.codes), t.rows, t.cols);
  };
  if constexpr (C == Coding::stochastic_bf16) {
    return as(support::Bf16{});
  } else if constexpr (C == Coding::int8_row || C == Coding::int8_row_asymmetric) {
    return as(std::int8_t{});
  } else if constexpr (C == Coding::int4_group128) {
    return as(rf::int4b{});
  } else if constexpr (C == Coding::mxfp6) {
    return as(support::E2m3{});
  } else if constexpr (C >= Coding::mxfp4) {
    return as(support::E2m1{});
  } else {
    return as(support::E4m3{});
  }
}

template <Coding C, class T>
auto scales_of(const Tensors<T>& t) {
  constexpr reference::Recipe recipe = recipe_of(C);
  using Scale = std::conditional_t<
      recipe.rule == reference::Rule::mx, support::E8m0,
      std::conditional_t<recipe.rule == reference::Rule::nvfp4, support::E4m3, float>>;
  auto* const scales = reinterpret_cast<Scale*>(t.scales);
  if constexpr (recipe.scope_cols != reference::whole_axis) {
    return rf::per_group(scales, t.scale_count, t.layout);
  } else if constexpr (recipe.scope_rows == 1) {
    return rf::per_row(scales, t.rows);
  } else {
    return rf::per_tensor(scales);
  }
}

template <Coding C, class T>
auto sink_of(const Tensors<T>& t) {
  [[maybe_unused]] const auto codes = codes_of<C>(t);
  [[maybe_unused]] const auto scales = scales_of<C>(t);
  if constexpr (C == Coding::none) {
    return rf::store(t.y);
  } else if constexpr (C == Coding::stochastic_bf16) {
    return rf::store(codes, rf::stochastic(1, 2));
  } else if constexpr (C == Coding::fp8_static) {
    return rf::quantize_static(codes, given_scale);
  } else if constexpr (C == Coding::fp8_static_amax) {
    return rf::record_amax(rf::per_tensor(t.tensor_scale), rf::quantize_static(codes, given_scale));
  } else if constexpr (C == Coding::fp8_tensor) {
    return rf::quantize_per_tensor(codes, scales);
  } else if constexpr (C == Coding::fp8_row || C == Coding::int8_row) {
    return rf::quantize_per_row(codes, scales);
  } else if constexpr (C == Coding::fp8_row_indexed) {
    return rf::scatter(rf::quantize_per_row(codes, scales), rf::row_index(t.slots, t.rows));
  } else if constexpr (C == Coding::int8_row_asymmetric) {
    return rf::quantize_per_row(codes, scales, rf::zero_points(rf::per_row(t.zero_points, t.rows)));
  } else if constexpr (C == Coding::fp8_group128 || C == Coding::int4_group128) {
    return rf::quantize_per_group<128>(codes, scales);
  } else if constexpr (C == Coding::fp8_block128) {
    return rf::quantize_per_block(codes, scales);
  } else if constexpr (C == Coding::nvfp4) {
    return rf::quantize_nvfp4(codes, scales, given_scale);
  } else if constexpr (C == Coding::nvfp4_computed) {
    return rf::quantize_nvfp4(codes, scales, rf::computed(rf::per_tensor(t.tensor_scale)));
  } else if constexpr (C == Coding::nvfp4_stochastic) {
    return rf::quantize_nvfp4(codes, scales, given_scale, rf::stochastic(1, 2));
  } else {
    return rf::quantize_mx(codes, scales);
  }
}

template <int Op, class T>
auto output_of(const Tensors<T>& t) {
  constexpr Coding coding = operations[Op].coding;
  if constexpr (operations[Op].pass != Pass::transposing) {
    return sink_of<coding>(t);
  } else if constexpr (coding == Coding::fp8_static_amax) {
    return rf::with_transposed(sink_of<coding>(t), codes_of<coding>(t.turned()));
  } else {
    return rf::chain(sink_of<coding>(t), rf::transposed(sink_of<coding>(t.turned())));
  }
}

template <int Op, class T>
auto images_of(const Tensors<T>& t, const rf::Matrix<const T>& matrix) {
  constexpr bool last = operations[Op].norm == Norm::group_nhwc;
  return rf::Images<const T, last>{matrix.data(), t.rows / t.period, last ? t.cols : t.period,
                                   last ? t.period : t.cols};
}

template <Coding C, class T>
auto source_of(const Tensors<T>& t) {
  const auto codes = codes_of<C>(t);
  const auto scales = scales_of<C>(t);
  if constexpr (C == Coding::fp8_row) {
    return rf::dequantize(codes, scales);
  } else if constexpr (C == Coding::fp8_row_indexed) {
    return rf::gather(rf::dequantize(codes, scales), rf::row_index(t.slots, t.rows));
  } else if constexpr (C == Coding::fp8_group128 || C == Coding::int4_group128) {
    return rf::dequantize_per_group<128>(codes, scales);
  } else if constexpr (C == Coding::fp8_block128) {
    return rf::dequantize_per_block(codes, scales);
  } else if constexpr (C == Coding::nvfp4) {
    return rf::dequantize_nvfp4(codes, scales, given_scale);
  } else {
    return rf::dequantize_mx(codes, scales);
  }
}

}  // namespace bench

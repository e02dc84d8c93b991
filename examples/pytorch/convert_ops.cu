// torch.ops.rowfuse: casts and quantizers.
#include <torch/library.h>

#include <rowfuse/ops/convert.cuh>
#include <tuple>

#include "op_support.cuh"

namespace extension {
namespace {

namespace rf = rowfuse;
using rf::pytorch::Call;
using E4m3 = __nv_fp8_e4m3;
using E5m2 = __nv_fp8_e5m2;

/// Converts `x`, of a type among `From`, to a new tensor of a type among `To`, through
/// `sink(call, matrix)`.
template <class... From, class... To, class Sink>
at::Tensor convert_with(std::tuple<From...> /*inputs*/, std::tuple<To...> /*outputs*/,
                        const at::Tensor& x, at::ScalarType dtype, Sink sink) {
  refuse_gradients(x);
  const Call call(x);
  const at::Tensor input = rf::pytorch::viewable(x);
  at::Tensor out = allocate(x.sizes(), dtype, x.device());
  rf::pytorch::dispatch<From...>(x.scalar_type(), "x", [&](auto from) {
    const auto view = call.matrix<const typename decltype(from)::type>(input, "x");
    rf::pytorch::dispatch<To...>(dtype, "dtype", [&](auto to) {
      return rf::convert(view, sink(call, call.matrix<typename decltype(to)::type>(out, "out")),
                         call);
    });
  });
  return out;
}

using Floats = std::tuple<float, __half, __nv_bfloat16>;
using Codes = std::tuple<E4m3, E5m2>;
using FloatsAndCodes = std::tuple<float, __half, __nv_bfloat16, E4m3, E5m2>;
using Targets = std::tuple<float, __half, __nv_bfloat16, E4m3, E5m2, __nv_fp8_e8m0>;

at::Tensor convert(const at::Tensor& x, at::ScalarType dtype) {
  return convert_with(FloatsAndCodes{}, Targets{}, x, dtype,
                      [](const Call& /*call*/, auto out) { return out; });
}

at::Tensor quantize_static(const at::Tensor& x, const at::Tensor& scale,
                           std::optional<at::ScalarType> dtype) {
  refuse_gradients(scale);
  return convert_with(
      Floats{}, Codes{}, x, dtype.value_or(at::kFloat8_e4m3fn), [&](const Call& call, auto codes) {
        return rf::quantize_static(codes, call.per_tensor<const float>(scale, "scale"));
      });
}

std::tuple<at::Tensor, at::Tensor> quantize_per_row(const at::Tensor& x,
                                                    std::optional<at::ScalarType> dtype) {
  at::Tensor scales;
  at::Tensor out = convert_with(
      Floats{}, Codes{}, x, dtype.value_or(at::kFloat8_e4m3fn), [&](const Call& call, auto codes) {
        scales = allocate(call.row_shape(), at::kFloat, x.device());
        return rf::quantize_per_row(codes, call.per_row<float>(scales, "scales"));
      });
  return {std::move(out), std::move(scales)};
}

}  // namespace
}  // namespace extension

TORCH_LIBRARY_FRAGMENT(rowfuse, library) {
  using extension::define;
  define(library, "convert", "(Tensor x, ScalarType dtype) -> Tensor",
         TORCH_FN(extension::convert));
  define(library, "quantize_static", "(Tensor x, Tensor scale, ScalarType? dtype=None) -> Tensor",
         TORCH_FN(extension::quantize_static));
  define(library, "quantize_per_row", "(Tensor x, ScalarType? dtype=None) -> (Tensor, Tensor)",
         TORCH_FN(extension::quantize_per_row));
}

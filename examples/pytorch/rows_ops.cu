// torch.ops.rowfuse: gated activations, and an FP8 cache with indexed rows.
#include <torch/library.h>

#include <rowfuse/ops/convert.cuh>
#include <rowfuse/ops/glu.cuh>
#include <rowfuse/stages/indexed.cuh>
#include <string_view>

#include "op_support.cuh"

namespace extension {
namespace {

namespace rf = rowfuse;
using at::Tensor;
using rf::pytorch::Call;

Tensor glu(const Tensor& x, std::string_view activation) {
  refuse_gradients(x);
  const Call call(x);
  const Tensor input = rf::pytorch::viewable(x);
  at::DimVector shape(x.sizes());
  shape.back() /= 2;
  Tensor y = allocate(shape, x.scalar_type(), x.device());
  dispatch_float(x.scalar_type(), "x", [&](auto tag) {
    using T = typename decltype(tag)::type;
    const auto run = [&](auto function) {
      return rf::glu(call.matrix<const T>(input, "x"), function, Call(y).matrix<T>(y, "y"), call);
    };
    if (activation == "silu") return run(rf::Silu{});
    if (activation == "gelu") return run(rf::Gelu{});
    if (activation == "gelu_tanh") return run(rf::GeluTanh{});
    TORCH_CHECK_VALUE(activation == "relu", "rowfuse: activation: '", activation,
                      "' is not silu, gelu, gelu_tanh or relu");
    return run(rf::Relu{});
  });
  return y;
}

/// `cache` is [slots, ..., width], and `tokens` has a first axis of its own and the same others.
struct Cache {
  rf::Matrix<__nv_fp8_e4m3> codes;
  rf::PerRow<float> scales;
  rf::RowIndex<std::int64_t> index{};

  Cache(const Call& call, const Tensor& tokens, const Tensor& cache, const Tensor& scale_tensor,
        const Tensor& slots) {
    TORCH_CHECK_VALUE(
        cache.dim() >= 2 && cache.device() == tokens.device() &&
            cache.sizes().slice(1) == tokens.sizes().slice(1),
        "rowfuse: cache: must be on the input's device, with its shape after the first axis");
    const Call whole(cache);
    codes = whole.matrix<__nv_fp8_e4m3>(cache, "cache");
    scales = whole.per_row<float>(scale_tensor, "scales");
    const auto entries = call.per_row<const std::int64_t>(slots, "slots");
    index = rf::row_index(entries.data(), entries.size(),
                          c10::multiply_integers(whole.row_shape().slice(1)));
  }
};

void scatter_fp8(const Tensor& x, const Tensor& cache, const Tensor& scales, const Tensor& slots) {
  refuse_gradients(x, cache, scales);
  const Call call(x);
  const Tensor input = rf::pytorch::viewable(x);
  const Cache to(call, x, cache, scales, slots);
  dispatch_float(x.scalar_type(), "x", [&](auto tag) {
    return rf::convert(call.matrix<const typename decltype(tag)::type>(input, "x"),
                       rf::scatter(rf::quantize_per_row(to.codes, to.scales), to.index), call);
  });
  mark_changed(cache);
  mark_changed(scales);
}

Tensor gather_fp8(const Tensor& cache, const Tensor& scales, const Tensor& slots,
                  at::ScalarType dtype) {
  refuse_gradients(cache, scales);
  TORCH_CHECK_VALUE(cache.is_cuda() && cache.dim() >= 2,
                    "rowfuse: cache: must be on a GPU, with two axes or more");
  at::DimVector shape(cache.sizes());
  shape.front() = slots.numel();
  Tensor y = allocate(shape, dtype, cache.device());
  const Call call(y);
  const Cache from(call, y, cache, scales, slots);
  dispatch_float(dtype, "dtype", [&](auto tag) {
    return rf::convert(rf::gather(rf::dequantize(from.codes, from.scales), from.index),
                       call.matrix<typename decltype(tag)::type>(y, "y"), call);
  });
  return y;
}

}  // namespace
}  // namespace extension

TORCH_LIBRARY_FRAGMENT(rowfuse, library) {
  using extension::define;
  define(library, "glu", "(Tensor x, str activation='silu') -> Tensor", TORCH_FN(extension::glu));
  define(library, "scatter_fp8",
         "(Tensor x, Tensor(a!) cache, Tensor(b!) scales, Tensor slots) -> ()",
         TORCH_FN(extension::scatter_fp8));
  define(library, "gather_fp8",
         "(Tensor cache, Tensor scales, Tensor slots, ScalarType dtype) -> Tensor",
         TORCH_FN(extension::gather_fp8));
}

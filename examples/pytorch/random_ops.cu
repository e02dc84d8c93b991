// torch.ops.rowfuse: stochastic rounding.
#include <torch/library.h>

#include <rowfuse/interop/pytorch_random.cuh>
#include <rowfuse/ops/convert.cuh>

#include "op_support.cuh"

namespace extension {
namespace {

namespace rf = rowfuse;

at::Tensor round_stochastically(const at::Tensor& x, at::ScalarType dtype,
                                const std::optional<at::Generator>& generator) {
  refuse_gradients(x);
  // As one row, any shape runs at the same speed.
  const at::Tensor input = x.contiguous().view(-1);
  const rf::pytorch::Call call(input);
  at::Tensor out = allocate(x.sizes(), dtype, x.device());
  dispatch_float(x.scalar_type(), "x", [&](auto from) {
    const auto view = call.matrix<const typename decltype(from)::type>(input, "x");
    rf::pytorch::dispatch<__half, __nv_bfloat16, __nv_fp8_e4m3, __nv_fp8_e5m2>(
        dtype, "dtype", [&](auto to) {
          const auto y = call.matrix<typename decltype(to)::type>(out.view(-1), "out");
          return rf::convert(view, rf::store(y, rf::pytorch::stochastic(generator)), call);
        });
  });
  return out;
}

}  // namespace
}  // namespace extension

TORCH_LIBRARY_FRAGMENT(rowfuse, library) {
  extension::define(library, "round_stochastically",
                    "(Tensor x, ScalarType dtype, Generator? generator=None) -> Tensor",
                    TORCH_FN(extension::round_stochastically), {at::Tag::nondeterministic_seeded});
}

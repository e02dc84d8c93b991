// torch.ops.rowfuse: GroupNorm in either layout.
#include <ATen/ops/full.h>
#include <torch/library.h>

#include <cstdint>

#include "group_norm_kernels.cuh"
#include "op_support.cuh"

namespace extension {
namespace {

using rf::pytorch::Call;
using Tensor = at::Tensor;

Tensor per_channel(const OptionalTensor& given, double otherwise, const Tensor& x) {
  return given ? given->contiguous() : at::full({x.size(1)}, otherwise, x.options());
}

Tensor group_norm(const Tensor& x, std::int64_t groups, const OptionalTensor& weight,
                  const OptionalTensor& bias, double eps, bool silu, const OptionalTensor& scale) {
  refuse_gradients(x, weight, bias, scale);
  TORCH_CHECK_VALUE(x.dim() >= 2, "rowfuse: x: needs axes for samples and channels");
  const Tensor moved = x.movedim(1, -1);
  // The call's columns are the channels, in either layout.
  const Call call(moved);
  const bool last = !x.is_contiguous() && moved.is_contiguous();
  const Tensor input = (last ? moved : x).resolve_neg().contiguous();
  const Tensor out =
      allocate(input.sizes(), scale ? at::kFloat8_e4m3fn : x.scalar_type(), x.device());
  const Tensor weights = per_channel(weight, 1, x);
  const Tensor biases = per_channel(bias, 0, x);

  dispatch_float(x.scalar_type(), "x", [&](auto tag) {
    using T = typename decltype(tag)::type;
    GroupNormRequest<T> request{{static_cast<const T*>(input.const_data_ptr()), x.size(0),
                                 x.size(1), c10::multiply_integers(x.sizes().slice(2))},
                                last,
                                groups,
                                call.per_column<const T>(weights, "weight"),
                                call.per_column<const T>(biases, "bias"),
                                static_cast<float>(eps),
                                {silu},
                                out.mutable_data_ptr(),
                                {},
                                {}};
    if (scale) request.scale = call.per_tensor<const float>(*scale, "scale");
    request.options = call.options(
        last ? rf::group_norm_workspace_bytes(request.template over<true>(request.x.data), groups)
             : rf::group_norm_workspace_bytes(request.x, groups));
    return ImageNorms<T>::group(request);
  });
  return last ? out.movedim(-1, 1) : out;
}

}  // namespace
}  // namespace extension

TORCH_LIBRARY_FRAGMENT(rowfuse, library) {
  extension::define(
      library, "group_norm",
      "(Tensor x, int groups, Tensor? weight=None, Tensor? bias=None, float eps=1e-5, "
      "bool silu=False, Tensor? scale=None) -> Tensor",
      TORCH_FN(extension::group_norm), {at::Tag::needs_exact_strides});
}

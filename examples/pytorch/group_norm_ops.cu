// torch.ops.rowfuse: GroupNorm in either layout, forward and backward.
#include <ATen/ops/full.h>
#include <torch/library.h>

#include <cstdint>
#include <string>
#include <tuple>

#include "group_norm_kernels.cuh"
#include "op_support.cuh"

namespace extension {
namespace {

using rf::pytorch::Call;
using Tensor = at::Tensor;
using Triple = std::tuple<Tensor, Tensor, Tensor>;

/// What both directions are given. Dense tensors have the layout of x, with the channels as their
/// last axis if that is channels last.
class ImageCall {
 public:
  ImageCall(const Tensor& x, std::int64_t groups, const OptionalTensor& weight,
            const OptionalTensor& bias)
      : x_(x),
        moved_(with_channels_last(x)),
        call_(moved_),  // Its columns are the channels, in either layout.
        last_(!x.is_contiguous() && moved_.is_contiguous()),
        groups_(groups),
        input_(dense(x)),
        weight_(per_channel(weight, 1)),
        bias_(per_channel(bias, 0)) {}

  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] Tensor dense(const Tensor& images) const {
    return (last_ ? images.movedim(1, -1) : images).resolve_neg().contiguous();
  }
  [[nodiscard]] Tensor allocate_dense(at::ScalarType dtype) const {
    return allocate(input_.sizes(), dtype, x_.device());
  }
  [[nodiscard]] Tensor in_shape_of_x(const Tensor& images) const {
    return last_ ? images.movedim(-1, 1) : images;
  }

  /// `bytes_for(images, groups)` gives the workspace's size.
  template <class T, class BytesFor>
  [[nodiscard]] GroupNormRequest<T> request(bool silu, const Tensor& out,
                                            BytesFor bytes_for) const {
    GroupNormRequest<T> r{};
    r.x = {static_cast<const T*>(input_.const_data_ptr()), x_.size(0), x_.size(1),
           c10::multiply_integers(x_.sizes().slice(2))};
    r.channels_last = last_;
    r.groups = groups_;
    r.weight = call_.per_column<const T>(weight_, "weight");
    r.bias = call_.per_column<const T>(bias_, "bias");
    r.activation = {silu};
    r.out = out.mutable_data_ptr();
    r.options = call_.options(last_ ? bytes_for(r.template over<true>(r.x.data), groups_)
                                    : bytes_for(r.x, groups_));
    return r;
  }

 private:
  static Tensor with_channels_last(const Tensor& x) {
    TORCH_CHECK_VALUE(x.dim() >= 2, "rowfuse: x: needs axes for samples and channels");
    return x.movedim(1, -1);
  }
  [[nodiscard]] Tensor per_channel(const OptionalTensor& given, double otherwise) const {
    return given ? given->contiguous() : at::full({x_.size(1)}, otherwise, x_.options());
  }

  Tensor x_;
  Tensor moved_;
  Call call_;
  bool last_;
  std::int64_t groups_;
  Tensor input_, weight_, bias_;
};

/// The output, and each group's mean and reciprocal deviation.
Triple run_group_norm(const Tensor& x, std::int64_t groups, const OptionalTensor& weight,
                      const OptionalTensor& bias, double eps, bool silu,
                      const OptionalTensor& scale) {
  refuse_gradients(x, weight, bias, scale);
  const ImageCall images(x, groups, weight, bias);
  const Call& call = images.call();
  const Tensor out = images.allocate_dense(scale ? at::kFloat8_e4m3fn : x.scalar_type());
  // The call refuses a count of groups that is out of range.
  const bool valid = groups > 0 && x.size(1) % groups == 0;
  const Tensor means = allocate({x.size(0), valid ? groups : 0}, at::kFloat, x.device());
  const Tensor inverses = allocate(means.sizes(), at::kFloat, x.device());
  dispatch_float(x.scalar_type(), "x", [&](auto tag) {
    using T = typename decltype(tag)::type;
    const auto request = images.request<T>(silu, out, [](const auto& of, rf::Index count) {
      return rf::group_norm_workspace_bytes(of, count);
    });
    std::optional<rf::PerTensor<const float>> view;
    if (scale) view = call.per_tensor<const float>(*scale, "scale");
    return ImageNorms<T>::group(
        request, static_cast<float>(eps), view,
        rf::saved(call.per_row<float>(means, "mean"), call.per_row<float>(inverses, "rstd")));
  });
  return {images.in_shape_of_x(out), means, inverses};
}

Tensor group_norm(const Tensor& x, std::int64_t groups, const OptionalTensor& weight,
                  const OptionalTensor& bias, double eps, bool silu, const OptionalTensor& scale) {
  return std::get<0>(run_group_norm(x, groups, weight, bias, eps, silu, scale));
}

Triple group_norm_saving(const Tensor& x, std::int64_t groups, const OptionalTensor& weight,
                         const OptionalTensor& bias, double eps, bool silu) {
  return run_group_norm(x, groups, weight, bias, eps, silu, std::nullopt);
}

Triple group_norm_backward(const Tensor& dy, const Tensor& x, const Tensor& mean,
                           const Tensor& rstd, std::int64_t groups, const OptionalTensor& weight,
                           const OptionalTensor& bias, bool silu) {
  refuse_gradients(dy, x, mean, rstd, weight, bias);
  const ImageCall images(x, groups, weight, bias);
  const Call& call = images.call();
  TORCH_CHECK_VALUE(dy.sizes() == x.sizes(), "rowfuse: dy: has shape ", dy.sizes(), ", not ",
                    x.sizes());
  const Tensor upstream = images.dense(dy);
  const Tensor dx = images.allocate_dense(x.scalar_type());
  const Tensor dweight = allocate({x.size(1)}, at::kFloat, x.device());
  const Tensor dbias = allocate({x.size(1)}, at::kFloat, x.device());
  dispatch_float(x.scalar_type(), "x", [&](auto tag) {
    using T = typename decltype(tag)::type;
    const auto request = images.request<T>(silu, dx, [](const auto& of, rf::Index count) {
      return rf::group_norm_backward_workspace_bytes(of, count);
    });
    return ImageGradients<T>::group(
        request, call.per_row<const T>(upstream, "dy").data(),
        rf::saved(call.per_row<const float>(mean, "mean"), call.per_row<const float>(rstd, "rstd")),
        call.per_column<float>(dweight, "dweight"), call.per_column<float>(dbias, "dbias"));
  });
  return {images.in_shape_of_x(dx), dweight, dbias};
}

}  // namespace
}  // namespace extension

TORCH_LIBRARY_FRAGMENT(rowfuse, library) {
  using namespace extension;
  const std::string affine = "int groups, Tensor? weight=None, Tensor? bias=None, ";
  const std::string forward = "(Tensor x, " + affine + "float eps=1e-5, bool silu=False";
  const std::string triple = ") -> (Tensor, Tensor, Tensor)";
  const std::vector<at::Tag> tags = {at::Tag::needs_exact_strides};
  define(library, "group_norm", forward + ", Tensor? scale=None) -> Tensor", TORCH_FN(group_norm),
         tags);
  define(library, "group_norm_saving", forward + triple, TORCH_FN(group_norm_saving), tags);
  define(library, "group_norm_backward",
         "(Tensor dy, Tensor x, Tensor mean, Tensor rstd, " + affine + "bool silu=False" + triple,
         TORCH_FN(group_norm_backward), tags);
}

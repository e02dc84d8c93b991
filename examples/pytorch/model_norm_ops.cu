// torch.ops.rowfuse: L2 norm, Gemma's norm, gated RMSNorm, QK-norm and adaLN.
#include <torch/library.h>

#include <optional>
#include <string>
#include <tuple>

#include "model_norm_kernels.cuh"
#include "op_support.cuh"

namespace extension {
namespace {

using rf::pytorch::Call;
using rf::pytorch::viewable;
using Tensor = at::Tensor;
using E4m3 = __nv_fp8_e4m3;

Tensor like(const Tensor& x, std::optional<at::ScalarType> dtype = std::nullopt) {
  return allocate(x.sizes(), dtype.value_or(x.scalar_type()), x.device());
}

template <class T>
NormRows<T> rows_of(const Call& call, const Tensor& x, double eps) {
  return {call.matrix<const T>(x, "x"), static_cast<float>(eps), call};
}

/// Calls `body(call, rows, tag)`, with rows of the element type of `x`.
template <class Body>
void with_rows(const Tensor& x, double eps, Body body) {
  const Call call(x);
  const Tensor input = viewable(x);
  dispatch_float(x.scalar_type(), "x", [&](auto tag) {
    return body(call, rows_of<typename decltype(tag)::type>(call, input, eps), tag);
  });
}

/// A tensor with the first `axes` axes of `x`, and then its columns. Each of its rows serves all
/// rows of `x` that share those axes.
class TableTensor {
 public:
  TableTensor(const Tensor& tensor, const char* name, const Tensor& x, std::int64_t axes)
      : tensor_(viewable(tensor)), name_(name) {
    TORCH_CHECK_VALUE(tensor.device() == x.device(), "rowfuse: ", name, ": is on ", tensor.device(),
                      ", but the input is on ", x.device());
    TORCH_CHECK_VALUE(axes >= 0 && axes < x.dim() && tensor.dim() == axes + 1 &&
                          tensor.sizes().slice(0, axes) == x.sizes().slice(0, axes),
                      "rowfuse: ", name, ": shape ", tensor.sizes(),
                      " does not suit an input of shape ", x.sizes());
    times_ = c10::multiply_integers(x.sizes().slice(axes, x.dim() - 1 - axes));
  }

  template <class T>
  [[nodiscard]] rf::Table<T> view() const {
    return rf::repeat_rows(Call(tensor_).matrix<const T>(tensor_, name_), times_);
  }

 private:
  Tensor tensor_;
  const char* name_;
  rf::Index times_ = 0;
};

Tensor l2_norm(const Tensor& x, const OptionalTensor& gamma, double eps, bool floor) {
  refuse_gradients(x, gamma);
  Tensor y;
  with_rows(x, eps, [&](const Call& call, const auto& rows, auto tag) {
    using T = typename decltype(tag)::type;
    y = like(x);
    std::optional<rf::PerColumn<const T>> view;
    if (gamma) view = call.per_column<const T>(*gamma, "gamma");
    return WeightedNorms<T>::l2(rows, view, floor ? rf::L2Eps::floor : rf::L2Eps::added,
                                call.matrix<T>(y, "out"));
  });
  return y;
}

Tensor gemma_rms_norm(const Tensor& x, const Tensor& weight, double eps) {
  refuse_gradients(x, weight);
  Tensor y;
  with_rows(x, eps, [&](const Call& call, const auto& rows, auto tag) {
    using T = typename decltype(tag)::type;
    y = like(x);
    return WeightedNorms<T>::gemma(rows, call.per_column<const T>(weight, "weight"),
                                   call.matrix<T>(y, "out"));
  });
  return y;
}

/// Splitting rows takes one of a view's two strides.
Tensor splittable(const Tensor& tensor, std::int64_t groups) {
  return groups == 1 || tensor.dim() <= 2 ? viewable(tensor)
                                          : viewable(tensor.flatten(0, -2)).view(tensor.sizes());
}

Tensor gated_rms_norm(const Tensor& x, const Tensor& z, const Tensor& weight, double eps,
                      bool gate_first, std::int64_t groups) {
  refuse_gradients(x, z, weight);
  Tensor y;
  with_rows(splittable(x, groups), eps, [&](const Call& call, auto rows, auto tag) {
    using T = typename decltype(tag)::type;
    y = like(x);
    const Tensor gate = splittable(z, groups);
    const auto weights = call.per_column<const T>(weight, "weight");
    rows.x = rows.x.split_rows(groups);
    return WeightedNorms<T>::gated(
        rows, call.matrix<const T>(gate, "z").split_rows(groups), gate_first,
        rf::cycle_rows(rf::matrix(weights.data(), 1, weights.size()).split_rows(groups)),
        call.matrix<T>(y, "out").split_rows(groups));
  });
  return y;
}

/// `out_of(call, tag)` gives the output.
template <class OutOf>
void qk_norm(const Tensor& x, const Tensor& weight, const Tensor& cos, const Tensor& sin,
             double eps, bool interleaved, OutOf out_of) {
  refuse_gradients(x, weight, cos, sin);
  with_rows(x, eps, [&](const Call& call, const auto& rows, auto tag) {
    using T = typename decltype(tag)::type;
    const TableTensor cosines(cos, "cos", x, x.dim() - 2);
    const TableTensor sines(sin, "sin", x, x.dim() - 2);
    return TableNorms<T>::rotary(rows, call.per_column<const T>(weight, "weight"),
                                 {cosines.view<T>(), sines.view<T>(), interleaved},
                                 out_of(call, tag));
  });
}

void qk_norm_in_place(const Tensor& x, const Tensor& weight, const Tensor& cos, const Tensor& sin,
                      double eps, bool interleaved) {
  qk_norm(x, weight, cos, sin, eps, interleaved, [&](const Call& call, auto tag) {
    return call.matrix<typename decltype(tag)::type>(x, "x");
  });
  mark_changed(x);
}

std::tuple<Tensor, Tensor> qk_norm_fp8(const Tensor& x, const Tensor& weight, const Tensor& cos,
                                       const Tensor& sin, double eps, bool interleaved) {
  Tensor codes;
  Tensor scales;
  qk_norm(x, weight, cos, sin, eps, interleaved, [&](const Call& call, auto /*tag*/) {
    codes = like(x, at::kFloat8_e4m3fn);
    scales = allocate(call.row_shape(), at::kFloat, x.device());
    return Fp8Rows{call.matrix<E4m3>(codes, "codes"), call.per_row<float>(scales, "scales")};
  });
  return {codes, scales};
}

/// Calls `body(call, rows, modulation, tag)`.
template <class Body>
void with_modulation(const Tensor& x, const Tensor& scale, const Tensor& shift, double eps,
                     Body body) {
  refuse_gradients(x, scale, shift);
  with_rows(x, eps, [&](const Call& call, const auto& rows, auto tag) {
    using T = typename decltype(tag)::type;
    const TableTensor scales(scale, "scale", x, scale.dim() - 1);
    const TableTensor shifts(shift, "shift", x, shift.dim() - 1);
    return body(call, rows, Modulation<T>{scales.view<T>(), shifts.view<T>()}, tag);
  });
}

Tensor ada_layer_norm(const Tensor& x, const Tensor& scale, const Tensor& shift, double eps) {
  Tensor y;
  with_modulation(x, scale, shift, eps, [&](const Call& call, auto rows, auto by, auto tag) {
    using T = typename decltype(tag)::type;
    y = like(x);
    return TableNorms<T>::ada(rows, by, call.matrix<T>(y, "out"));
  });
  return y;
}

std::tuple<Tensor, Tensor> ada_layer_norm_fp8(const Tensor& x, const Tensor& scale,
                                              const Tensor& shift, double eps) {
  Tensor codes;
  Tensor scales;
  with_modulation(x, scale, shift, eps, [&](const Call& call, auto rows, auto by, auto tag) {
    at::DimVector shape(call.row_shape());
    shape.push_back((call.cols() + 127) / 128);
    codes = like(x, at::kFloat8_e4m3fn);
    scales = allocate(shape, at::kFloat, x.device());
    return TableNorms<typename decltype(tag)::type>::ada(
        rows, by,
        Fp8Groups{call.matrix<E4m3>(codes, "codes"), call.per_group<float>(scales, "scales")});
  });
  return {codes, scales};
}

std::tuple<Tensor, Tensor> gated_add_ada_layer_norm(const Tensor& x, const Tensor& gate,
                                                    const Tensor& residual, const Tensor& scale,
                                                    const Tensor& shift, double eps) {
  refuse_gradients(gate, residual);
  Tensor y;
  Tensor sum;
  with_modulation(x, scale, shift, eps, [&](const Call& call, auto rows, auto by, auto tag) {
    using T = typename decltype(tag)::type;
    const TableTensor gates(gate, "gate", x, gate.dim() - 1);
    const Tensor added = viewable(residual);
    y = like(x);
    sum = like(x);
    return TableNorms<T>::gated_add_ada(
        rows, gates.view<T>(),
        {call.matrix<const T>(added, "residual"), call.matrix<T>(sum, "sum")}, by,
        call.matrix<T>(y, "out"));
  });
  return {y, sum};
}

}  // namespace
}  // namespace extension

TORCH_LIBRARY_FRAGMENT(rowfuse, library) {
  using namespace extension;
  const std::string eps = ", float eps=1e-6";
  const std::string rotary =
      " x, Tensor weight, Tensor cos, Tensor sin" + eps + ", bool interleaved=False) -> ";
  const std::string modulated = ", Tensor scale, Tensor shift" + eps + ") -> ";
  define(library, "l2_norm",
         "(Tensor x, Tensor? gamma=None, float eps=1e-12, bool floor=False) -> Tensor",
         TORCH_FN(l2_norm));
  define(library, "gemma_rms_norm", "(Tensor x, Tensor weight" + eps + ") -> Tensor",
         TORCH_FN(gemma_rms_norm));
  define(library, "gated_rms_norm",
         "(Tensor x, Tensor z, Tensor weight" + eps +
             ", bool gate_first=True, int groups=1) -> Tensor",
         TORCH_FN(gated_rms_norm));
  define(library, "qk_norm_in_place", "(Tensor(a!)" + rotary + "()", TORCH_FN(qk_norm_in_place));
  define(library, "qk_norm_fp8", "(Tensor" + rotary + "(Tensor, Tensor)", TORCH_FN(qk_norm_fp8));
  define(library, "ada_layer_norm", "(Tensor x" + modulated + "Tensor", TORCH_FN(ada_layer_norm));
  define(library, "ada_layer_norm_fp8", "(Tensor x" + modulated + "(Tensor, Tensor)",
         TORCH_FN(ada_layer_norm_fp8));
  define(library, "gated_add_ada_layer_norm",
         "(Tensor x, Tensor gate, Tensor residual" + modulated + "(Tensor, Tensor)",
         TORCH_FN(gated_add_ada_layer_norm));
}

// torch.ops.rowfuse: the quantizers by name, alone or after a norm or SwiGLU, and their sources.
#include <torch/library.h>

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "op_support.cuh"
#include "quantize_kernels.cuh"

namespace extension {
namespace {

using at::Tensor;
using rf::pytorch::Call;
using rf::pytorch::scalar_type_of;
/// Codes, scales, and the zero points or the tensor scale if the recipe has them.
using Tensors = std::vector<Tensor>;

rf::ScaleLayout layout_named(std::string_view name) {
  constexpr std::string_view names[] = {"row_major", "padded_row_major", "column_major",
                                        "packed_columns", "tiled"};
  for (std::size_t i = 0; i < std::size(names); ++i) {
    if (name == names[i]) return static_cast<rf::ScaleLayout>(i);
  }
  TORCH_CHECK_VALUE(false, "rowfuse: layout: '", name, "' is unknown");
}

template <class... Recipes>
Recipe recipe_named(std::string_view name, const std::variant<Recipes...>* /*list*/) {
  Recipe recipe;
  const bool known = ((name == Recipes::name && (recipe = Recipes{}, true)) || ...);
  TORCH_CHECK_VALUE(known, "rowfuse: recipe: '", name,
                    "' is not one of:", ((std::string(" ") + Recipes::name) + ...));
  return recipe;
}

/// Row-major scales have an axis for the groups; the other layouts are flat.
template <class R>
at::DimVector scale_shape(const Call& call, rf::ScaleLayout layout) {
  at::DimVector shape(R::scope_rows == 1 ? call.row_shape() : at::IntArrayRef{});
  if constexpr (R::scope_cols == 0) {
    TORCH_CHECK_VALUE(layout == rf::ScaleLayout::row_major, "rowfuse: layout: ", R::name,
                      " has no groups");
  } else {
    const rf::Index rows = (call.rows() + R::scope_rows - 1) / R::scope_rows;
    if (layout != rf::ScaleLayout::row_major)
      return {rf::group_scale_count(rows, call.cols(), R::scope_cols, layout)};
    if (R::scope_rows > 1) shape.push_back(rows);
    shape.push_back(rf::group_scale_count(1, call.cols(), R::scope_cols));
  }
  return shape;
}

/// Points a recipe at tensors, whose shapes it checks.
template <class R>
void view(R& recipe, const Call& call, const Tensors& tensors, rf::ScaleLayout layout) {
  using Extra = typename R::Extra;
  constexpr std::size_t count = std::is_same_v<Extra, rf::None> ? 2 : 3;
  TORCH_CHECK_VALUE(tensors.size() == count, "rowfuse: ", R::name, " has ", count, " tensors, not ",
                    tensors.size());
  const at::DimVector shape = scale_shape<R>(call, layout);
  TORCH_CHECK_VALUE(tensors[1].sizes() == at::IntArrayRef(shape), "rowfuse: scales: has shape ",
                    tensors[1].sizes(), ", not ", at::IntArrayRef(shape));
  recipe.codes = call.matrix<typename R::Code>(tensors[0], "codes");
  recipe.scales = call.per_group<typename R::Scale>(tensors[1], "scales", layout);
  if constexpr (std::is_same_v<Extra, float>) {
    recipe.extra = call.per_tensor<float>(tensors[2], "tensor_scale").data();
  } else if constexpr (count == 3) {
    TORCH_CHECK_VALUE(tensors[2].sizes() == tensors[1].sizes(),
                      "rowfuse: zero points: must have the shape of the scales");
    recipe.extra = call.per_row<Extra>(tensors[2], "zero points").data();
  }
}

/// New tensors for the result of `call`, and the recipe that writes them.
struct Output {
  Recipe recipe;
  Tensors tensors;

  Output(const Call& call, at::Device device, std::string_view name, std::string_view layout_name,
         const OptionalTensor& tensor_scale)
      : recipe(recipe_named(name, static_cast<Recipe*>(nullptr))) {
    const rf::ScaleLayout layout = layout_named(layout_name);
    const bool given = std::holds_alternative<Nvfp4<false>>(recipe);
    TORCH_CHECK_VALUE(given == tensor_scale.has_value(),
                      "rowfuse: tensor_scale: nvfp4 needs it, and no other recipe takes it");
    std::visit(
        [&](auto& chosen) {
          using R = std::decay_t<decltype(chosen)>;
          using Code = typename R::Code;
          const at::DimVector shape = scale_shape<R>(call, layout);
          tensors = {allocate(call.shape_as<Code>(), scalar_type_of<Code>(), device),
                     allocate(shape, scalar_type_of<typename R::Scale>(), device)};
          if constexpr (std::is_same_v<typename R::Extra, float>) {
            tensors.push_back(given ? *tensor_scale : allocate({}, at::kFloat, device));
          } else if constexpr (!std::is_same_v<typename R::Extra, rf::None>) {
            tensors.push_back(allocate(shape, at::kInt, device));
          }
          view(chosen, call, tensors, layout);
          // Without rows, nothing is launched that would write a tensor's scale.
          if (call.rows() == 0 && !given) tensors.back().fill_(1);
        },
        recipe);
    if (given) tensors.pop_back();
  }
};

Tensors quantize(const Tensor& x, std::string_view recipe, std::string_view layout,
                 const OptionalTensor& tensor_scale) {
  refuse_gradients(x, tensor_scale);
  const Call call(x);
  const Tensor input = rf::pytorch::viewable(x);
  Output out(call, x.device(), recipe, layout, tensor_scale);
  dispatch_float(x.scalar_type(), "x", [&](auto tag) {
    using T = typename decltype(tag)::type;
    return Conversions<T>::quantize(call.matrix<const T>(input, "x"), out.recipe, call);
  });
  return std::move(out.tensors);
}

Tensor dequantize(at::TensorList tensors, std::string_view name, std::int64_t cols,
                  at::ScalarType dtype, std::string_view layout) {
  TORCH_CHECK_VALUE(!tensors.empty() && tensors[0].dim() > 0 && tensors[0].is_cuda() && cols >= 0,
                    "rowfuse: needs codes on a GPU, and a width that is not negative");
  for (const Tensor& each : tensors) refuse_gradients(each);
  at::DimVector shape(tensors[0].sizes());
  shape.back() = cols;
  Tensor y = allocate(shape, dtype, tensors[0].device());
  const Call call(y);
  Recipe recipe = recipe_named(name, static_cast<Recipe*>(nullptr));
  std::visit([&](auto& chosen) { view(chosen, call, tensors.vec(), layout_named(layout)); },
             recipe);
  dispatch_float(dtype, "dtype", [&](auto tag) {
    using T = typename decltype(tag)::type;
    return Conversions<T>::dequantize(recipe, call.matrix<T>(y, "y"), call);
  });
  return y;
}

Tensors swiglu_quantize(const Tensor& x, std::string_view recipe, std::string_view layout,
                        const OptionalTensor& tensor_scale) {
  refuse_gradients(x, tensor_scale);
  const Call call(x);
  const Tensor input = rf::pytorch::viewable(x);
  const Tensor half = input.narrow(-1, 0, x.size(-1) / 2);
  Output out(Call(half), x.device(), recipe, layout, tensor_scale);
  dispatch_float(x.scalar_type(), "x", [&](auto tag) {
    using T = typename decltype(tag)::type;
    return Fusions<T>::swiglu(call.matrix<const T>(input, "x"), out.recipe, call);
  });
  return std::move(out.tensors);
}

/// With a residual, the sum follows the recipe's tensors.
Tensors rms_norm_quantize(const Tensor& x, const Tensor& weight, std::string_view recipe,
                          const OptionalTensor& residual, double eps, std::string_view layout,
                          const OptionalTensor& tensor_scale) {
  refuse_gradients(x, weight, residual, tensor_scale);
  const Call call(x);
  const Tensor input = rf::pytorch::viewable(x);
  const Tensor addend = residual ? rf::pytorch::viewable(*residual) : Tensor();
  Output out(call, x.device(), recipe, layout, tensor_scale);
  if (residual) out.tensors.push_back(allocate(x.sizes(), x.scalar_type(), x.device()));
  dispatch_float(x.scalar_type(), "x", [&](auto tag) {
    using T = typename decltype(tag)::type;
    std::optional<Residual<T>> added;
    if (residual)
      added = {call.matrix<const T>(addend, "residual"), call.matrix<T>(out.tensors.back(), "sum")};
    return Fusions<T>::rms_norm(call.matrix<const T>(input, "x"), added,
                                call.per_column<const T>(weight, "weight"), static_cast<float>(eps),
                                out.recipe, call);
  });
  return std::move(out.tensors);
}

}  // namespace
}  // namespace extension

TORCH_LIBRARY_FRAGMENT(rowfuse, library) {
  using extension::define;
  const std::string tail = "str layout='row_major', Tensor? tensor_scale=None) -> Tensor[]";
  define(library, "quantize", "(Tensor x, str recipe, " + tail, TORCH_FN(extension::quantize));
  define(library, "swiglu_quantize", "(Tensor x, str recipe, " + tail,
         TORCH_FN(extension::swiglu_quantize));
  define(library, "rms_norm_quantize",
         "(Tensor x, Tensor weight, str recipe, Tensor? residual=None, float eps=1e-6, " + tail,
         TORCH_FN(extension::rms_norm_quantize));
  define(library, "dequantize",
         "(Tensor[] tensors, str recipe, int cols, ScalarType dtype, str layout='row_major') -> "
         "Tensor",
         TORCH_FN(extension::dequantize));
}

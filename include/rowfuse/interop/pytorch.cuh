// Views, dtypes, streams and errors for PyTorch extensions. Unlike the rest of rowfuse, it throws.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/util/accumulate.h>

#include <string>
#include <type_traits>

#include "../core/config.cuh"
#include "../core/scale_layout.cuh"
#include "../core/status.cuh"
#include "../core/views.cuh"
#include "../device/options.cuh"
#include "../numeric/dtype.cuh"
#include "axes.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace pytorch {

/// PyTorch's dtype for an element type of rowfuse's. Packed types that it lacks are bytes.
template <class T>
constexpr at::ScalarType scalar_type_of() {
  // In the order of DType.
  constexpr at::ScalarType types[] = {at::kFloat,    at::kDouble,        at::kHalf,
                                      at::kBFloat16, at::kFloat8_e4m3fn, at::kFloat8_e5m2,
                                      at::kChar,     at::kByte,          at::kShort,
                                      at::kUInt16,   at::kInt,           at::kUInt32,
                                      at::kLong,     at::kUInt64,        at::kFloat8_e8m0fnu,
                                      at::kByte,     at::kByte,          at::kFloat4_e2m1fn_x2,
                                      at::kByte,     at::kByte};
  return types[static_cast<int>(dtype_of<T>)];
}

/// Throws a failure: a ValueError for bad arguments, and otherwise a RuntimeError.
inline void check(const Status& status) {
  TORCH_CHECK_VALUE(status.code() != StatusCode::invalid_argument, "rowfuse: ", status.message());
  TORCH_CHECK(status.ok(), "rowfuse: ", status.message());
}

/// Calls `body(TypeTag<T>{})` for the `T` among `Ts` that has this dtype, or throws a TypeError.
/// `body` returns nothing, or a Status, which is checked.
template <class... Ts, class Body>
void dispatch(at::ScalarType dtype, const char* name, Body&& body) {
  static_assert(!(detail::is_packed<Ts> || ...), "rowfuse: a dtype cannot tell packed types apart");
  DType found{};
  const bool listed = ((dtype == scalar_type_of<Ts>() && (found = dtype_of<Ts>, true)) || ...);
  if (!listed) {
    std::string accepted;
    ((accepted += std::string(" ") + c10::toString(scalar_type_of<Ts>())), ...);
    TORCH_CHECK_TYPE(false, "rowfuse: ", name, ": dtype ", dtype, " is not one of:", accepted);
  }
  check(rowfuse::dispatch<Ts...>(found, body));
}

/// What keeps a tensor from being a Matrix of its own memory, or null.
inline const char* fold(const at::Tensor& tensor, int column_axes, detail::Folded& folded) {
  if (tensor.layout() != at::kStrided || tensor.is_nested()) return "is not a strided tensor";
  if (tensor.is_neg()) return "is a lazily negated view";
  const at::IntArrayRef sizes = tensor.sizes();
  const at::IntArrayRef strides = tensor.strides();
  const auto axis_at = [&](int i) { return Axis{sizes[i], strides[i]}; };
  return detail::fold_axes(static_cast<int>(sizes.size()), column_axes, axis_at, folded);
}

/// `tensor` itself if `Call::matrix` can take its layout, and otherwise a contiguous copy.
inline at::Tensor viewable(const at::Tensor& tensor, int column_axes = 1) {
  detail::Folded folded;
  return fold(tensor, column_axes, folded) == nullptr ? tensor : tensor.resolve_neg().contiguous();
}

/// One call on the device of its input. While it lives, that device is current. It makes views of
/// tensors that match the input, and converts to options for PyTorch's current stream.
///
/// A view of `const T` reads, and one of `T` writes. `name` appears in errors.
class Call {
 public:
  /// The last `column_axes` axes of `input` form a row. `input` must outlive the call.
  explicit Call(const at::Tensor& input, int column_axes = 1)
      : device_(device_of(input)),
        guard_(device_),
        sizes_(input.sizes()),
        column_axes_(column_axes) {
    TORCH_CHECK_VALUE(column_axes >= 1 && column_axes <= input.dim(), "rowfuse: cannot normalize ",
                      column_axes, " axes of an input of shape ", sizes_);
  }

  /// With the workspace that the input's rows need.
  operator LaunchOptions() const { return options(workspace_bytes(plan_for(cols()))); }

  /// With a workspace from PyTorch's allocator, which lasts until a larger one is asked for.
  [[nodiscard]] LaunchOptions options(Index bytes) const {
    if (bytes > workspace_bytes_) {
      workspace_ = c10::cuda::CUDACachingAllocator::get()->allocate(bytes);
      workspace_bytes_ = bytes;
    }
    LaunchOptions result = c10::cuda::getCurrentCUDAStream(device_.index()).stream();
    result.workspace = workspace_.get();
    result.workspace_bytes = workspace_bytes_;
    return result;
  }

  /// The input's shape without its normalized axes.
  [[nodiscard]] at::IntArrayRef row_shape() const {
    return sizes_.slice(0, sizes_.size() - column_axes_);
  }

  /// The shape of a tensor that holds the input as `T`. A packed type has one axis of bytes in
  /// place of the normalized ones.
  template <class T>
  [[nodiscard]] at::DimVector shape_as() const {
    if (!detail::is_packed<T>) return at::DimVector(sizes_);
    at::DimVector shape(row_shape());
    shape.push_back(matrix_bytes<T>(1, cols()));
    return shape;
  }

  [[nodiscard]] Index rows() const { return c10::multiply_integers(row_shape()); }
  [[nodiscard]] Index cols() const { return c10::multiply_integers(column_shape()); }

  /// A tensor of `shape_as<T>()`. It may be a strided slice.
  template <class T>
  [[nodiscard]] Matrix<T> matrix(const at::Tensor& tensor, const char* name) const {
    detail::Folded folded;
    const char* const problem = fold(tensor, detail::is_packed<T> ? 1 : column_axes_, folded);
    TORCH_CHECK_VALUE(problem == nullptr, "rowfuse: ", name, ": ", problem);
    if constexpr (detail::is_packed<T>) {
      require_shape(tensor, name, shape_as<T>());
      const Matrix<T> bytes = folded.over(data<T>(tensor, name));
      const auto in_elements = [&](Axis axis) {
        constexpr int bits = detail::storage_bits<T>;
        TORCH_CHECK_VALUE(axis.count < 2 || axis.stride * 8 % bits == 0, "rowfuse: ", name,
                          ": its rows must be a multiple of 3 bytes apart");
        return Axis{axis.count, axis.count < 2 ? bytes.cols() * 8 / bits : axis.stride * 8 / bits};
      };
      return {bytes.data(), in_elements(bytes.outer()), in_elements(bytes.inner()), cols()};
    } else {
      require_shape(tensor, name, sizes_);
      return folded.over(data<T>(tensor, name));
    }
  }

  /// A contiguous tensor of the shape of the normalized axes.
  template <class T>
  [[nodiscard]] PerColumn<T> per_column(const at::Tensor& tensor, const char* name) const {
    require_shape(tensor, name, column_shape());
    return {contiguous_data<T>(tensor, name), tensor.numel()};
  }

  /// A contiguous tensor with an element for each row, in any shape.
  template <class T>
  [[nodiscard]] PerRow<T> per_row(const at::Tensor& tensor, const char* name) const {
    return {contiguous_data<T>(tensor, name), tensor.numel()};
  }

  /// A contiguous tensor with an element for each group or block, in any shape.
  template <class T>
  [[nodiscard]] PerGroup<T> per_group(const at::Tensor& tensor, const char* name,
                                      ScaleLayout layout = ScaleLayout::row_major) const {
    return {contiguous_data<T>(tensor, name), tensor.numel(), layout};
  }

  /// A tensor of one element.
  template <class T>
  [[nodiscard]] PerTensor<T> per_tensor(const at::Tensor& tensor, const char* name) const {
    TORCH_CHECK_VALUE(tensor.numel() == 1, "rowfuse: ", name, ": has ", tensor.numel(),
                      " elements, not 1");
    return {contiguous_data<T>(tensor, name), 1};
  }

 private:
  [[nodiscard]] at::IntArrayRef column_shape() const {
    return sizes_.slice(sizes_.size() - column_axes_);
  }

  static at::Device device_of(const at::Tensor& input) {
    TORCH_CHECK_VALUE(input.is_cuda(), "rowfuse: the input is on ", input.device(),
                      ", not on a GPU");
    TORCH_CHECK_VALUE(!input.is_nested(), "rowfuse: the input is not a strided tensor");
    return input.device();
  }

  static void require_shape(const at::Tensor& tensor, const char* name, at::IntArrayRef shape) {
    TORCH_CHECK_VALUE(tensor.sizes() == shape, "rowfuse: ", name, ": has shape ", tensor.sizes(),
                      ", not ", shape);
  }

  template <class T>
  T* data(const at::Tensor& tensor, const char* name) const {
    TORCH_CHECK_VALUE(tensor.device() == device_, "rowfuse: ", name, ": is on ", tensor.device(),
                      ", but the input is on ", device_);
    TORCH_CHECK_TYPE(tensor.scalar_type() == scalar_type_of<T>(), "rowfuse: ", name, ": has dtype ",
                     tensor.scalar_type(), ", not ", scalar_type_of<T>());
    if constexpr (std::is_const_v<T>) {
      return static_cast<T*>(tensor.const_data_ptr());
    } else {
      return static_cast<T*>(tensor.mutable_data_ptr());
    }
  }

  template <class T>
  T* contiguous_data(const at::Tensor& tensor, const char* name) const {
    TORCH_CHECK_VALUE(tensor.layout() == at::kStrided && tensor.is_contiguous() && !tensor.is_neg(),
                      "rowfuse: ", name, ": is not a plain contiguous tensor");
    return data<T>(tensor, name);
  }

  at::Device device_;
  c10::cuda::CUDAGuard guard_;
  at::IntArrayRef sizes_;
  int column_axes_;
  mutable c10::DataPtr workspace_;
  mutable Index workspace_bytes_ = 0;
};

}  // namespace pytorch
ROWFUSE_NAMESPACE_END

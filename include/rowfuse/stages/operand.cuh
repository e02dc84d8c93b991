// What stages accept as operands and outputs.
#pragma once

#include <cuda/std/type_traits>

#include "../core/config.cuh"
#include "../core/tables.cuh"
#include "../core/views.cuh"
#include "../numeric/format.cuh"
#include "../numeric/scalar_cast.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class T>
inline constexpr bool is_element = has_format_v<::cuda::std::remove_const_t<T>>;

template <class T>
inline constexpr bool is_operand = has_format_v<T>;
template <class T>
inline constexpr bool is_operand<Matrix<T>> = is_element<T>;
template <class T, Per Scope>
inline constexpr bool is_operand<Vector<T, Scope>> = is_element<T> && !is_packed<T>;

template <class T, class Columns>
inline constexpr bool is_operand<Table<T, Columns>> = is_element<T> && !is_packed<T>;

template <class T>
inline constexpr bool is_output_matrix = false;
template <class T>
inline constexpr bool is_output_matrix<Matrix<T>> = is_element<T> && !::cuda::std::is_const_v<T>;

/// A view as read-only and a number as a float, so that equal pipelines share their kernels.
template <class T>
ROWFUSE_HOST_DEVICE auto as_operand(const T& operand) {
  if constexpr (has_format_v<T>) {
    return cast_scalar<float>(operand);
  } else {
    return detail::read_only(operand);
  }
}

template <class T>
using OperandOf = decltype(detail::as_operand(::cuda::std::declval<T>()));

template <class... Ts>
ROWFUSE_HOST_DEVICE constexpr bool check_operands() {
  constexpr bool valid = (is_operand<Ts> && ...);
  static_assert(
      valid,
      "rowfuse: an operand or scale is a number, or a view (rf::matrix, rf::per_column, "
      "rf::per_row, rf::per_tensor) of a type that has an rf::Format; wrap a pointer in one");
  return valid;
}

template <class T>
ROWFUSE_HOST_DEVICE constexpr bool check_input_matrix() {
  constexpr bool valid = is_matrix<T> && is_operand<T>;
  static_assert(valid, "rowfuse: the input must be an rf::matrix of a type that has an rf::Format");
  return valid;
}

template <class T>
ROWFUSE_HOST_DEVICE constexpr bool check_output_matrix() {
  static_assert(is_output_matrix<T>,
                "rowfuse: the output must be an rf::matrix of a non-const type that has an "
                "rf::Format");
  return is_output_matrix<T>;
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

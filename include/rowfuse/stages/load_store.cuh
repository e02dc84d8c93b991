// Stages that read and write whole matrices.
#pragma once

#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../core/views.cuh"
#include "../numeric/cast.cuh"
#include "operand.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class T>
struct Load : Stage {
  static constexpr const char* name = "load";
  static constexpr bool is_source = true;

  Matrix<const T> input;

  [[nodiscard]] ROWFUSE_HOST_DEVICE auto operands() const { return tuple_of(input); }
  [[nodiscard]] ROWFUSE_HOST_DEVICE float8 map(NoState /*state*/, const float8& /*values*/,
                                               const Pack<T, pack_size>& loaded) const {
    return cast_pack<float>(loaded);
  }
};

template <class T>
struct Store : Stage {
  static constexpr const char* name = "store";
  static constexpr bool is_sink = true;

  Matrix<T> output;

  [[nodiscard]] ROWFUSE_HOST_DEVICE auto outputs() const { return tuple_of(output); }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto map(NoState /*state*/, const float8& values) const {
    return cast_pack<T>(values);
  }
};

/// A whole pipeline that copies by CastFunctor. A trip through float would round a double or a wide
/// integer twice.
template <class From, class To>
struct Cast : Stage {
  static constexpr const char* name = "cast";
  static constexpr bool is_source = true;
  static constexpr bool is_sink = true;

  Matrix<const From> input;
  Matrix<To> output;

  ROWFUSE_HOST_DEVICE static constexpr const char* buffer_name(int index) {
    return index == 0 ? "x" : "out";
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto operands() const { return tuple_of(input); }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto outputs() const { return tuple_of(output); }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto map(NoState /*state*/, const float8& /*values*/,
                                             const Pack<From, pack_size>& loaded) const {
    return cast_pack<To>(loaded);
  }
};

}  // namespace detail

/// The source of a pipeline: the elements of a matrix, as floats.
template <class Input>
ROWFUSE_HOST_DEVICE auto load([[maybe_unused]] const Input& input) {
  if constexpr (detail::check_input_matrix<Input>()) {
    return detail::Load<typename Input::value_type>{{}, input};
  } else {
    return detail::InvalidStage{};
  }
}

/// Writes the values, rounded to the matrix's type, and passes them on unrounded.
template <class Output>
ROWFUSE_HOST_DEVICE auto store([[maybe_unused]] const Output& output) {
  if constexpr (detail::check_output_matrix<Output>()) {
    return detail::Store<typename Output::value_type>{{}, output};
  } else {
    return detail::InvalidStage{};
  }
}

ROWFUSE_NAMESPACE_END

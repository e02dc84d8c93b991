// Checks a pipeline's arguments before anything runs. Host only.
#pragma once

#include <cstdint>
#include <cstdio>
#include <type_traits>

#include "config.cuh"
#include "footprint.cuh"
#include "pipeline.cuh"
#include "stage.cuh"
#include "status.cuh"
#include "views.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Where an argument stands in a pipeline. The text is only built for a failure.
struct Origin {
  const char* argument;  // Its name in a one-line call, or null in a user's pipeline.
  const char* stage;
  int stage_number;
  const char* part;

  struct Text {
    char chars[64];
  };

  [[nodiscard]] Text text() const {
    Text text{};
    const bool has_prefix = argument == nullptr || *argument != '\0';
    const char* const space = part != nullptr && has_prefix ? " " : "";
    const char* const suffix = part != nullptr ? part : "";
    if (argument != nullptr) {
      std::snprintf(text.chars, sizeof text.chars, "%s%s%s", argument, space, suffix);
    } else {
      std::snprintf(text.chars, sizeof text.chars, "stage %d (%s)%s%s", stage_number, stage, space,
                    suffix);
    }
    return text;
  }

  template <class... Args>
  Status refuse(const char* problem, Args... args) const {
    return Status::failure(StatusCode::invalid_argument, text().chars, problem, args...);
  }
};

/// A view without its type. Sizes and strides are in elements.
struct Buffer {
  enum class Shape : unsigned char { matrix, per_column, per_row, per_tensor };

  Origin origin;
  bool written;
  Shape shape;
  Index address;
  Index element_size;
  Index element_alignment;
  Index cols;
  Axis outer;
  Axis inner;

  [[nodiscard]] Index rows() const { return outer.count * inner.count; }
  [[nodiscard]] Footprint footprint() const {
    return {address,
            cols * element_size,
            {outer.count, outer.stride * element_size},
            {inner.count, inner.stride * element_size}};
  }
};

// For printf, whose %lld is not int64_t everywhere.
inline long long printable(Index value) { return value; }

inline Status check_extent(const Buffer& buffer) {
  const Origin& origin = buffer.origin;
  if (buffer.cols < 0 || buffer.outer.count < 0 || buffer.inner.count < 0) {
    return origin.refuse("has a negative size");
  }
  // Summed in double, so that absurd sizes cannot wrap round and pass.
  auto elements = static_cast<double>(buffer.cols);
  for (const Axis axis : {buffer.inner, buffer.outer}) {
    elements += static_cast<double>(axis.count - 1) * static_cast<double>(axis.stride);
  }
  const double rows =
      static_cast<double>(buffer.outer.count) * static_cast<double>(buffer.inner.count);
  if (buffer.outer.count > 1 && rows >= static_cast<double>(IndexDivisor::limit)) {
    return Status::failure(StatusCode::unsupported, origin.text().chars,
                           "a view with two row strides must have fewer than 2^31 rows");
  }
  if (rows == 0) return {};
  const Index stride = buffer.outer.count > 1 && buffer.outer.stride < buffer.inner.stride
                           ? buffer.outer.stride
                           : buffer.inner.stride;
  if (stride < buffer.cols) {
    return origin.refuse("row stride %lld is below the width %lld", printable(stride),
                         printable(buffer.cols));
  }
  if (elements * static_cast<double>(buffer.element_size) > 0x1p56) {
    return origin.refuse("spans more than 2^56 bytes");
  }
  return {};
}

inline Status check_shape(const Buffer& buffer, Index rows, Index cols) {
  const Origin& origin = buffer.origin;
  if (buffer.shape == Buffer::Shape::matrix && (buffer.rows() != rows || buffer.cols != cols)) {
    return origin.refuse("is %lld x %lld, but the input is %lld x %lld", printable(buffer.rows()),
                         printable(buffer.cols), printable(rows), printable(cols));
  }
  if (buffer.shape == Buffer::Shape::per_column && buffer.cols != cols) {
    return origin.refuse("has %lld elements, but the input has %lld columns",
                         printable(buffer.cols), printable(cols));
  }
  if (buffer.shape == Buffer::Shape::per_tensor && buffer.cols != 1) {
    return origin.refuse("has %lld elements, not 1", printable(buffer.cols));
  }
  // A longer output is fine: engines size it once, for their largest batch.
  if (buffer.shape == Buffer::Shape::per_row &&
      (buffer.written ? buffer.cols < rows : buffer.cols != rows)) {
    return origin.refuse("has %lld elements, but the input has %lld rows", printable(buffer.cols),
                         printable(rows));
  }
  return {};
}

inline Status check_memory(const Buffer& buffer) {
  const Footprint footprint = buffer.footprint();
  if (footprint.empty()) return {};
  if (buffer.address == 0) return buffer.origin.refuse("data is null");
  if ((buffer.address & (buffer.element_alignment - 1)) != 0) {
    return buffer.origin.refuse("data is not aligned to its element type");
  }
  if (buffer.written && overlaps_itself(footprint)) {
    return buffer.origin.refuse("its rows overlap each other");
  }
  return {};
}

inline Status check_overlap(const Buffer& output, const Buffer& other) {
  if (!overlap(output.footprint(), other.footprint())) return {};
  if (other.written) {
    return output.origin.refuse("overlaps %s, which is also written", other.origin.text().chars);
  }
  const bool in_place = output.shape == other.shape && output.element_size == other.element_size &&
                        same_rows(output.footprint(), other.footprint());
  if (in_place) return {};
  return output.origin.refuse(
      "overlaps %s but is not in place (the same pointer, element size and strides)",
      other.origin.text().chars);
}

/// The first buffer is the input.
inline Status check_buffers(Buffer* buffers, int count) {
  const Buffer& input = buffers[0];
  for (int i = 0; i < count; ++i) {
    Buffer& buffer = buffers[i];
    if (Status status = check_extent(buffer); !status.ok()) return status;
    if (Status status = check_shape(buffer, input.rows(), input.cols); !status.ok()) return status;
    if (input.rows() == 0) continue;
    if (buffer.shape == Buffer::Shape::per_row) buffer.cols = input.rows();  // All that is used.
    if (Status status = check_memory(buffer); !status.ok()) return status;
    for (int j = 0; j < i; ++j) {
      if (!buffer.written && !buffers[j].written) continue;
      Status status =
          buffer.written ? check_overlap(buffer, buffers[j]) : check_overlap(buffers[j], buffer);
      if (!status.ok()) return status;
    }
  }
  return {};
}

/// Gathers the buffers of a pipeline's stages and the first bad parameter.
template <int Capacity>
class Arguments {
 public:
  explicit Arguments(const char* const* stage_names) : stage_names_(stage_names) {}

  template <class S>
  void add_stage(const S& stage) {
    origin_ = {stage_names_ != nullptr ? stage_names_[stages_] : nullptr, S::name, stages_ + 1,
               nullptr};
    ++stages_;
    if (const Problem problem = stage.problem(); problem.text != nullptr && status_.ok()) {
      origin_.part = problem.parameter;
      status_ = origin_.refuse(problem.text);
    }
    const auto operands = stage.operands();
    const auto outputs = stage.outputs();
    add_views<S>(operands, typename decltype(operands)::Indices{}, 0);
    add_views<S>(outputs, typename decltype(outputs)::Indices{}, decltype(operands)::size);
  }

  Status check() { return status_.ok() ? check_buffers(buffers_, count_) : status_; }

 private:
  template <class S, class Views, int... I>
  void add_views(const Views& views, IndexList<I...> /*indices*/, [[maybe_unused]] int first) {
    ((origin_.part = S::buffer_name(first + I), add(detail::item<I>(views))), ...);
  }

  template <class T>
  void add(const Matrix<T>& view) {
    add(view.data(), Buffer::Shape::matrix, view.cols(), view.outer(), view.inner());
  }

  template <class T, Per Scope>
  void add(const Vector<T, Scope>& view) {
    constexpr Buffer::Shape shape = Scope == Per::column ? Buffer::Shape::per_column
                                    : Scope == Per::row  ? Buffer::Shape::per_row
                                                         : Buffer::Shape::per_tensor;
    add(view.data(), shape, view.size(), {1, 0}, {1, view.size()});
  }

  void add(float /*constant*/) {}

  template <class T>
  void add(T* data, Buffer::Shape shape, Index cols, Axis outer, Axis inner) {
    const auto address = static_cast<Index>(reinterpret_cast<std::uintptr_t>(data));
    buffers_[count_++] = Buffer{
        origin_, !std::is_const_v<T>, shape, address, sizeof(T), alignof(T), cols, outer, inner};
  }

  const char* const* stage_names_;
  Origin origin_{};
  int stages_ = 0;
  int count_ = 0;
  Status status_;
  Buffer buffers_[Capacity];
};

template <class... Stages, int... I>
Status validate_stages(const Pipeline<Stages...>& pipeline, IndexList<I...> /*indices*/) {
  constexpr int capacity = ((decltype(std::declval<Stages>().operands())::size +
                             decltype(std::declval<Stages>().outputs())::size) +
                            ...);
  Arguments<capacity> arguments(pipeline.stage_names);
  (arguments.add_stage(detail::item<I>(pipeline.stages)), ...);
  return arguments.check();
}

}  // namespace detail

/// The checks that `launch` and `run_on_host` make of shapes, pointers, overlap and parameters.
template <class... Stages>
Status validate(const Pipeline<Stages...>& pipeline) {
  if constexpr (Pipeline<Stages...>::well_formed) {
    return detail::validate_stages(pipeline, typename detail::Tuple<Stages...>::Indices{});
  } else {
    return {};
  }
}

ROWFUSE_NAMESPACE_END

// The buffers of a case, and the check of its output.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <rowfuse/core/views.cuh>
#include <stdexcept>
#include <string>

#include "../tests/support/elements.cuh"
#include "case.h"
#include "device_memory.cuh"
#include "graph_timer.cuh"

namespace bench {

inline constexpr float eps = 1e-6F;
inline constexpr float static_scale = 0.01F;

/// One set of buffers. Those that a case does not use are null.
template <class T>
struct Tensors {
  rowfuse::Matrix<const T> x;
  rowfuse::Matrix<const T> residual;
  rowfuse::Matrix<T> sum;
  rowfuse::Matrix<T> y;
  rowfuse::Matrix<support::E4m3> codes;
  rowfuse::PerRow<float> scales;
  rowfuse::PerColumn<const T> weight;
  rowfuse::PerColumn<const T> bias;
};

/// Nothing runs in place, so that a case moves what its floor moves. All sets share one weight.
template <class T>
class Workload {
 public:
  explicit Workload(const Case& spec)
      : op_(operations[spec.operation]),
        rows_(spec.rows),
        cols_(spec.cols),
        set_bytes_(padded(spec.bytes()) + 4 * padded(1)),
        memory_(random_memory<T>(sets_for(spec.bytes()) * set_bytes_)),
        weights_(random_memory<T>(2 * padded(cols_ * sizeof(T)))) {}

  [[nodiscard]] Tensors<T> tensors(int set) const {
    char* next = memory_.get() + set * set_bytes_;
    const auto take = [&](auto& view, auto element) {
      view = rowfuse::matrix(reinterpret_cast<decltype(element)*>(next), rows_, cols_);
      next += padded(rows_ * cols_ * sizeof element);
    };
    Tensors<T> tensors;
    take(tensors.x, T{});
    if (op_.residual) {
      take(tensors.residual, T{});
      take(tensors.sum, T{});
    }
    if (op_.output == Output::matrix) {
      take(tensors.y, T{});
    } else {
      take(tensors.codes, support::E4m3{});
      tensors.scales = rowfuse::per_row(reinterpret_cast<float*>(next), rows_);
    }
    const char* const weight = weights_.get();
    const char* const bias = weight + padded(cols_ * sizeof(T));
    tensors.weight = rowfuse::per_column(reinterpret_cast<const T*>(weight), cols_);
    tensors.bias = rowfuse::per_column(reinterpret_cast<const T*>(bias), cols_);
    return tensors;
  }

  /// Compares up to 33 rows of set 0, the first and the last among them, with the reference.
  void check_output() const {
    const Tensors<T> first = tensors(0);
    const std::int64_t steps = std::min<std::int64_t>(rows_ - 1, 32);
    for (std::int64_t step = 0; step <= steps; ++step) {
      const std::int64_t row = steps == 0 ? 0 : step * (rows_ - 1) / steps;
      if (!row_is_right(first, row))
        throw std::runtime_error("wrong output in row " + std::to_string(row));
    }
  }

 private:
  static std::int64_t padded(std::int64_t bytes) { return (bytes + 255) / 256 * 256; }

  template <class Element>
  support::Values read(const Element* first) const {
    return support::values_of(download(first, cols_));
  }

  [[nodiscard]] bool row_is_right(const Tensors<T>& tensors, std::int64_t row) const {
    support::Values x = read(tensors.x.row(row));
    if (op_.residual) {
      x = reference::add(x, read(tensors.residual.row(row)), support::format_of<T>());
      if (x != read(tensors.sum.row(row))) return false;
    }
    const bool centred = op_.norm == Norm::layer;
    const reference::Normalized expected =
        op_.norm == Norm::none
            ? reference::Normalized{x, x, x}
            : reference::normalize(x, centred, eps, read(tensors.weight.data()),
                                   centred ? read(tensors.bias.data()) : support::Values{});

    const bool quantized = op_.output != Output::matrix;
    const support::Values got = quantized ? read(tensors.codes.row(row)) : read(tensors.y.row(row));
    double scale = op_.output == Output::fp8_static ? static_scale : 1.0;
    if (op_.output == Output::fp8_row) {
      scale = download(tensors.scales.data() + row, 1)[0];
      const double ratio = scale / reference::row_scale(expected.values, reference::e4m3);
      if (!(std::fabs(ratio - 1) < 1e-5)) return false;
    }
    const reference::Format format = quantized ? reference::e4m3 : support::format_of<T>();
    for (std::int64_t i = 0; i < cols_; ++i) {
      const double error = std::fabs(got[i] - expected.values[i] / scale);
      if (!(error <= expected.tolerance(i, format, scale))) return false;
    }
    return true;
  }

  Operation op_;
  std::int64_t rows_;
  std::int64_t cols_;
  std::int64_t set_bytes_;
  DeviceMemory memory_;
  DeviceMemory weights_;
};

}  // namespace bench

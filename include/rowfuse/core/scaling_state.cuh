// The state of delayed scaling. Users put it in checkpoints, so its layout never changes.
#pragma once

#include "config.cuh"
#include "views.cuh"

ROWFUSE_NAMESPACE_BEGIN

/// A dense float32 matrix in device memory, with a column for each tensor.
class ScalingState {
 public:
  /// The rows.
  enum Field : unsigned char {
    scale_row,     ///< x is about code * scale.
    amax_row,      ///< The largest magnitude since the last update.
    largest_row,   ///< The largest code: 448 for E4M3.
    overflow_row,  ///< What the last update found: 0, 1 if codes clipped, or 2 for Inf or NaN.
    next_row,      ///< The entry of the history that the next update replaces.
    history_row,   ///< The first of `history_length` rows: a ring of earlier amax values.
  };

  /// The floats that a state takes.
  ROWFUSE_HOST_DEVICE static constexpr Index size_for(Index tensors, Index history_length) {
    return (history_row + history_length) * tensors;
  }

  ROWFUSE_HOST_DEVICE ScalingState(float* data, Index tensors, Index history_length)
      : data_(data), tensors_(tensors), history_length_(history_length) {}

  [[nodiscard]] ROWFUSE_HOST_DEVICE Index tensors() const { return tensors_; }
  [[nodiscard]] ROWFUSE_HOST_DEVICE Index history_length() const { return history_length_; }
  /// A `Field`, or `history_row + i`, of all tensors.
  [[nodiscard]] ROWFUSE_HOST_DEVICE float* row(Index field) const {
    return data_ + field * tensors_;
  }

  /// Calls refuse the views of a tensor that the state does not have.
  [[nodiscard]] ROWFUSE_HOST_DEVICE PerTensor<const float> scale(Index tensor) const {
    return element(scale_row, tensor);
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE PerTensor<float> amax(Index tensor) const {
    return element(amax_row, tensor);
  }

 private:
  [[nodiscard]] ROWFUSE_HOST_DEVICE PerTensor<float> element(Field field, Index tensor) const {
    if (tensor < 0 || tensor >= tensors_) return {data_, 0};
    return {data_ == nullptr ? nullptr : row(field) + tensor, 1};
  }

  float* data_;
  Index tensors_;
  Index history_length_;
};

ROWFUSE_NAMESPACE_END

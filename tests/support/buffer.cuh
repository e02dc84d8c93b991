// Typed test buffers.
#pragma once

#include <cstddef>
#include <rowfuse/core/views.cuh>
#include <vector>

#include "elements.cuh"
#include "memory.h"

namespace support {

using rowfuse::Index;

template <class T>
class Buffer {
 public:
  /// Unwritten elements. `shift` misaligns the buffer by that many elements.
  Buffer(Place place, Index size, int shift = 0)
      : size_(size), memory_(place, size * sizeof(T), shift * sizeof(T)) {}

  /// `values`, rounded to `T`.
  Buffer(Place place, const Values& values, int shift = 0)
      : Buffer(place, static_cast<Index>(values.size()), shift) {
    write(elements_of<T>(values));
  }

  void write(const std::vector<T>& elements) const { memory_.write(elements.data()); }

  [[nodiscard]] T* data() const { return static_cast<T*>(memory_.data()); }
  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] auto matrix(Index cols) const {
    return rowfuse::matrix(data(), size_ / cols, cols);
  }
  [[nodiscard]] auto per_column() const { return rowfuse::per_column(data(), size_); }
  [[nodiscard]] auto per_row() const { return rowfuse::per_row(data(), size_); }

  [[nodiscard]] std::vector<T> elements() const {
    std::vector<T> copy(size_);
    memory_.read(copy.data());
    return copy;
  }
  [[nodiscard]] Values values() const { return values_of(elements()); }

  [[nodiscard]] bool untouched() const {
    std::vector<unsigned char> bytes(size_ * sizeof(T));
    memory_.read(bytes.data());
    return bytes == std::vector<unsigned char>(bytes.size(), 0xFF);
  }

 private:
  Index size_;
  Memory memory_;
};

}  // namespace support

// Host or device memory between guard bytes.
#pragma once

#include <cstddef>
#include <vector>

namespace support {

enum class Place : unsigned char { host, gpu };

class Memory {
 public:
  /// Every byte starts as 0xFF, which is NaN in every floating-point format.
  Memory(Place place, std::size_t bytes, std::size_t misalignment);
  /// Fails the test if a guard byte has changed.
  ~Memory();
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  [[nodiscard]] void* data() const { return base_ + front_; }
  void write(const void* from) const;
  void read(void* to) const;

 private:
  void copy(void* to, const void* from, std::size_t bytes) const;

  Place place_;
  std::size_t front_;
  std::size_t bytes_;
  unsigned char* base_ = nullptr;
};

}  // namespace support

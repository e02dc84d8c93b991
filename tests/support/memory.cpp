#include "memory.h"

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <cstring>
#include <new>

namespace support {
namespace {

constexpr std::size_t guard = 256;
constexpr unsigned char fill = 0xFF;

}  // namespace

Memory::Memory(Place place, std::size_t bytes, std::size_t misalignment)
    : place_(place), front_(guard + misalignment), bytes_(bytes) {
  const std::size_t total = front_ + bytes_ + guard;
  if (place_ == Place::host) {
    base_ = static_cast<unsigned char*>(::operator new(total, std::align_val_t{guard}));
    std::memset(base_, fill, total);
  } else {
    EXPECT_EQ(cudaMalloc(reinterpret_cast<void**>(&base_), total), cudaSuccess);
    EXPECT_EQ(cudaMemset(base_, fill, total), cudaSuccess);
  }
}

Memory::~Memory() {
  std::vector<unsigned char> guards(front_ + guard);
  copy(guards.data(), base_, front_);
  copy(guards.data() + front_, base_ + front_ + bytes_, guard);
  EXPECT_TRUE(guards == std::vector<unsigned char>(guards.size(), fill))
      << "a write fell outside its buffer";
  if (place_ == Place::host) {
    ::operator delete(base_, std::align_val_t{guard});
  } else {
    EXPECT_EQ(cudaFree(base_), cudaSuccess);
  }
}

void Memory::write(const void* from) const { copy(data(), from, bytes_); }
void Memory::read(void* to) const { copy(to, data(), bytes_); }

void Memory::copy(void* to, const void* from, std::size_t bytes) const {
  if (bytes == 0) return;
  if (place_ == Place::host) {
    std::memcpy(to, from, bytes);
  } else {
    EXPECT_EQ(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), cudaSuccess);
  }
}

}  // namespace support

#include <rowfuse/collective/pack_io.cuh>

#include "../support/buffer.cuh"
#include "../support/checks.h"
#include "../support/places.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

ON_HOST_AND_GPU(PackIo);

template <class T, int N>
struct Copy {
  const T* from;
  T* part;
  T* whole;
  int count;

  __host__ __device__ void operator()(Index /*unused*/) const {
    rf::store_pack(whole, rf::load_pack<N>(from, count));
    rf::store_pack(part, rf::load_pack<N>(whole), count);
  }
};

template <class T, int N>
void check_every_count_and_shift(Place place) {
  for (int shift = 0; shift < N; ++shift) {
    for (int count = 0; count <= N; ++count) {
      const Buffer<T> from(place, random_values(count, 1), shift);
      const Buffer<T> part(place, count, shift);
      const Buffer<T> whole(place, N);
      for_each(place, 1, Copy<T, N>{from.data(), part.data(), whole.data(), count});
      Values expected = from.values();
      EXPECT_TRUE(identical(part.values(), expected));
      expected.resize(N);
      EXPECT_TRUE(identical(whole.values(), expected));
    }
  }
}

TEST_P(PackIo, MovesAnyCountAtAnyAlignment) {
  check_every_count_and_shift<E4m3, 8>(place());
  check_every_count_and_shift<Bf16, 8>(place());
  check_every_count_and_shift<__half, 3>(place());
  check_every_count_and_shift<float, 8>(place());
}

}  // namespace

// Stores packs of 32 bytes, which take two instructions a thread.
#pragma once

#include "../core/config.cuh"
#include "../numeric/pack.cuh"
#include "merge_tree.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

// As C++, nvcc splits one of the two stores below into four.
ROWFUSE_DEVICE void store_16_bytes(void* address, const Pack<unsigned, 4>& words) {
  asm volatile("st.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(words[0]), "r"(words[1]),
               "r"(words[2]), "r"(words[3])
               : "memory");
}

/// Stores the consecutive, aligned packs of `lanes` lanes; `left` counts the values from `data` to
/// the row's end. Written as they are, both instructions would fill half of each 32-byte sector,
/// at up to 10% of a norm's speed. So lanes trade halves first, and each instruction fills lines.
template <class T, int N>
ROWFUSE_DEVICE void store_coalesced(T* data, const Pack<T, N>& pack, int left, int lanes) {
  constexpr int half = 4;
  // A lane of a warp that has diverged trades with itself.
  const unsigned active = __activemask();
  const int distance = active == whole_warp ? lanes / 2 : 0;
  const bool upper = (threadIdx.x & static_cast<unsigned>(distance)) != 0;

  const auto words = bits_as<Pack<unsigned, 2 * half>>(pack);
  Pack<unsigned, half> of_lower_pack;
  Pack<unsigned, half> of_upper_pack;
  ROWFUSE_UNROLL
  for (int i = 0; i < half; ++i) {
    const unsigned traded = __shfl_xor_sync(active, upper ? words[i] : words[i + half], distance);
    of_lower_pack[i] = upper ? traded : words[i];
    of_upper_pack[i] = upper ? words[i + half] : traded;
  }

  const int back = upper ? distance * N : 0;
  unsigned* const lower = reinterpret_cast<unsigned*>(data - back) + (upper ? half : 0);
  const int apart = distance > 0 ? distance * 2 * half : half;
  if (left + back > 0) store_16_bytes(lower, of_lower_pack);
  if (left + back > distance * N) store_16_bytes(lower + apart, of_upper_pack);
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

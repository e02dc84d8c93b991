// Where a stage's sums over rows grow: in a thread's registers, in shared memory, or in a slot.
#pragma once

#include "../collective/pack_io.cuh"
#include "../collective/team.cuh"
#include "../core/config.cuh"
#include "../core/gradients.cuh"
#include "../core/stage.cuh"
#include "../numeric/cast.cuh"
#include "../numeric/pack.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Floats for each sum, slot and column, in that order. A slot holds the sums of some of the rows.
struct PartialSums {
  float* data;
  Index slots;
  /// From one slot to the next.
  Index stride;

  [[nodiscard]] ROWFUSE_HOST_DEVICE float* of(int sum, Index slot) const {
    return data + (sum * slots + slot) * stride;
  }
};

/// For a thread that has the same columns in every row.
template <int Packs, int Sums>
class SumsInRegisters {
 public:
  struct Storage {
    Pack<float8, Sums> packs[Packs] = {};
  };
  static constexpr int bytes = 0;

  ROWFUSE_DEVICE explicit SumsInRegisters(Storage& storage) : storage_(storage) {}

  [[nodiscard]] ROWFUSE_DEVICE Pack<float8, Sums> get(int p) const { return storage_.packs[p]; }
  template <class Tile, class Add>
  ROWFUSE_DEVICE void update(const Tile& /*tile*/, int p, Index /*first_col*/, Add add) const {
    add(storage_.packs[p]);
  }

 private:
  Storage& storage_;
};

/// The same from byte `Start` of dynamic shared memory, with the threads' words side by side.
template <int Packs, int Sums, int Start>
class SumsInShared {
  using Words = Pack<Pack<float, 4>, 2 * Sums>;

 public:
  struct Storage {};
  static constexpr int bytes = Start + max_team_size * Packs * int{sizeof(Words)};

  ROWFUSE_DEVICE explicit SumsInShared(Storage& /*unused*/) {
    ROWFUSE_UNROLL
    for (int p = 0; p < Packs; ++p) set(p, {});
  }

  [[nodiscard]] ROWFUSE_DEVICE Pack<float8, Sums> get(int p) const {
    Words words;
    ROWFUSE_UNROLL
    for (int i = 0; i < Words::size; ++i) words[i] = rowfuse::load_pack<4>(word(p, i));
    return bits_as<Pack<float8, Sums>>(words);
  }
  template <class Tile, class Add>
  ROWFUSE_DEVICE void update(const Tile& /*tile*/, int p, Index /*first_col*/, Add add) const {
    auto sums = get(p);
    add(sums);
    set(p, sums);
  }

 private:
  ROWFUSE_DEVICE static float* word(int p, int i) {
    extern __shared__ float4 shared_sums[];
    return &shared_sums[Start / sizeof(float4) + (p * Words::size + i) * max_team_size +
                        threadIdx.x]
                .x;
  }
  ROWFUSE_DEVICE static void set(int p, const Pack<float8, Sums>& sums) {
    const auto words = bits_as<Words>(sums);
    ROWFUSE_UNROLL
    for (int i = 0; i < Words::size; ++i) rowfuse::store_pack(word(p, i), words[i]);
  }
};

/// One slot, which starts at zero. Its stride is whole packs.
template <int Sums>
struct SumsInMemory {
  PartialSums partials;
  Index slot;

  template <class Tile, class Add>
  ROWFUSE_HOST_DEVICE void update(const Tile& tile, int p, Index first_col, Add add) const {
    if (!tile.holds(p)) return;
    const Index col = first_col + tile.offset(p);
    Pack<float8, Sums> sums;
    ROWFUSE_UNROLL
    for (int k = 0; k < Sums; ++k)
      sums[k] = rowfuse::load_pack<pack_size>(partials.of(k, slot) + col);
    add(sums);
    ROWFUSE_UNROLL
    for (int k = 0; k < Sums; ++k) rowfuse::store_pack(partials.of(k, slot) + col, sums[k]);
  }
};

/// The outputs of one stage's sums, without those that are None.
struct SumOutputs {
  ColumnSum each[2];
  int count = 0;

  ROWFUSE_HOST_DEVICE void add(None /*absent*/) {}
  ROWFUSE_HOST_DEVICE void add(const ColumnSum& sum) { each[count++] = sum; }
};

template <class Stages>
ROWFUSE_HOST_DEVICE SumOutputs sum_outputs(const Stages& stages) {
  SumOutputs outputs;
  for_each_item(stages, [&]([[maybe_unused]] const auto& stage) {
    if constexpr (::cuda::std::decay_t<decltype(stage)>::column_sums > 0) {
      outputs.add(item<0>(stage.outputs()));
      outputs.add(item<1>(stage.outputs()));
    }
  });
  return outputs;
}

/// Rounds once, also when it accumulates.
ROWFUSE_HOST_DEVICE void write_column_sum(const ColumnSum& output, Index col, double sum) {
  const auto write = [&](auto* data) {
    if (output.accumulates) sum += cast_scalar<double>(data[col]);
    data[col] = cast_scalar<::cuda::std::decay_t<decltype(*data)>>(sum);
  };
  if (output.type == ColumnSum::Type::f32) {
    write(static_cast<float*>(output.data));
  } else if (output.type == ColumnSum::Type::f16) {
    write(static_cast<__half*>(output.data));
  } else {
    write(static_cast<__nv_bfloat16*>(output.data));
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

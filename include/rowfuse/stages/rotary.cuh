// Rotary position embedding.
#pragma once

#include <cuda/std/type_traits>

#include "../collective/pack_io.cuh"
#include "../core/config.cuh"
#include "../core/stage.cuh"
#include "../core/tables.cuh"
#include "../numeric/cast.cuh"
#include "../numeric/exact.cuh"
#include "operand.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

template <class T, bool Interleaved>
struct Rotary : Stage {
  static constexpr const char* name = "rotary";
  static constexpr bool reduces = !Interleaved;
  static constexpr bool keeps_row = !Interleaved;

  Table<T, PairColumns<Interleaved>> cos;
  Table<T, PairColumns<Interleaved>> sin;

  ROWFUSE_HOST_DEVICE static constexpr const char* buffer_name(int index) {
    return index == 0 ? "cos" : "sin";
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE auto operands() const {
    return tuple_of(cos, sin, ColumnNumbers{});
  }
  [[nodiscard]] ROWFUSE_HOST_DEVICE Problem problem() const {
    return cos.columns.pairs == sin.columns.pairs ? Problem{}
                                                  : Problem{"sin", "must be as wide as cos"};
  }

  template <class Row>
  ROWFUSE_HOST_DEVICE const float* reduce(Row& row) const {
    return row.keep();
  }

  template <class Kept, class Column>
  [[nodiscard]] ROWFUSE_HOST_DEVICE float8 map(Kept row, const float8& values,
                                               const Pack<T, pack_size>& cosines,
                                               const Pack<T, pack_size>& sines,
                                               Column column) const {
    const float8 partners = partners_of(row, values, column);
    const float8 c = cast_pack<float>(cosines);
    const float8 s = cast_pack<float>(sines);
    float8 result;
    ROWFUSE_UNROLL
    for (int i = 0; i < pack_size; ++i) {
      const unsigned col = column.first + (Column::aligned ? 0 : i);
      const bool leads = Interleaved ? i % 2 == 0 : col < static_cast<unsigned>(cos.columns.pairs);
      const float turned =
          turn(values[i], leads ? exact::negate(partners[i]) : partners[i], c[i], s[i]);
      result[i] = cos.columns.covers(col) ? turned : values[i];
    }
    return result;
  }

  [[nodiscard]] ROWFUSE_HOST_DEVICE Index partner_distance() const { return cos.columns.pairs; }

  template <class Column>
  ROWFUSE_HOST_DEVICE void map_partners(float8& first, float8& second,
                                        const Pack<T, pack_size>& cosines,
                                        const Pack<T, pack_size>& sines, Column /*column*/) const {
    const float8 c = cast_pack<float>(cosines);
    const float8 s = cast_pack<float>(sines);
    ROWFUSE_UNROLL
    for (int i = 0; i < pack_size; ++i) {
      const float turned = turn(first[i], exact::negate(second[i]), c[i], s[i]);
      second[i] = turn(second[i], first[i], c[i], s[i]);
      first[i] = turned;
    }
  }

 private:
  ROWFUSE_HOST_DEVICE static float turn(float value, float partner, float cosine, float sine) {
    return exact::fma(value, cosine, exact::mul(partner, sine));
  }

  template <class Column>
  ROWFUSE_HOST_DEVICE static float8 partners_of(NoState /*row*/, const float8& values,
                                                Column /*column*/) {
    float8 partners;
    ROWFUSE_UNROLL
    for (int i = 0; i < pack_size; i += 2) {
      partners[i] = values[i + 1];
      partners[i + 1] = values[i];
    }
    return partners;
  }

  template <class Column>
  ROWFUSE_HOST_DEVICE float8 partners_of(const float* row, const float8& /*values*/,
                                         Column column) const {
    const auto half = static_cast<unsigned>(cos.columns.pairs);
    const auto partner = [&](unsigned col) {
      return col < half ? col + half : col < 2 * half ? col - half : 0;
    };
    if constexpr (Column::aligned) {
      return rowfuse::load_pack<pack_size>(row + partner(column.first));
    } else {
      float8 partners;
      ROWFUSE_UNROLL
      for (int i = 0; i < pack_size; ++i) partners[i] = row[partner(column.first + i)];
      return partners;
    }
  }
};

template <bool Interleaved, class T>
ROWFUSE_HOST_DEVICE Table<T, PairColumns<Interleaved>> angles(const Table<T>& table) {
  return {table.matrix, table.rows, {table.matrix.cols()}};
}

template <bool Interleaved, class T>
ROWFUSE_HOST_DEVICE auto angles(const Matrix<T>& table) {
  return angles<Interleaved>(repeat_rows(table, 1));
}

template <class A, class B, class = void>
inline constexpr bool same_elements = false;
template <class A, class B>
inline constexpr bool same_elements<A, B,
                                    ::cuda::std::enable_if_t<::cuda::std::is_same_v<
                                        typename A::value_type, typename B::value_type>>> = true;

template <bool Interleaved, class Cos, class Sin>
ROWFUSE_HOST_DEVICE auto rotary_stage([[maybe_unused]] const Cos& cos,
                                      [[maybe_unused]] const Sin& sin) {
  constexpr bool valid = (is_matrix<Cos> || is_table<Cos>) && is_operand<Cos> &&
                         (is_matrix<Sin> || is_table<Sin>) && same_elements<Cos, Sin>;
  static_assert(valid,
                "rowfuse: cos and sin must each be an rf::matrix or rf::repeat_rows of one, of the "
                "same element type");
  if constexpr (valid) {
    return Rotary<typename Cos::value_type, Interleaved>{
        {}, angles<Interleaved>(cos), angles<Interleaved>(sin)};
  } else {
    return InvalidStage{};
  }
}

}  // namespace detail

/// Turns columns i and i + n by angle i, where `cos` and `sin` have n columns and one element type.
/// Columns from 2 * n on pass unchanged. Rows have at most 512 columns.
template <class Cos, class Sin>
ROWFUSE_HOST_DEVICE auto rotary(const Cos& cos, const Sin& sin) {
  return detail::rotary_stage<false>(cos, sin);
}

/// The same for columns 2 * i and 2 * i + 1, at any width.
template <class Cos, class Sin>
ROWFUSE_HOST_DEVICE auto rotary_interleaved(const Cos& cos, const Sin& sin) {
  return detail::rotary_stage<true>(cos, sin);
}

ROWFUSE_NAMESPACE_END

// The kernels behind the norms of particular models, apart from PyTorch's headers as the others
// are.
#pragma once

#include <optional>
#include <rowfuse/ops/gated_norms.cuh>
#include <rowfuse/stages/quantize.cuh>
#include <variant>

#include "norm_kernels.cuh"

namespace extension {

/// What every row norm is given.
template <class T>
struct NormRows {
  rf::Matrix<const T> x;
  float eps;
  rf::LaunchOptions options;
};

template <class T>
struct WeightedNorms {
  static rf::Status l2(const NormRows<T>& rows, const std::optional<rf::PerColumn<const T>>& gamma,
                       rf::L2Eps use, rf::Matrix<T> y);
  static rf::Status gemma(const NormRows<T>& rows, rf::PerColumn<const T> weight, rf::Matrix<T> y);
  static rf::Status gated(const NormRows<T>& rows, rf::Matrix<const T> z, bool gate_first,
                          const rf::Table<T>& weight, rf::Matrix<T> y);
};

template <class T>
struct Angles {
  rf::Table<T> cos;
  rf::Table<T> sin;
  bool interleaved;
};

template <class T>
struct Modulation {
  rf::Table<T> scale;
  rf::Table<T> shift;

  [[nodiscard]] auto affine() const { return rf::affine(rf::one_plus(scale), shift); }
};

struct Fp8Groups {
  rf::Matrix<__nv_fp8_e4m3> codes;
  rf::PerGroup<float> scales;
};

template <class T>
struct TableNorms {
  static rf::Status rotary(const NormRows<T>& rows, rf::PerColumn<const T> weight,
                           const Angles<T>& angles,
                           const std::variant<rf::Matrix<T>, Fp8Rows>& out);
  static rf::Status ada(const NormRows<T>& rows, const Modulation<T>& by,
                        const std::variant<rf::Matrix<T>, Fp8Groups>& out);
  static rf::Status gated_add_ada(const NormRows<T>& rows, const rf::Table<T>& gate,
                                  const Residual<T>& residual, const Modulation<T>& by,
                                  rf::Matrix<T> y);
};

template <class T>
rf::Status WeightedNorms<T>::l2(const NormRows<T>& rows,
                                const std::optional<rf::PerColumn<const T>>& gamma, rf::L2Eps use,
                                rf::Matrix<T> y) {
  return gamma ? rf::l2_norm(rows.x, *gamma, rows.eps, y, use, rows.options)
               : rf::l2_norm(rows.x, rf::none, rows.eps, y, use, rows.options);
}

template <class T>
rf::Status WeightedNorms<T>::gemma(const NormRows<T>& rows, rf::PerColumn<const T> weight,
                                   rf::Matrix<T> y) {
  return rf::rms_norm(rows.x, rf::one_plus(weight), rows.eps, y, rows.options);
}

template <class T>
rf::Status WeightedNorms<T>::gated(const NormRows<T>& rows, rf::Matrix<const T> z, bool gate_first,
                                   const rf::Table<T>& weight, rf::Matrix<T> y) {
  const auto with = [&](const auto& gate) {
    return rf::gated_rms_norm(rows.x, gate, weight, rows.eps, y, rows.options);
  };
  return gate_first ? with(rf::gate_before(z)) : with(rf::gate_after(z));
}

inline auto sink_of(const Fp8Groups& out) {
  return rf::quantize_per_group<128>(out.codes, out.scales);
}

template <class T>
rf::Status TableNorms<T>::rotary(const NormRows<T>& rows, rf::PerColumn<const T> weight,
                                 const Angles<T>& angles,
                                 const std::variant<rf::Matrix<T>, Fp8Rows>& out) {
  const auto with = [&](const auto& turn) {
    return std::visit(
        [&](const auto& to) {
          return rf::rms_norm_rotary(rows.x, weight, rows.eps, turn, sink_of(to), rows.options);
        },
        out);
  };
  return angles.interleaved ? with(rf::rotary_interleaved(angles.cos, angles.sin))
                            : with(rf::rotary(angles.cos, angles.sin));
}

template <class T>
rf::Status TableNorms<T>::ada(const NormRows<T>& rows, const Modulation<T>& by,
                              const std::variant<rf::Matrix<T>, Fp8Groups>& out) {
  return std::visit(
      [&](const auto& to) {
        return rf::layer_norm(rows.x, by.affine(), rows.eps, sink_of(to), rows.options);
      },
      out);
}

template <class T>
rf::Status TableNorms<T>::gated_add_ada(const NormRows<T>& rows, const rf::Table<T>& gate,
                                        const Residual<T>& residual, const Modulation<T>& by,
                                        rf::Matrix<T> y) {
  return rf::gated_add_layer_norm(rows.x, gate, residual.input, residual.sum, by.affine(), rows.eps,
                                  y, rows.options);
}

extern template struct WeightedNorms<float>;
extern template struct WeightedNorms<__half>;
extern template struct WeightedNorms<__nv_bfloat16>;
extern template struct TableNorms<float>;
extern template struct TableNorms<__half>;
extern template struct TableNorms<__nv_bfloat16>;

}  // namespace extension

// The backward passes as plain loops in double.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "operations.h"

namespace reference {

enum class Kind : unsigned char { rms, layer, l2_added, l2_floor };

struct RowGradient {
  Values normal;
  Values dx;
  /// The size of each dx's largest term, with the sums' terms at their mean size.
  Values largest_terms;
  double mean = 0;
  double inverse_deviation = 0;
};

/// `gradient` is with respect to the normalized row.
inline RowGradient differentiate(Kind kind, const Values& x, const Values& gradient, double eps) {
  const auto count = static_cast<double>(x.size());
  const bool l2 = kind == Kind::l2_added || kind == Kind::l2_floor;
  RowGradient result;
  for (const double value : x) result.mean += kind == Kind::layer ? value : 0;
  result.mean /= count;
  double squares = 0;
  for (const double value : x) squares += (value - result.mean) * (value - result.mean);

  // The divisor, and its derivative with respect to the sum of squares.
  const double root = std::sqrt(l2 ? squares : squares / count + eps);
  const double divisor = kind == Kind::l2_added   ? root + eps
                         : kind == Kind::l2_floor ? std::max(root, eps)
                                                  : root;
  const bool flat = root == 0 || (kind == Kind::l2_floor && root < eps);
  const double rate = flat ? 0 : 1 / (2 * root * (l2 ? 1 : count));
  const double factor = divisor == 0 ? 0 : 1 / divisor;
  result.inverse_deviation = factor;

  double shift = 0;
  double shift_size = 0;
  double dot = 0;
  double dot_size = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    result.normal.push_back((x[i] - result.mean) * factor);
    shift += kind == Kind::layer ? gradient[i] / count : 0;
    shift_size += kind == Kind::layer ? std::fabs(gradient[i]) / count : 0;
    dot += gradient[i] * result.normal[i];
    dot_size += std::fabs(gradient[i] * result.normal[i]);
  }
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double pull = 2 * (x[i] - result.mean) * rate;
    result.dx.push_back((gradient[i] - shift - pull * dot) * factor);
    const double reach = std::fabs(pull) + (kind == Kind::layer ? 2 * rate * divisor : 0);
    result.largest_terms.push_back(
        std::max({std::fabs(gradient[i]), shift_size, reach * dot_size}) * factor);
  }
  return result;
}

/// A sum over rows for each column, and the sum of its terms' sizes.
struct ColumnSums {
  Values sums;
  Values sizes;

  explicit ColumnSums(std::size_t cols) : sums(cols), sizes(cols) {}
  void add(std::size_t col, double term, double size) {
    sums[col] += term;
    sizes[col] += size;
  }
};

struct Gradients {
  Values dx;
  Values largest_terms;
  ColumnSums weight;
  ColumnSums bias;
  Values means{};
  Values inverse_deviations{};
};

inline double silu_derivative(double x) {
  const double sigma = 1 / (1 + std::exp(-x));
  return sigma * (1 + x / (1 + std::exp(x)));
}

/// Of rows of `cols`, where each `run` elements take the next entry of the weight and the bias, in
/// a cycle: 1 in a row norm, and the pixels in GroupNorm.
inline Gradients backward(Kind kind, const Values& x, const Values& dy, std::size_t cols,
                          double eps, const Values& weight, const Values& bias = {},
                          std::size_t run = 1, bool silu = false) {
  Gradients result{{}, {}, ColumnSums(weight.size()), ColumnSums(weight.size())};
  for (std::size_t first = 0; first < x.size(); first += cols) {
    const Values row(x.data() + first, x.data() + first + cols);
    const Values normal = differentiate(kind, row, row, eps).normal;
    Values gradient;
    for (std::size_t i = 0; i < cols; ++i) {
      const std::size_t entry = (first + i) / run % weight.size();
      const double upstream = dy[first + i];
      const double dz =
          silu ? upstream * silu_derivative(normal[i] * weight[entry] + bias[entry]) : upstream;
      gradient.push_back(dz * weight[entry]);
      const double reach = std::fabs(normal[i]) + (kind == Kind::layer ? 1 : 0);
      result.weight.add(entry, dz * normal[i], std::fabs(upstream) * reach);
      result.bias.add(entry, dz, std::fabs(upstream));
    }
    const RowGradient of_row = differentiate(kind, row, gradient, eps);
    for (std::size_t i = 0; i < cols; ++i) {
      const double before_silu =
          std::fabs(dy[first + i] * weight[(first + i) / run % weight.size()]);
      result.dx.push_back(of_row.dx[i]);
      result.largest_terms.push_back(
          std::max(of_row.largest_terms[i], before_silu * of_row.inverse_deviation));
    }
    result.means.push_back(of_row.mean);
    result.inverse_deviations.push_back(of_row.inverse_deviation);
  }
  return result;
}

}  // namespace reference

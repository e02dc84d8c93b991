#include "draws.h"

#include <algorithm>
#include <cmath>

namespace properties {

std::int64_t Draws::up_to(std::int64_t most) {
  std::uniform_real_distribution<double> exponent(0, std::log(static_cast<double>(most) + 1));
  return std::clamp<std::int64_t>(static_cast<std::int64_t>(std::exp(exponent(engine_))), 1,
                                  std::max<std::int64_t>(most, 1));
}

Shape Draws::shape() {
  const bool huge = one_in(4000);
  // Smaller inputs have kernels of their own.
  const bool large = one_in(100);
  const std::int64_t values = huge ? 5 << 20 : large ? 3 << 17 : one_in(3) ? 1 << 14 : 1 << 11;
  std::int64_t cols = up_to(std::min<std::int64_t>(2 * values, 1 << 20));
  if (huge) cols += 64;  // The references take a minute over millions of short rows.
  // Kernels change at powers of two, and most are for whole packs.
  if (one_in(4))
    cols = static_cast<std::int64_t>(std::exp2(std::ilogb(cols))) +
           one_of({0, 0, 1, 8, cols > 1 ? -1 : 0});
  if (one_in(2)) cols = (cols + 7) / 8 * 8;
  const std::int64_t most_rows = values / cols + 1;
  const std::int64_t rows = huge || one_in(large ? 2 : 4) ? most_rows : up_to(most_rows);
  const std::int64_t outer = one_in(4) ? up_to(rows) : 1;
  return {outer, rows / outer, cols};
}

Values Draws::tame(std::int64_t count, const reference::Format& format) {
  std::normal_distribution<double> normal;
  Values values(count);
  for (double& value : values) value = reference::round_to(format, normal(engine_));
  return values;
}

Values Draws::wild(const Shape& shape, const reference::Format& format) {
  struct Spread {
    double mean;
    double deviation;
  };
  const double least = reference::ulp(format, 0);
  const double largest = format.largest;
  const auto rarity = one_of<std::int64_t>({2, shape.rows(), 20 * shape.rows()});
  std::normal_distribution<double> normal;
  Values values;
  for (std::int64_t row = 0; row < shape.rows(); ++row) {
    const double any_size = std::ldexp(least, static_cast<int>(below(std::ilogb(largest / least))));
    const auto spread = !one_in(rarity) ? Spread{0, 1}
                                        : one_of<Spread>({{0, 0},
                                                          {1000.1, 0},
                                                          {0, 9 * least},
                                                          {0, largest / 8},
                                                          {0, any_size},
                                                          {any_size, any_size / 1000},
                                                          {0.5, 1}});
    for (std::int64_t col = 0; col < shape.cols; ++col)
      values.push_back(
          reference::round_to(format, spread.mean + spread.deviation * normal(engine_)));
    if (one_in(2 * rarity)) {
      values[row * shape.cols + one_of({shape.cols - 1, below(shape.cols)})] =
          one_of({largest, -largest, least, -0.0, 1024.0, reference::nan, reference::infinity,
                  -reference::infinity});
    }
  }
  return values;
}

}  // namespace properties

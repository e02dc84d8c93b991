#include "case.h"

#include <iterator>
#include <regex>
#include <stdexcept>

namespace bench {
namespace {

struct Target {
  const char* operation;
  std::int64_t rows;
  std::int64_t cols;
  double floor_ratio;
};

constexpr Target targets[] = {
#include "core_cases.inc"
};

}  // namespace

std::int64_t Case::bytes() const {
  const Operation& op = operations[operation];
  const std::int64_t size = dtype == "f32" ? 4 : 2;
  const std::int64_t per_element =
      size * (op.residual ? 3 : 1) + (op.output == Output::matrix ? size : 1);
  return rows * cols * per_element + (op.output == Output::fp8_row ? 4 * rows : 0);
}

double Case::target(double floor_us) const {
  const Operation& op = operations[operation];
  for (const Target& each : targets) {
    if (std::string(each.operation) == op.name && each.rows == rows && each.cols == cols) {
      return each.floor_ratio;
    }
  }
  if (bytes() < 10'000'000) {
    const bool two_reductions = op.norm != Norm::none && op.output == Output::fp8_row;
    return 1 + (two_reductions ? 0.6 : 0.4) / floor_us;
  }
  if (cols % 8 != 0) return 1.15;
  if (cols > 16384) return 1.08;
  return bytes() > 100'000'000 ? 1.02 : 1.05;
}

Case parse_case(const std::string& name) {
  const std::regex pattern(R"((\w+)/(bf16|f16|f32)/([1-9]\d{0,8})x([1-9]\d{0,8}))");
  std::smatch parts;
  std::string known;
  const bool matches = std::regex_match(name, parts, pattern);
  for (int i = 0; i < static_cast<int>(std::size(operations)); ++i) {
    if (matches && parts[1] == operations[i].name) {
      return {name, i, parts[2], std::stoll(parts[3]), std::stoll(parts[4])};
    }
    known += std::string(" ") + operations[i].name;
  }
  throw std::invalid_argument(
      "'" + name + "' is not OP/DTYPE/ROWSxCOLS. DTYPE is bf16, f16 or f32; OP is one of" + known);
}

std::vector<Case> core_cases(const std::string& dtype) {
  std::vector<Case> cases;
  for (const Target& each : targets) {
    cases.push_back(parse_case(std::string(each.operation) + "/" + dtype + "/" +
                               std::to_string(each.rows) + "x" + std::to_string(each.cols)));
  }
  return cases;
}

}  // namespace bench

#include "case.h"

#include <iterator>
#include <regex>
#include <stdexcept>

namespace bench {
namespace {

struct Target {
  const char* suite;
  const char* name;
  double floor_ratio;
};

constexpr Target targets[] = {
#include "cases.inc"
};

std::string with_dtype(const std::string& name, const std::string& dtype) {
  return name.substr(0, name.find('/') + 1) + dtype + name.substr(name.rfind('/'));
}

}  // namespace

std::int64_t Case::bytes() const {
  const Operation& op = operations[operation];
  const std::int64_t matrix = rows * cols * (dtype == "f32" ? 4 : 2);
  const bool gated = op.front == Front::swiglu || op.front == Front::geglu;
  const std::int64_t front = matrix * (op.front == Front::residual ? 3 : gated ? 2 : 1);
  if (op.coding == Coding::none) return front + matrix;

  const reference::Recipe recipe = recipe_of(op.coding);
  const bool byte_scales =
      recipe.rule == reference::Rule::mx || recipe.rule == reference::Rule::nvfp4;
  const std::int64_t scales =
      reference::ceil_div(rows, recipe.scope_rows) * reference::ceil_div(cols, recipe.scope_cols);
  return front + rows * cols * recipe.code.bits() / 8 +
         (recipe.rule == reference::Rule::given ? 0 : scales * (byte_scales ? 1 : 4));
}

double Case::target(double floor_us) const {
  const Operation& op = operations[operation];
  for (const Target& each : targets) {
    if (with_dtype(each.name, dtype) == name) return each.floor_ratio;
  }
  if (op.coding == Coding::fp8_tensor || op.coding == Coding::nvfp4_computed) {
    const auto second_read = static_cast<double>(rows * cols * (dtype == "f32" ? 4 : 2));
    return bytes() < 10'000'000 ? 1.97 : 1.05 * (1 + second_read / static_cast<double>(bytes()));
  }
  if (bytes() < 10'000'000) {
    const bool two_reductions = op.norm != Norm::none && op.coding != Coding::none;
    return 1 + (two_reductions ? 0.6 : 0.4) / floor_us;
  }
  if (cols % 8 != 0) return 1.15;
  if (cols > 16384 && op.norm != Norm::none) return 1.08;
  return bytes() > 100'000'000 ? 1.02 : 1.05;
}

Case parse_case(const std::string& name) {
  const std::regex pattern(R"((\w+)/(bf16|f16|f32)/(?:([1-9]\d{0,8})x)?([1-9]\d{0,8}))");
  std::smatch parts;
  std::string known;
  const bool matches = std::regex_match(name, parts, pattern);
  for (int i = 0; i < static_cast<int>(std::size(operations)); ++i) {
    if (matches && parts[1] == operations[i].name) {
      const bool gated =
          operations[i].front == Front::swiglu || operations[i].front == Front::geglu;
      const std::int64_t cols = std::stoll(parts[4]);
      if (gated && cols % 2 != 0) throw std::invalid_argument("'" + name + "' has an odd width");
      return {name, i, parts[2], parts[3].matched ? std::stoll(parts[3]) : 1,
              gated ? cols / 2 : cols};
    }
    known += std::string(" ") + operations[i].name;
  }
  throw std::invalid_argument(
      "'" + name + "' is not OP/DTYPE/SHAPE. DTYPE is bf16, f16 or f32; OP is one of" + known);
}

std::vector<Case> suite_cases(const std::string& suite, const std::string& dtype) {
  std::vector<Case> cases;
  for (const Target& each : targets) {
    if (suite == each.suite || suite == "all") {
      cases.push_back(parse_case(dtype.empty() ? each.name : with_dtype(each.name, dtype)));
    }
  }
  if (cases.empty()) throw std::invalid_argument("unknown suite '" + suite + "'");
  return cases;
}

}  // namespace bench

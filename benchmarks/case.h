// A benchmark case, named OP/DTYPE/SHAPE, and its target.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace bench {

enum class Norm : unsigned char { none, rms, layer };
enum class Output : unsigned char { matrix, fp8_row, fp8_static };
/// The one-line call, a user's pipeline, or a user's kernel on BlockRow.
enum class Interface : unsigned char { call, pipeline, block };

struct Operation {
  const char* name;
  bool residual;
  Norm norm;
  Output output;
};

inline constexpr Operation operations[] = {
    {"rms_norm", false, Norm::rms, Output::matrix},
    {"layer_norm", false, Norm::layer, Output::matrix},
    {"add_rms_norm", true, Norm::rms, Output::matrix},
    {"add_layer_norm", true, Norm::layer, Output::matrix},
    {"add_rms_norm_fp8_row", true, Norm::rms, Output::fp8_row},
    {"fp8_row", false, Norm::none, Output::fp8_row},
    {"fp8_static", false, Norm::none, Output::fp8_static},
};

struct Case {
  std::string name;
  int operation;  // Into `operations`.
  std::string dtype;
  std::int64_t rows;
  std::int64_t cols;

  /// Each full-size input read once and each output written once.
  [[nodiscard]] std::int64_t bytes() const;
  /// The highest time / floor that is on target.
  [[nodiscard]] double target(double floor_us) const;
};

struct Settings {
  Interface interface = Interface::call;
  bool dependent_launch = true;
};

/// Throws std::invalid_argument for a name that it cannot read.
Case parse_case(const std::string& name);

/// The cases that run by default, in one element type.
std::vector<Case> core_cases(const std::string& dtype);

}  // namespace bench

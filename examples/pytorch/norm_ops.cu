// torch.ops.rowfuse: RMSNorm and LayerNorm, with a residual or an FP8 output or both.
#include <ATen/ops/ones_like.h>
#include <torch/library.h>

#include <string>
#include <tuple>

#include "norm_kernels.cuh"
#include "op_support.cuh"

namespace extension {
namespace {

using rf::pytorch::Call;
using Tensor = at::Tensor;

/// Weight and bias as the kernels take them: contiguous, in the input's dtype or in float32, and
/// never a bias alone. Only unusual ones are copied.
class Parameters {
 public:
  Parameters(const OptionalTensor& weight, const OptionalTensor& bias, at::ScalarType input_dtype) {
    if (!weight && !bias) return;
    const auto is_input_dtype = [&](const OptionalTensor& each, const char* name) {
      if (each) dispatch_float(each->scalar_type(), name, [](auto /*tag*/) {});
      return !each || each->scalar_type() == input_dtype;
    };
    const bool weight_matches = is_input_dtype(weight, "weight");
    const at::ScalarType dtype =
        is_input_dtype(bias, "bias") && weight_matches ? input_dtype : at::kFloat;
    const auto prepare = [&](const Tensor& each) {
      return (each.scalar_type() == dtype ? each : each.to(dtype)).contiguous();
    };
    if (bias) bias_ = prepare(*bias);
    weight_ = weight ? prepare(*weight) : at::ones_like(bias_);
  }

  template <class W>
  [[nodiscard]] std::optional<Weights<W>> views(const Call& call) const {
    if (!weight_.defined() || weight_.scalar_type() != rf::pytorch::scalar_type_of<W>()) return {};
    Weights<W> weights{};
    if (bias_.defined()) weights.bias = call.per_column<const W>(bias_, "bias");
    weights.weight = call.per_column<const W>(weight_, "weight");
    return weights;
  }

 private:
  Tensor weight_;
  Tensor bias_;
};

/// What an op does beyond the norm, and the tensors that it returns.
struct Job {
  const Tensor* residual = nullptr;
  bool residual_in_place = false;
  bool fp8 = false;

  Tensor out{};
  Tensor scales{};
  Tensor sum{};
};

template <Norm Kind>
Job run(Job job, const Tensor& x, const OptionalTensor& weight, const OptionalTensor& bias,
        double eps, std::int64_t axes) {
  refuse_gradients(x, weight, bias, job.residual != nullptr ? *job.residual : x);
  const int column_axes = c10::checked_convert<int>(axes, "axes");
  const Call call(x, column_axes);
  const Tensor input = rf::pytorch::viewable(x, column_axes);
  const Parameters parameters(weight, bias, x.scalar_type());
  Tensor residual;
  if (job.residual != nullptr) {
    residual =
        job.residual_in_place ? *job.residual : rf::pytorch::viewable(*job.residual, column_axes);
    job.sum = job.residual_in_place ? residual : allocate(x.sizes(), x.scalar_type(), x.device());
  }
  job.out = allocate(x.sizes(), job.fp8 ? at::kFloat8_e4m3fn : x.scalar_type(), x.device());
  if (job.fp8) job.scales = allocate(call.row_shape(), at::kFloat, x.device());

  dispatch_float(x.scalar_type(), "x", [&](auto tag) {
    using T = typename decltype(tag)::type;
    NormRequest<T> request{};
    request.x = call.matrix<const T>(input, "x");
    if (residual.defined()) {
      request.residual = {call.matrix<const T>(residual, "residual"),
                          call.matrix<T>(job.sum, "residual")};
    }
    request.weights = parameters.views<T>(call);
    if (!request.weights) request.float_weights = parameters.views<float>(call);
    request.eps = static_cast<float>(eps);
    request.options = call;
    const auto launch = [&](const auto& out) {
      return residual.defined() ? launch_norm<Kind, true>(request, out)
                                : launch_norm<Kind, false>(request, out);
    };
    if (!job.fp8) return launch(call.matrix<T>(job.out, "out"));
    return launch(Fp8Rows{call.matrix<__nv_fp8_e4m3>(job.out, "codes"),
                          call.per_row<float>(job.scales, "scales")});
  });
  if (job.residual_in_place) mark_changed(residual);
  return job;
}

/// Defines an op whose results are `Results`, members of Job.
template <Norm Kind, bool Fp8, bool InPlace, Tensor Job::*... Results>
struct Op {
  static auto results(Job&& job) {
    if constexpr (sizeof...(Results) == 1) {
      return (std::move(job.*Results), ...);
    } else {
      return std::make_tuple(std::move(job.*Results)...);
    }
  }

  static auto plain(const Tensor& x, const OptionalTensor& weight, const OptionalTensor& bias,
                    double eps, std::int64_t axes) {
    return results(run<Kind>({nullptr, false, Fp8}, x, weight, bias, eps, axes));
  }

  static auto with_residual(const Tensor& x, const Tensor& residual, const OptionalTensor& weight,
                            const OptionalTensor& bias, double eps, std::int64_t axes) {
    return results(run<Kind>({&residual, InPlace, Fp8}, x, weight, bias, eps, axes));
  }
};

template <Norm Kind>
void define_norm(torch::Library& library, const std::string& norm, const std::string& eps) {
  const std::string tail =
      ", Tensor? weight=None, Tensor? bias=None, float eps=" + eps + ", int axes=1) -> ";
  const std::string added = "(Tensor x, Tensor residual" + tail;
  const std::string added_in_place = "(Tensor x, Tensor(a!) residual" + tail;
  const std::string pair = "(Tensor, Tensor)";
  define(library, norm, "(Tensor x" + tail + "Tensor",
         TORCH_FN((Op<Kind, false, false, &Job::out>::plain)));
  define(library, norm + "_fp8", "(Tensor x" + tail + pair,
         TORCH_FN((Op<Kind, true, false, &Job::out, &Job::scales>::plain)));
  define(library, "add_" + norm, added + pair,
         TORCH_FN((Op<Kind, false, false, &Job::out, &Job::sum>::with_residual)));
  define(library, "add_" + norm + "_fp8", added + "(Tensor, Tensor, Tensor)",
         TORCH_FN((Op<Kind, true, false, &Job::out, &Job::scales, &Job::sum>::with_residual)));
  define(library, "accumulate_" + norm, added_in_place + "Tensor",
         TORCH_FN((Op<Kind, false, true, &Job::out>::with_residual)));
  define(library, "accumulate_" + norm + "_fp8", added_in_place + pair,
         TORCH_FN((Op<Kind, true, true, &Job::out, &Job::scales>::with_residual)));
}

}  // namespace
}  // namespace extension

TORCH_LIBRARY_FRAGMENT(rowfuse, library) {
  extension::define_norm<extension::Norm::rms>(library, "rms_norm", "1e-6");
  extension::define_norm<extension::Norm::layer>(library, "layer_norm", "1e-5");
}

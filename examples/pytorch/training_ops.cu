// torch.ops.rowfuse: the backward passes of the row norms, and delayed scaling.
#include <torch/library.h>

#include <rowfuse/device/update_scales.cuh>
#include <string>
#include <tuple>

#include "op_support.cuh"
#include "training_kernels.cuh"

namespace extension {
namespace {

using rf::pytorch::Call;
using rf::pytorch::viewable;
using Tensor = at::Tensor;
using Pair = std::tuple<Tensor, Tensor>;
using Triple = std::tuple<Tensor, Tensor, Tensor>;

/// The tensors of one backward pass. The weight has the dtype of x or float32.
class BackwardJob {
 public:
  BackwardJob(const Tensor& dy, const Tensor& x, const Tensor& weight, const OptionalTensor& dsum,
              bool has_bias)
      : call_(x), dy_(viewable(dy)), x_(viewable(x)), weight_(weight.contiguous()) {
    refuse_gradients(dy, x, weight, dsum);
    if (dsum) dsum_ = viewable(*dsum);
    dx_ = allocate(x.sizes(), x.scalar_type(), x.device());
    dweight_ = allocate(weight.sizes(), weight.scalar_type(), x.device());
    if (has_bias) dbias_ = allocate(weight.sizes(), weight.scalar_type(), x.device());
  }

  template <class T, class W>
  [[nodiscard]] BackwardRequest<T, W> request(double eps) const {
    BackwardRequest<T, W> r{};
    r.x = call_.matrix<const T>(x_, "x");
    r.dy = call_.matrix<const T>(dy_, "dy");
    if (dsum_.defined()) r.dsum = call_.matrix<const T>(dsum_, "dsum");
    r.weight = call_.per_column<const W>(weight_, "weight");
    r.eps = static_cast<float>(eps);
    r.dx = call_.matrix<T>(dx_, "dx");
    r.dweight = call_.per_column<W>(dweight_, "dweight");
    if (dbias_.defined()) r.dbias = call_.per_column<W>(dbias_, "dbias");
    r.options = call_.options(rf::backward_workspace_bytes(call_.rows(), call_.cols()));
    return r;
  }

  [[nodiscard]] Pair pair() const { return {dx_, dweight_}; }
  [[nodiscard]] Triple triple() const { return {dx_, dweight_, dbias_}; }

 private:
  Call call_;
  Tensor dy_, x_, weight_, dsum_, dx_, dweight_, dbias_;
};

template <Norm Kind, class T, class W>
rf::Status launch_backward(const BackwardRequest<T, W>& request) {
  return Kind == Norm::rms ? Backward<T, W>::rms(request) : Backward<T, W>::layer(request);
}

template <Norm Kind>
auto norm_backward(const Tensor& dy, const Tensor& x, const Tensor& weight, double eps,
                   const OptionalTensor& dsum) {
  const BackwardJob job(dy, x, weight, dsum, Kind == Norm::layer);
  dispatch_float(x.scalar_type(), "x", [&](auto tag) {
    using T = typename decltype(tag)::type;
    return weight.scalar_type() == at::kFloat ? launch_backward<Kind>(job.request<T, float>(eps))
                                              : launch_backward<Kind>(job.request<T, T>(eps));
  });
  if constexpr (Kind == Norm::rms) {
    return job.pair();
  } else {
    return job.triple();
  }
}

Pair l2_norm_backward(const Tensor& dy, const Tensor& x, const Tensor& gamma, double eps,
                      bool floor) {
  const BackwardJob job(dy, x, gamma, std::nullopt, false);
  dispatch_float(x.scalar_type(), "x", [&](auto tag) {
    using T = typename decltype(tag)::type;
    return Training<T>::l2_backward(job.request<T, float>(eps),
                                    floor ? rf::L2Eps::floor : rf::L2Eps::added);
  });
  return job.pair();
}

rf::ScalingState state_of(const Call& call, const Tensor& state) {
  constexpr rf::Index fields = rf::ScalingState::history_row;
  TORCH_CHECK_VALUE(state.dim() == 2 && state.size(0) > fields, "rowfuse: state: has shape ",
                    state.sizes(), ", not [", fields, " + history, tensors]");
  const rf::ScalingState view(call.per_row<float>(state, "state").data(), state.size(1),
                              state.size(0) - fields);
  mark_changed(state);
  return view;
}

template <class Body>
void dispatch_fp8(at::ScalarType dtype, Body body) {
  rf::pytorch::dispatch<__nv_fp8_e4m3, __nv_fp8_e5m2>(dtype, "dtype", body);
}

void start_scaling(const Tensor& state, std::int64_t first, std::int64_t count,
                   at::ScalarType dtype) {
  const Call call(state);
  dispatch_fp8(dtype, [&](auto tag) {
    return rf::start_scaling<typename decltype(tag)::type>(state_of(call, state), first, count,
                                                           call.options(0));
  });
}

void update_scales(const Tensor& state, const std::string& rule, std::int64_t margin, bool newest,
                   const OptionalTensor& found_inf) {
  TORCH_CHECK_VALUE(rule == "transformer_engine" || rule == "ms_amp",
                    "rowfuse: rule: is not transformer_engine or ms_amp");
  const Call call(state);
  const rf::ScalingRecipe recipe{
      rule == "ms_amp" ? rf::ScalingRule::ms_amp : rf::ScalingRule::transformer_engine,
      c10::checked_convert<int>(margin, "margin"),
      newest ? rf::AmaxChoice::newest : rf::AmaxChoice::largest,
      found_inf ? call.per_tensor<float>(*found_inf, "found_inf").data() : nullptr};
  rf::pytorch::check(rf::update_scales(state_of(call, state), recipe, call.options(0)));
  if (found_inf) mark_changed(*found_inf);
}

/// Calls `launch(call, request, tag of the input's type)`. Gives the codes, and them as cols x
/// rows.
template <class Code, class Launch>
Pair with_delayed(const Tensor& x, const Tensor& state, std::int64_t tensor, Launch launch) {
  const Call call(x);
  const Tensor input = viewable(x);
  const at::ScalarType dtype = rf::pytorch::scalar_type_of<Code>();
  const Tensor codes = allocate(x.sizes(), dtype, x.device());
  const Tensor transposed = allocate({call.cols(), call.rows()}, dtype, x.device());
  dispatch_float(x.scalar_type(), "x", [&](auto tag) {
    using T = typename decltype(tag)::type;
    const DelayedRequest<T, Code> request{call.matrix<const T>(input, "x"),
                                          state_of(call, state),
                                          tensor,
                                          call.matrix<Code>(codes, "codes"),
                                          Call(transposed).matrix<Code>(transposed, "transposed"),
                                          call};
    return launch(call, request, tag);
  });
  return {codes, transposed};
}

Pair quantize_delayed(const Tensor& x, const Tensor& state, std::int64_t tensor,
                      at::ScalarType dtype) {
  refuse_gradients(x);
  Pair results;
  dispatch_fp8(dtype, [&](auto code) {
    results = with_delayed<typename decltype(code)::type>(
        x, state, tensor, [](const Call& /*call*/, const auto& request, auto tag) {
          return Training<typename decltype(tag)::type>::quantize(request);
        });
  });
  return results;
}

Pair rms_norm_delayed(const Tensor& x, const Tensor& weight, const Tensor& state,
                      std::int64_t tensor, double eps) {
  refuse_gradients(x, weight);
  return with_delayed<__nv_fp8_e4m3>(
      x, state, tensor, [&](const Call& call, const auto& request, auto tag) {
        using T = typename decltype(tag)::type;
        return Training<T>::normalize(request, call.per_column<const T>(weight, "weight"),
                                      static_cast<float>(eps));
      });
}

}  // namespace
}  // namespace extension

TORCH_LIBRARY_FRAGMENT(rowfuse, library) {
  using namespace extension;
  const std::string backward = "(Tensor dy, Tensor x, Tensor weight, float eps, ";
  const std::string pair = ") -> (Tensor, Tensor)";
  define(library, "rms_norm_backward", backward + "Tensor? dsum=None" + pair,
         TORCH_FN(norm_backward<Norm::rms>));
  define(library, "layer_norm_backward",
         backward + "Tensor? dsum=None) -> (Tensor, Tensor, Tensor)",
         TORCH_FN(norm_backward<Norm::layer>));
  define(library, "l2_norm_backward", backward + "bool floor=False" + pair,
         TORCH_FN(l2_norm_backward));
  define(library, "start_scaling",
         "(Tensor(a!) state, int first, int count, ScalarType dtype) -> ()",
         TORCH_FN(start_scaling));
  define(library, "update_scales",
         "(Tensor(a!) state, str rule='transformer_engine', int margin=0, bool newest=False, "
         "Tensor(b!)? found_inf=None) -> ()",
         TORCH_FN(update_scales));
  define(library, "quantize_delayed",
         "(Tensor x, Tensor(a!) state, int tensor, ScalarType dtype" + pair,
         TORCH_FN(quantize_delayed));
  define(library, "rms_norm_delayed",
         "(Tensor x, Tensor weight, Tensor(a!) state, int tensor, float eps=1e-6" + pair,
         TORCH_FN(rms_norm_delayed));
}

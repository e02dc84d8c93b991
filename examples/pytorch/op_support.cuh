// What the ops share.
#pragma once

#include <ATen/cuda/EmptyTensor.h>
#include <c10/core/GradMode.h>
#include <torch/library.h>

#include <optional>
#include <rowfuse/interop/pytorch.cuh>
#include <string>
#include <vector>

namespace extension {

using OptionalTensor = std::optional<at::Tensor>;

/// A contiguous tensor. Unlike at::empty, this makes no second trip through the dispatcher.
inline at::Tensor allocate(at::IntArrayRef shape, at::ScalarType dtype, at::Device device) {
  return at::detail::empty_cuda(shape, dtype, device, std::nullopt);
}

inline bool requires_grad(const at::Tensor& tensor) { return tensor.requires_grad(); }
inline bool requires_grad(const OptionalTensor& tensor) {
  return tensor && tensor->requires_grad();
}

/// The ops have no backward pass, and must not cut a gradient silently.
template <class... Tensors>
void refuse_gradients(const Tensors&... tensors) {
  TORCH_CHECK(!c10::GradMode::is_enabled() || !(requires_grad(tensors) || ...),
              "rowfuse: these ops have no backward pass; use rowfuse_nn, or torch.no_grad()");
}

/// Tells autograd that a tensor it may have saved has changed.
inline void mark_changed(const at::Tensor& tensor) {
  if (!tensor.is_inference()) tensor.unsafeGetTensorImpl()->bump_version();
}

template <class Body>
void dispatch_float(at::ScalarType dtype, const char* name, Body body) {
  rowfuse::pytorch::dispatch<float, __half, __nv_bfloat16>(dtype, name, body);
}

/// Registers an op. It also takes CPU tensors, so that they are refused by name, and autograd
/// passes it by, which costs nothing and leaves the refusal to `refuse_gradients`.
template <class Function>
void define(torch::Library& library, const std::string& name, const std::string& signature,
            Function function, const std::vector<at::Tag>& tags = {}) {
  library.def((name + signature).c_str(), tags);
  library.impl(name.c_str(), c10::DispatchKey::CUDA, function);
  library.impl(name.c_str(), c10::DispatchKey::CPU, function);
  library.impl(name.c_str(), c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough());
}

}  // namespace extension

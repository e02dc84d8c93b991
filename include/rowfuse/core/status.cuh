// The result of a call. Host only.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdio>

#include "config.cuh"

ROWFUSE_NAMESPACE_BEGIN

enum class StatusCode : unsigned char {
  ok,
  invalid_argument,  ///< The call is wrong. Nothing was written.
  unsupported,       ///< The call is past a stated limit. Nothing was written.
  cuda_error,        ///< The CUDA runtime refused the launch; see `Status::cuda_error()`.
};

/// Success, or a failure with a message that names its cause. Never allocates or throws.
class [[nodiscard]] Status {
 public:
  Status() { message_[0] = '\0'; }

  /// A failure whose message reads "subject: problem", the problem formatted as by printf.
  template <class... Args>
  ROWFUSE_COLD static Status failure(StatusCode code, const char* subject, const char* problem,
                                     Args... args) {
    Status status;
    status.code_ = code;
    const int used = std::snprintf(status.message_, capacity, "%.60s: ", subject);
    if constexpr (sizeof...(Args) == 0) {
      std::snprintf(status.message_ + used, capacity - used, "%s", problem);
    } else {
      std::snprintf(status.message_ + used, capacity - used, problem, args...);
    }
    return status;
  }

  static Status from_cuda(cudaError_t error) {
    if (error == cudaSuccess) return {};
    Status status =
        failure(StatusCode::cuda_error, cudaGetErrorName(error), cudaGetErrorString(error));
    status.cuda_error_ = error;
    return status;
  }

  [[nodiscard]] bool ok() const { return code_ == StatusCode::ok; }
  [[nodiscard]] StatusCode code() const { return code_; }
  [[nodiscard]] cudaError_t cuda_error() const { return cuda_error_; }
  /// Valid as long as this object.
  [[nodiscard]] const char* message() const { return ok() ? "ok" : message_; }

 private:
  static constexpr int capacity = 216;

  StatusCode code_ = StatusCode::ok;
  cudaError_t cuda_error_ = cudaSuccess;
  char message_[capacity];
};

ROWFUSE_NAMESPACE_END

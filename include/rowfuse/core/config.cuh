// Version, namespace and function qualifiers.
#pragma once

#include <cuda/std/cstdint>

#define ROWFUSE_VERSION_MAJOR 0
#define ROWFUSE_VERSION_MINOR 1
#define ROWFUSE_VERSION_PATCH 0

// If a user's functor lacks __device__, nvcc only warns and leaves the call out of the kernel.
// Within the library those warnings are errors.
#ifdef __NVCC_DIAG_PRAGMA_SUPPORT__
#define ROWFUSE_STRICT_CALLS_BEGIN \
  _Pragma("nv_diagnostic push") _Pragma("nv_diag_error 20013, 20014, 20015")
#define ROWFUSE_STRICT_CALLS_END _Pragma("nv_diagnostic pop")
#else
#define ROWFUSE_STRICT_CALLS_BEGIN
#define ROWFUSE_STRICT_CALLS_END
#endif

// The inline namespace lets two releases live in one program.
#define ROWFUSE_NAMESPACE_BEGIN \
  ROWFUSE_STRICT_CALLS_BEGIN    \
  namespace rowfuse {           \
  inline namespace v0_1 {
#define ROWFUSE_NAMESPACE_END \
  }                           \
  }                           \
  ROWFUSE_STRICT_CALLS_END

// Device code must inline fully to keep a row in registers; on the host that only slows the build.
#ifdef __CUDA_ARCH__
#define ROWFUSE_HOST_DEVICE __host__ __device__ __forceinline__
#define ROWFUSE_UNROLL _Pragma("unroll")
#define ROWFUSE_NO_UNROLL _Pragma("unroll 1")
#define ROWFUSE_UNLIKELY(condition) __builtin_expect(static_cast<bool>(condition), 0)
#else
#define ROWFUSE_HOST_DEVICE __host__ __device__ inline
#define ROWFUSE_UNROLL
#define ROWFUSE_NO_UNROLL
#define ROWFUSE_UNLIKELY(condition) (condition)
#endif
#define ROWFUSE_DEVICE __device__ __forceinline__

// Keeps the text of errors out of the code that checks for them.
#ifdef __GNUC__
#define ROWFUSE_COLD __attribute__((cold, noinline))
#else
#define ROWFUSE_COLD
#endif

ROWFUSE_NAMESPACE_BEGIN

/// The type of every size, stride and index.
using Index = ::cuda::std::int64_t;

ROWFUSE_NAMESPACE_END

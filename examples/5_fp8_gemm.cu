// Norm, quantize, then an FP8 product by cuBLASLt, which takes the codes and scales as they are.
#include <cublasLt.h>
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>

#include <cmath>
#include <cstdio>
#include <random>
#include <rowfuse/ops/convert.cuh>
#include <rowfuse/ops/norms.cuh>

#include "common.cuh"

namespace rf = rowfuse;
using Fp8 = __nv_fp8_e4m3;

constexpr rf::Index tokens = 36;
constexpr rf::Index features = 256;
constexpr rf::Index width = 640;

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  std::fprintf(stderr, "cuBLASLt: %s\n", cublasLtGetStatusString(status));
  std::exit(status == CUBLAS_STATUS_NOT_SUPPORTED ? example::no_gpu : 1);
}

/// A matrix as floats, as codes and scales, and as what those decode to.
struct Operand {
  rf::Index rows;
  thrust::device_vector<float> values;
  thrust::device_vector<Fp8> codes;
  thrust::device_vector<float> scales;
  thrust::device_vector<float> decoded;

  explicit Operand(rf::Index row_count)
      : rows(row_count),
        codes(rows * width),
        scales(rf::group_scale_count(rows, width, 128, rf::ScaleLayout::column_major)),
        decoded(rows * width) {
    std::mt19937 engine(rows);
    std::normal_distribution<float> normal;
    thrust::host_vector<float> host(rows * width);
    // Each row and group has a size of its own, so that a misplaced scale shows.
    for (std::size_t i = 0; i < host.size(); ++i) {
      const std::size_t size = 1 + i / 128 % 7 + i / 50000;
      host[i] = normal(engine) * static_cast<float>(size);
    }
    values = host;
  }

  auto input() { return rf::matrix(values.data().get(), rows, width); }
  auto q() { return rf::matrix(codes.data().get(), rows, width); }
  auto per_tensor() { return rf::per_tensor(scales.data().get()); }
  auto per_row() { return rf::per_row(scales.data().get(), rows); }
  auto per_group(rf::ScaleLayout layout) {
    return rf::per_group(scales.data().get(), static_cast<rf::Index>(scales.size()), layout);
  }
  template <class Source>
  void decode(const Source& source) {
    example::check(rf::convert(source, rf::matrix(decoded.data().get(), rows, width)));
  }
};

/// y = x w^T, row-major. In cuBLASLt's column-major terms that is w^T x, its "TN" form.
thrust::host_vector<float> multiply(Operand& x, cublasLtMatmulMatrixScale_t x_mode, Operand& w,
                                    cublasLtMatmulMatrixScale_t w_mode) {
  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDesc_t product = nullptr;
  check(cublasLtCreate(&handle));
  check(cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    check(cublasLtMatmulDescSetAttribute(product, attribute, static_cast<const void*>(&value),
                                         sizeof value));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, w_mode);
  set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, w.scales.data().get());
  set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, x_mode);
  set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, x.scales.data().get());

  cublasLtMatrixLayout_t layouts[3] = {};
  check(cublasLtMatrixLayoutCreate(&layouts[0], CUDA_R_8F_E4M3, width, features, width));
  check(cublasLtMatrixLayoutCreate(&layouts[1], CUDA_R_8F_E4M3, width, tokens, width));
  check(cublasLtMatrixLayoutCreate(&layouts[2], CUDA_R_32F, features, tokens, features));
  thrust::device_vector<float> y(tokens * features);
  thrust::device_vector<char> workspace(32 << 20);
  const float one = 1;
  const float zero = 0;
  check(cublasLtMatmul(handle, product, &one, w.codes.data().get(), layouts[0],
                       x.codes.data().get(), layouts[1], &zero, y.data().get(), layouts[2],
                       y.data().get(), layouts[2], nullptr, workspace.data().get(),
                       workspace.size(), nullptr));
  thrust::host_vector<float> result = y;
  for (auto* const layout : layouts) check(cublasLtMatrixLayoutDestroy(layout));
  check(cublasLtMatmulDescDestroy(product));
  check(cublasLtDestroy(handle));
  return result;
}

/// Whether the product is that of the decoded operands in double, to the tensor cores' precision.
bool agrees(const char* name, const thrust::host_vector<float>& y, const Operand& x,
            const Operand& w) {
  const thrust::host_vector<float> a = x.decoded;
  const thrust::host_vector<float> b = w.decoded;
  double errors = 0;
  double squares = 0;
  for (rf::Index i = 0; i < tokens * features; ++i) {
    double sum = 0;
    for (rf::Index k = 0; k < width; ++k)
      sum += double{a[i / features * width + k]} * b[i % features * width + k];
    errors += (y[i] - sum) * (y[i] - sum);
    squares += sum * sum;
  }
  std::printf("%-16s relative error %.1e\n", name, std::sqrt(errors / squares));
  return std::sqrt(errors / squares) < 1e-3;
}

int main() {
  example::exit_without_gpu();
  Operand x(tokens);
  Operand w(features);
  const auto quantize = [&](const auto& x_out, const auto& w_out) {
    example::check(rf::rms_norm(x.input(), rf::none, 1e-6F, x_out));
    example::check(rf::convert(w.input(), w_out));
  };

  quantize(rf::quantize_per_tensor(x.q(), x.per_tensor()),
           rf::quantize_per_tensor(w.q(), w.per_tensor()));
  for (Operand* each : {&x, &w}) each->decode(rf::dequantize(each->q(), each->per_tensor()));
  constexpr auto scalar = CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F;
  bool right = agrees("per tensor", multiply(x, scalar, w, scalar), x, w);

  quantize(rf::quantize_per_row(x.q(), x.per_row()), rf::quantize_per_row(w.q(), w.per_row()));
  for (Operand* each : {&x, &w}) each->decode(rf::dequantize(each->q(), each->per_row()));
  constexpr auto outer = CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F;
  right &= agrees("per row", multiply(x, outer, w, outer), x, w);

  constexpr auto columns = rf::ScaleLayout::column_major;
  quantize(rf::quantize_per_group<128>(x.q(), x.per_group(columns)),
           rf::quantize_per_group<128>(w.q(), w.per_group(columns)));
  for (Operand* each : {&x, &w})
    each->decode(rf::dequantize_per_group<128>(each->q(), each->per_group(columns)));
  constexpr auto groups = CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F;
  right &= agrees("1x128", multiply(x, groups, w, groups), x, w);

  const auto blocks = w.per_group(rf::ScaleLayout::padded_row_major);
  example::check(rf::convert(w.input(), rf::quantize_per_block(w.q(), blocks)));
  w.decode(rf::dequantize_per_block(w.q(), blocks));
  right &= agrees("1x128 by 128x128",
                  multiply(x, groups, w, CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F), x, w);

  std::puts(right ? "All four products agree." : "A product is wrong.");
  return right ? 0 : 1;
}

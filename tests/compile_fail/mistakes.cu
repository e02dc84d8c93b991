// Each mistake must give just the error quoted above it.
#include <rowfuse/rowfuse.cuh>

namespace rf = rowfuse;

struct Unknown {
  int a, b, c;
};

struct Unary {
  __host__ __device__ float operator()(float value) const { return value; }
};

struct Constexpr {
  constexpr float operator()(float value) const { return value; }
};

struct ReturnsNoFunctor {
  template <class Row>
  __host__ __device__ float operator()(Row& row) const {
    return row.all_reduce(rf::Sum{});
  }
};

void mistakes(rf::Matrix<float> x, rf::Matrix<const float> read_only, rf::Matrix<Unknown> unknown,
              rf::Matrix<unsigned char> bytes, rf::Matrix<__nv_fp8_e4m3> q, rf::PerColumn<float> w,
              rf::PerRow<float> scales, float* pointer, rf::Status* s) {
  // error: the input must be an rf::matrix
  *s = rf::rms_norm(unknown, w, 1e-6F, x, nullptr);
  // error: the input must be an rf::matrix
  *s = rf::convert(pointer, x, nullptr);
  // error: the output must be an rf::matrix of a non-const type
  *s = rf::layer_norm(x, w, 1e-6F, read_only, nullptr);
  // error: the output must be an rf::matrix of a non-const type
  *s = rf::add_rms_norm(x, x, pointer, w, 1e-6F, x, nullptr);
  // error: a weight or bias must be an rf::per_column view
  *s = rf::rms_norm(x, scales, 1e-6F, x, nullptr);
  // error: a weight or bias must be an rf::per_column view
  *s = rf::layer_norm(x, rf::affine(w, pointer), 1e-6F, x, nullptr);
  // error: the residual must be an rf::matrix
  *s = rf::add_rms_norm(x, w, x, w, 1e-6F, x, nullptr);
  // error: codes must be an rf::matrix of FP8
  *s = rf::convert(x, rf::quantize_per_row(bytes, scales), nullptr);
  // error: scales must be an rf::per_row
  *s = rf::rms_norm(x, w, 1e-6F, rf::quantize_per_row(q, w), nullptr);
  // error: an operand or scale is a number, or a view
  *s = rf::convert(x, rf::quantize_static(q, pointer), nullptr);
  // error: a pipeline starts with a source
  *s = rf::launch(rf::pipeline(x, rf::store(x)));
  // error: every step must be a stage
  *s = rf::launch(rf::pipeline(rf::load(x), Unary{}, rf::store(x)));
  // error: only the first stage can be a source
  *s = rf::launch(rf::pipeline(rf::load(x), rf::load(x), rf::store(x)));
  // error: the pipeline writes nothing
  *s = rf::run_on_host(rf::pipeline(rf::load(x), rf::mul(w)));
  // error: the functor needs a const operator()
  *s = rf::launch(rf::pipeline(rf::load(x), rf::transform(Unary{}, w), rf::store(x)));
  // nvcc gives this one twice.
  // error: calling a constexpr __host__ function
  // error: calling a constexpr __host__ function
  *s = rf::launch(rf::pipeline(rf::load(x), rf::transform(Constexpr{}), rf::store(x)));
  // error: round_to needs a type that has an rf::Format
  *s = rf::launch(rf::pipeline(rf::load(x), rf::round_to<Unknown>(), rf::store(x)));
  // error: a row_transform rule must return a functor
  *s = rf::launch(rf::pipeline(rf::load(x), rf::row_transform(ReturnsNoFunctor{}), rf::store(x)));
  // error: CastFunctor does not know this type
  rf::cast<float>(Unknown{});
  // error: CastFunctor needs as many elements on both sides
  rf::cast<rf::half4>(rf::float8{});
  // error: as<U>() needs a type of the same size
  static_cast<void>(x.as<__half>());
}

void quantizer_mistakes(rf::Matrix<float> x, rf::Matrix<__nv_fp8_e4m3> q, rf::Matrix<__half> y,
                        rf::PerRow<float> scales, rf::PerGroup<float> groups, rf::PerRow<int> zeros,
                        rf::PerGroup<__nv_fp8_e4m3> blocks, rf::RowIndex<int> index,
                        rf::Status* s) {
  // error: an option does not apply to this stage
  *s = rf::convert(x, rf::quantize_per_row(q, scales, rf::ocp_rule()));
  // error: at most one rounding
  *s = rf::convert(x, rf::store(y, rf::toward_zero(), rf::stochastic(1, 2)));
  // error: only E4M3 and E5M2 have a choice of overflow
  *s = rf::convert(x, rf::store(y, rf::no_saturation()));
  // error: with zero points, codes must be
  *s = rf::convert(x, rf::quantize_per_row(q, scales, rf::zero_points(zeros)));
  // error: a group has 32, 64 or 128 columns
  *s = rf::convert(x, rf::quantize_per_group<48>(q, groups));
  // error: scales must be an rf::per_group
  *s = rf::convert(x, rf::quantize_mx(q, groups));
  // error: NVFP4 codes must be
  *s = rf::convert(rf::dequantize_nvfp4(q, blocks, 1.0F), y);
  // error: none if it computes a scale that rows share
  *s = rf::convert(x, rf::scatter(rf::quantize_per_block(q, groups), index));
  // error: GroupNorm with channels first writes
  *s = rf::group_norm(rf::channels_first(x.data(), 1, 1, 1), 1, rf::none, 0, rf::none,
                      rf::quantize_per_row(q, scales));
  // error: a stochastic cast takes noise
  rf::cast<__half, rf::Rounding::stochastic>(1.0F);
}

void training_mistakes(rf::Matrix<float> x, rf::Matrix<__nv_fp8_e4m3> q, rf::PerColumn<float> w,
                       rf::PerColumn<int> integers, rf::PerRow<float> rows, rf::Status* s) {
  // error: RMSNorm takes rf::saved(inverse_deviation)
  *s = rf::layer_norm(x, w, 0, x, rf::saved(rows));
  // error: RMSNorm takes rf::saved(inverse_deviation)
  *s = rf::rms_norm_backward(x, x, w, rf::saved(rows, rows), rf::gradients(x));
  // error: only a weight that all rows share has a gradient
  *s = rf::rms_norm_backward(x, x, x, 0, rf::gradients(x, w));
  // error: a weight's or bias's gradient is a per_column view
  rf::gradients(x, integers);
  // error: rf::transposed takes a matrix
  *s = rf::convert(x, rf::transposed(rf::quantize_per_row(q, rows)));
  // error: the transposed copy has the output's type
  *s = rf::convert(x, rf::with_transposed(x, q));
  // error: a pipeline takes one transposed output
  *s = rf::convert(x, rf::chain(rf::transposed(x), rf::transposed(q)));
  // error: rf::transposed does not combine with a scattered
  *s = rf::convert(
      x, rf::chain(rf::scatter(rf::quantize_per_row(q, rows), rf::row_index(integers.data(), 1)),
                   rf::transposed(x)));
  // error: which cannot hold this input type
  *s = rf::convert(rf::matrix(integers.data(), 1, 1), rf::chain(rf::transposed(x)));
  const auto images = rf::channels_last(x.data(), 1, 1, 1);
  // error: the activation needs a const derivative
  *s = rf::group_norm_backward(images, images, 1, w, Unary{}, rf::saved(rows, rows),
                               rf::gradients(images));
}

__global__ void device_mistakes(rf::Matrix<float> x, rf::Matrix<__nv_fp8_e4m3> q, float* scale) {
  __shared__ rf::BlockRow<64, 8>::TempStorage scratch;
  const rf::BlockRow<64, 8> row(scratch, 0, 8);
  // error: a statistic needs a trivially copyable
  static_cast<void>(row.all_reduce(row.load(x), Unary{}));
  float values[8] = {};
  // error: a scale that rows share needs rf::launch
  row.run(values, rf::quantize_per_tensor(q, rf::per_tensor(scale)));
  // error: ValuesPerThread must be a multiple of 8
  const rf::BlockRow<64, 4> odd(scratch, 0, 8);
  // error: Lanes must be a power of two
  rf::warp_all_reduce<12>(0.0F, rf::Sum{});
}

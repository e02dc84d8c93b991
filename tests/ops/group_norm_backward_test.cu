#include <cmath>
#include <rowfuse/ops/group_norm_backward.cuh>
#include <string>

#include "../support/gradients.h"
#include "../support/images.cuh"
#include "../support/late_producer.cuh"
#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

using GroupNormBackward = GpuTest;

/// Forward, then backward in place over dy.
template <bool Last, class T, class Activation>
void check_round_trip(const Shape& shape, const Activation& activation, int shift) {
  SCOPED_TRACE(testing::Message() << (Last ? "last, " : "first, ") << shape.channels << " x "
                                  << shape.pixels << ", shift " << shift);
  const Buffer<T> x(Place::gpu, random_values(shape.size(), 1, 0.2), shift);
  const Buffer<T> dy(Place::gpu, random_values(shape.size(), 4));
  const Buffer<T> y(Place::gpu, shape.size());
  const Buffer<Bf16> w(Place::gpu, random_values(shape.channels, 2));
  const Buffer<Bf16> b(Place::gpu, random_values(shape.channels, 3));
  const Buffer<float> means(Place::gpu, shape.samples * shape.groups);
  const Buffer<float> inverses(Place::gpu, means.size());
  const Buffer<float> dw(Place::gpu, shape.channels);
  const Buffer<Bf16> db(Place::gpu, Values(shape.channels, 2));
  const auto channels_first = [&](const Buffer<T>& buffer) {
    const Values stored = buffer.values();
    Values values;
    for (Index i = 0; i < shape.size(); ++i) values.push_back(stored[shape.place(i, Last)]);
    return values;
  };
  reference::Gradients exact =
      reference::backward(reference::Kind::layer, channels_first(x), channels_first(dy),
                          shape.channels / shape.groups * shape.pixels, 1e-5, w.values(),
                          b.values(), shape.pixels, std::is_same_v<Activation, rf::Silu>);
  for (double& sum : exact.bias.sums) sum += 2;

  const auto affine = rf::affine(w.per_column(), b.per_column());
  const auto saved = rf::saved(means.per_row(), inverses.per_row());
  ASSERT_TRUE(succeeded(rf::group_norm(shape.over<Last>(x), shape.groups, affine, 1e-5F, rf::none,
                                       shape.over<Last>(y), saved)));
  const Buffer<char> scratch(
      Place::gpu, rf::group_norm_backward_workspace_bytes(shape.over<Last>(x), shape.groups));
  rf::LaunchOptions options;
  options.workspace = shift == 0 ? scratch.data() : nullptr;
  options.workspace_bytes = scratch.size();
  ASSERT_TRUE(succeeded(rf::group_norm_backward(
      shape.over<Last>(dy), shape.over<Last>(x), shape.groups, affine, activation, saved,
      rf::gradients(shape.over<Last>(dy), dw.per_column(), rf::added_to(db.per_column())),
      options)));
  finish_kernels();
  EXPECT_TRUE(is_near(means.values(), exact.means, Values(means.size(), 1), reference::f32));
  EXPECT_TRUE(is_near(inverses.values(), exact.inverse_deviations, exact.inverse_deviations,
                      reference::f32));
  EXPECT_TRUE(is_near(channels_first(dy), exact.dx, exact.largest_terms, format_of<T>()));
  EXPECT_TRUE(is_near(dw.values(), exact.weight, reference::f32));
  EXPECT_TRUE(is_near(db.values(), exact.bias, reference::bf16));
}

TEST_F(GroupNormBackward, AnyChannelAndGroupCountInBothLayouts) {
  for (const Shape& shape : image_shapes) {
    for (const int shift : {0, 1}) {
      check_round_trip<false, Bf16>(shape, rf::Silu{}, shift);
      check_round_trip<true, Bf16>(shape, rf::Silu{}, shift);
    }
    check_round_trip<true, float>(shape, rf::none, 0);
  }
  check_round_trip<false, Bf16>({1, 2, 270000, 1}, rf::Silu{}, 0);
}

TEST_F(GroupNormBackward, TheBiasAloneAndNoSamples) {
  const Buffer<float> x(Place::gpu, Values{1, 2, 3, 4, 5, 6});
  const Buffer<float> ones(Place::gpu, Values{1});
  const Buffer<float> db(Place::gpu, 2);
  for (const Index samples : {1, 0}) {
    const auto images = rf::channels_last(x.data(), samples, 2, 3);
    const auto one = rf::per_row(ones.data(), samples);
    EXPECT_TRUE(succeeded(
        rf::group_norm_backward(images, images, 1, rf::none, rf::none, rf::saved(one, one),
                                rf::gradients(rf::none, rf::none, db.per_column()))));
    finish_kernels();
    EXPECT_EQ(db.values(), samples == 0 ? Values(2, 0) : (Values{9, 12}));
  }
}

TEST_F(GroupNormBackward, NothingIsReadBeforeTheProducerHasFinished) {
  const Shape shape{2, 16, 64, 4};
  const Buffer<float> ones(Place::gpu, shape.size());
  const auto of_groups = rf::per_row(ones.data(), shape.samples * shape.groups);
  const auto check = [&](auto last) {
    const auto x = shape.over<decltype(last)::value>(ones);
    const Buffer<float> dx(Place::gpu, shape.size());
    const Buffer<float> dw(Place::gpu, shape.channels);
    const Buffer<Bf16> db(Place::gpu, shape.channels);
    const Buffer<Bf16> w(Place::gpu, Values(shape.channels, 1));
    const Buffer<char> scratch(Place::gpu,
                               rf::group_norm_backward_workspace_bytes(x, shape.groups));
    after_late_producer(ones.data(), ones.size(), [&](cudaStream_t stream) {
      rf::LaunchOptions options(stream);
      options.workspace = scratch.data();
      options.workspace_bytes = scratch.size();
      EXPECT_TRUE(succeeded(rf::group_norm_backward(
          x, x, shape.groups, rf::affine(w.per_column(), w.per_column()), rf::none,
          rf::saved(of_groups, of_groups),
          rf::gradients(shape.over<decltype(last)::value>(dx), dw.per_column(), db.per_column()),
          options)));
    });
    EXPECT_EQ(dx.values(), Values(shape.size(), 0));
    EXPECT_EQ(db.values(), Values(shape.channels, 128));
  };
  check(std::true_type{});
  check(std::false_type{});
}

TEST(ActivationStages, HaveDerivatives) {
  for (const double value : random_values(10000, 1, 0, 10)) {
    const auto x = static_cast<float>(value);
    ASSERT_NEAR(rf::Silu{}.derivative(x), reference::silu_derivative(x), 0x1p-22) << x;
    ASSERT_EQ(rf::Relu{}.derivative(x), x > 0 ? 1 : 0);
  }
  EXPECT_EQ(rf::Silu{}.derivative(INFINITY), 1);
  EXPECT_EQ(rf::Silu{}.derivative(-INFINITY), 0);
  EXPECT_TRUE(std::isnan(rf::Silu{}.derivative(NAN)) && std::isnan(rf::Relu{}.derivative(NAN)));
}

TEST(GroupNormArguments, OfTheBackwardPassAreRefusedByName) {
  float memory[64] = {};
  const auto message = [&](Index dy_pixels, Index statistics, float* db) {
    const auto of_groups = rf::per_row(memory + 16, statistics);
    return std::string(
        rf::group_norm_backward(rf::channels_last(memory, 1, 2, dy_pixels),
                                rf::channels_last(memory + 8, 1, 2, 3), 1, rf::none, rf::none,
                                rf::saved(of_groups, of_groups),
                                rf::gradients(rf::none, rf::none, rf::per_column(db, 2)))
            .message());
  };
  EXPECT_EQ(message(4, 1, memory + 32), "dy: must have the input's shape");
  EXPECT_EQ(message(3, 2, memory + 32),
            "saved: needs 1 elements in each view: one for each group of each sample");
  EXPECT_EQ(message(3, 1, nullptr), "bias gradient: is null or misaligned");
  EXPECT_EQ(message(3, 1, memory + 9), "bias gradient: overlaps x; it cannot be in place");
}

}  // namespace

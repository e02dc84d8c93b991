#include <cmath>
#include <rowfuse/ops/norms.cuh>
#include <rowfuse/ops/norms_backward.cuh>
#include <rowfuse/stages/transposed.cuh>
#include <string>

#include "../support/gradients.h"
#include "../support/graph.h"
#include "../support/late_producer.cuh"
#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;
using reference::Kind;

ON_HOST_AND_GPU(Backward);
using BackwardLaunch = GpuTest;

/// The sum of dy times the forward pass, of one row.
double loss_of(Kind kind, const Values& x, const Values& dy, const Values& w, const Values& b,
               double eps, bool silu) {
  Values normal = reference::normalize(x, kind == Kind::layer, eps).values;
  if (kind == Kind::l2_added || kind == Kind::l2_floor) {
    double squares = 0;
    for (const double value : x) squares += value * value;
    const double norm = std::sqrt(squares);
    for (std::size_t i = 0; i < x.size(); ++i)
      normal[i] = x[i] / (kind == Kind::l2_added ? norm + eps : std::max(norm, eps));
  }
  double loss = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double z = normal[i] * w[i / 2] + b[i / 2];
    loss += dy[i] * (silu ? reference::silu(z) : z);
  }
  return loss;
}

TEST(BackwardReference, AgreesWithFiniteDifferences) {
  for (const Kind kind : {Kind::rms, Kind::layer, Kind::l2_added, Kind::l2_floor}) {
    for (const double eps : {0.0, 0.3, 9.0}) {
      for (const bool silu : {false, true}) {
        Values x = random_values(10, 1, 0.5);
        Values w = random_values(5, 2);
        Values b = random_values(5, 3);
        const Values dy = random_values(10, 4);
        const auto expect_slopes = [&](Values& by, const Values& slopes) {
          for (std::size_t i = 0; i < by.size(); ++i) {
            by[i] += 1e-5;
            const double above = loss_of(kind, x, dy, w, b, eps, silu);
            by[i] -= 2e-5;
            const double below = loss_of(kind, x, dy, w, b, eps, silu);
            by[i] += 1e-5;
            EXPECT_NEAR(slopes[i], (above - below) / 2e-5, 1e-8);
          }
        };
        const reference::Gradients exact = reference::backward(kind, x, dy, 10, eps, w, b, 2, silu);
        expect_slopes(x, exact.dx);
        expect_slopes(w, exact.weight.sums);
        expect_slopes(b, exact.bias.sums);
      }
    }
  }
}

/// The buffers of a backward pass, with statistics from the reference.
template <class T>
struct Job {
  Index cols;
  Buffer<T> x;
  Buffer<T> dy;
  Buffer<T> w;
  Buffer<T> dx;
  Buffer<float> dw;
  Buffer<T> db;

  Job(Place place, const Values& values, Index width, int shift = 0)
      : cols(width),
        x(place, values, shift),
        dy(place, random_values(x.size(), 2)),
        w(place, random_values(cols, 3)),
        dx(place, x.size(), shift),
        dw(place, cols, shift),
        db(place, cols) {}

  [[nodiscard]] reference::Gradients expected(Kind kind, double eps, double offset = 0) const {
    Values weight = w.values();
    for (double& each : weight) each = static_cast<float>(each + offset);
    return reference::backward(kind, x.values(), dy.values(), cols, eps, weight);
  }
  [[nodiscard]] auto all() const {
    return rf::gradients(dx.matrix(cols), dw.per_column(), db.per_column());
  }
  void expect_dx(const reference::Gradients& exact) const {
    EXPECT_TRUE(is_near(dx.values(), exact.dx, exact.largest_terms, format_of<T>())) << "dx";
  }
  void expect_all(const reference::Gradients& exact) const {
    expect_dx(exact);
    EXPECT_TRUE(is_near(dw.values(), exact.weight, reference::f32)) << "dw";
    EXPECT_TRUE(is_near(db.values(), exact.bias, format_of<T>())) << "db";
  }
};

void check_saved_layer_norm(Place place, Index rows, Index cols, int shift,
                            const std::optional<rf::Plan>& plan = std::nullopt) {
  SCOPED_TRACE(testing::Message() << rows << " x " << cols << ", shift " << shift);
  const Job<Bf16> job(place, random_values(rows * cols, 1, 0.3), cols, shift);
  reference::Gradients exact = job.expected(Kind::layer, 1e-5);
  // The mean, rounded to a float, is one of the terms.
  for (Index i = 0; i < rows * cols; ++i)
    exact.largest_terms[i] *=
        1 + std::fabs(exact.means[i / cols]) * exact.inverse_deviations[i / cols];
  const Buffer<float> means(place, exact.means);
  const Buffer<float> inverses(place, exact.inverse_deviations);
  run(place,
      rf::recipe::layer_norm_backward(job.dy.matrix(cols), job.x.matrix(cols), job.w.per_column(),
                                      rf::saved(means.per_row(), inverses.per_row()), job.all()),
      plan);
  job.expect_all(exact);
}

TEST_P(Backward, LayerNormAtEveryWidth) {
  for (const Index cols : widths) {
    for (const int shift : {0, 1}) check_saved_layer_norm(place(), rows_for(cols), cols, shift);
  }
}

TEST_P(Backward, EveryPlan) {
  for (const Index cols : {24, 1000}) {
    for (const rf::Plan& plan : plans_for(cols)) {
      SCOPED_TRACE(describe(plan));
      check_saved_layer_norm(place(), 37, cols, 0, plan);
    }
  }
}

TEST_F(BackwardLaunch, BlocksStayForManyRows) {
  const rf::Axis shapes[] = {{70001, 3},  {40001, 24}, {9001, 128}, {2500, 768},
                             {601, 4099}, {555, 4096}, {300, 8200}, {150, 16392}};
  for (const auto [rows, cols] : shapes) check_saved_layer_norm(Place::gpu, rows, cols, 0);
}

/// Rows that need each of the forward pass's precautions.
Values hard_rows(Index cols) {
  Values values;
  for (const auto& [mean, deviation] : {std::pair{0.0, 1.0},
                                        {40000.0, 1.0},
                                        {0.0, 1e30},
                                        {1e37, 3e37},
                                        {0.0, 1e-30},
                                        {1000.1, 0.0},
                                        {1e30, 0.0},
                                        {0.0, 0.0}}) {
    for (const double value : random_values(cols, 5)) values.push_back(mean + value * deviation);
  }
  return values;
}

TEST_P(Backward, RecomputedStatisticsHaveTheForwardPassesCare) {
  for (const Index cols : {2, 127, 1024, 9000, 20000}) {
    for (const float eps : {0.0F, 1e-5F}) {
      SCOPED_TRACE(testing::Message() << cols << " columns, eps " << eps);
      const Job<float> job(place(), hard_rows(cols), cols);
      const auto dy = job.dy.matrix(cols);
      const auto x = job.x.matrix(cols);
      run(place(), rf::recipe::layer_norm_backward(dy, x, job.w.per_column(), eps, job.all()));
      job.expect_all(job.expected(Kind::layer, eps));
      run(place(), rf::recipe::rms_norm_backward(dy, x, job.w.per_column(), eps,
                                                 rf::gradients(job.dx.matrix(cols))));
      job.expect_dx(job.expected(Kind::rms, eps));
      for (const Kind kind : {Kind::l2_added, Kind::l2_floor}) {
        run(place(), rf::recipe::l2_norm_backward(
                         dy, x, job.w.per_column(), eps, job.all(),
                         kind == Kind::l2_added ? rf::L2Eps::added : rf::L2Eps::floor));
        job.expect_all(job.expected(kind, eps));
      }
    }
  }
}

TEST(BackwardStages, AreThoseOfTheCalls) {
  const Job<float> job(Place::host, random_values(3 * Index{20}, 1), 20);
  const auto expect = [&](Kind kind, const auto& stage) {
    EXPECT_TRUE(succeeded(rf::run_on_host(
        rf::pipeline(rf::load(job.x.matrix(20)), stage, rf::store(job.dx.matrix(20))))));
    job.expect_dx(job.expected(kind, 0.5F));
  };
  expect(Kind::rms, rf::rms_gradient(job.dy.matrix(20), job.w.per_column(), 0.5F));
  expect(Kind::l2_floor,
         rf::l2_gradient(job.dy.matrix(20), job.w.per_column(), 0.5F, rf::L2Eps::floor));
}

TEST(BackwardLimits, AReciprocalDeviationPastTheLargestFloatStillGivesAFiniteGradient) {
  const Job<float> job(Place::host, {3e-42, -4e-42, 1e-42}, 3);
  job.dy.write({1e-10F, 2e-10F, -1e-10F});
  EXPECT_TRUE(succeeded(rf::run_on_host(rf::recipe::layer_norm_backward(
      job.dy.matrix(3), job.x.matrix(3), job.w.per_column(), 0.0F, job.all()))));
  job.expect_all(job.expected(Kind::layer, 0));
}

TEST_P(Backward, TheForwardPassSavesItsStatistics) {
  for (const Index cols : {1, 127, 4096, 20000}) {
    for (const float eps : {0.0F, 1e-5F}) {
      SCOPED_TRACE(testing::Message() << cols << " columns, eps " << eps);
      const Job<float> job(place(), hard_rows(cols), cols);
      const Buffer<float> means(place(), job.x.size() / cols);
      const Buffer<float> inverses(place(), means.size());
      const auto x = job.x.matrix(cols);
      const auto expect_inverses = [&](const reference::Gradients& exact) {
        EXPECT_TRUE(is_near(inverses.values(), exact.inverse_deviations, exact.inverse_deviations,
                            reference::f32));
      };
      run(place(), rf::recipe::layer_norm(x, rf::none, eps, job.dx.matrix(cols),
                                          rf::saved(means.per_row(), inverses.per_row())));
      const reference::Gradients exact = job.expected(Kind::layer, eps);
      Values sizes;
      for (Index row = 0; row < means.size(); ++row) {
        const double inverse = exact.inverse_deviations[row];
        sizes.push_back(std::fabs(exact.means[row]) + (inverse > 0 && cols > 1 ? 1 / inverse : 0));
      }
      EXPECT_TRUE(is_near(means.values(), exact.means, sizes, reference::f32));
      expect_inverses(exact);
      EXPECT_TRUE(
          is_normalized(job.dx.values(), job.x.values(), cols, {true, eps}, reference::f32));
      if (place() == Place::gpu) continue;
      EXPECT_TRUE(succeeded(rf::run_on_host(rf::recipe::rms_norm(
          x, rf::none, eps, job.dx.matrix(cols), rf::saved(inverses.per_row())))));
      expect_inverses(job.expected(Kind::rms, eps));
    }
  }
}

TEST_P(Backward, GemmasWeightAResidualAQuantizerAndAccumulation) {
  for (const Index cols : {5, 128, 2880, 16384, 20001}) {
    SCOPED_TRACE(cols);
    const Index rows = rows_for(cols);
    const Job<float> job(place(), random_values(rows * cols, 1), cols);
    reference::Gradients exact = job.expected(Kind::rms, 1e-6, /*offset=*/1);
    const Buffer<float> inverses(place(), exact.inverse_deviations);
    const Buffer<Bf16> dsum(place(), random_values(rows * cols, 6));
    const Buffer<__half> dw(place(), Values(cols, 2.5));
    const Buffer<E5m2> codes(place(), rows * cols);
    const Buffer<float> scales(place(), rows);
    // In place, over dy.
    const auto dx =
        rf::chain(job.dy.matrix(cols), rf::quantize_per_row(codes.matrix(cols), scales.per_row()));
    run(place(), rf::recipe::add_rms_norm_backward(
                     job.dy.matrix(cols), dsum.matrix(cols), job.x.matrix(cols),
                     rf::one_plus(job.w.per_column()), rf::saved(inverses.per_row()),
                     rf::gradients(dx, rf::added_to(dw.per_column()))));
    const Values added = dsum.values();
    for (Index i = 0; i < rows * cols; ++i) {
      exact.dx[i] += added[i];
      exact.largest_terms[i] += std::fabs(added[i]);
    }
    for (double& sum : exact.weight.sums) sum += 2.5;
    EXPECT_TRUE(is_near(job.dy.values(), exact.dx, exact.largest_terms, reference::f32));
    EXPECT_TRUE(is_near(dw.values(), exact.weight, reference::f16));
    EXPECT_TRUE(
        is_quantized_per_row(codes.values(), scales.values(), job.dy.values(), reference::e5m2));
  }
}

TEST(BackwardLimits, EachGradientIsOptional) {
  const Job<float> job(Place::host, random_values(Index{300} * 9, 1), 9);
  const reference::Gradients exact = job.expected(Kind::layer, 0.5);
  const auto with = [&](const auto& out) {
    return rf::run_on_host(rf::recipe::layer_norm_backward(job.dy.matrix(9), job.x.matrix(9),
                                                           job.w.per_column(), 0.5F, out));
  };
  EXPECT_TRUE(succeeded(with(rf::gradients(rf::none, rf::none, job.db.per_column()))));
  EXPECT_TRUE(job.dx.untouched() && job.dw.untouched());
  EXPECT_TRUE(succeeded(with(rf::gradients(job.dx.matrix(9), job.dw.per_column()))));
  job.expect_all(exact);
}

TEST(BackwardLimits, TheGradientCanHaveATransposedCopy) {
  const Job<float> job(Place::host, random_values(6, 1), 3);
  const Buffer<float> turned(Place::host, 6);
  EXPECT_TRUE(succeeded(rf::run_on_host(rf::recipe::rms_norm_backward(
      job.dy.matrix(3), job.x.matrix(3), job.w.per_column(), 0.5F,
      rf::gradients(rf::with_transposed(job.dx.matrix(3), turned.matrix(2)), job.dw.per_column(),
                    job.db.per_column())))));
  job.expect_all(job.expected(Kind::rms, 0.5));
  const Values dx = job.dx.values();
  EXPECT_EQ(turned.values(), (Values{dx[0], dx[3], dx[1], dx[4], dx[2], dx[5]}));
}

TEST_P(Backward, NoRowsGiveGradientsOfZero) {
  const Job<float> job(place(), Values(8, 1), 8);
  job.db.write(std::vector<float>(8, 3));
  const auto empty = rf::matrix<float>(nullptr, 0, 8);
  run(place(), rf::recipe::layer_norm_backward(
                   empty, empty, job.w.per_column(), 0.0F,
                   rf::gradients(empty, job.dw.per_column(), rf::added_to(job.db.per_column()))));
  EXPECT_EQ(job.dw.values(), Values(8, 0));
  EXPECT_EQ(job.db.values(), Values(8, 3));
}

TEST_F(BackwardLaunch, TheBitsAreTheSameOnEveryRunAndWithAnyScratchOrAlignment) {
  const Index rows = 3000;
  const Index cols = 520;
  const Buffer<char> scratch(Place::gpu, rf::backward_workspace_bytes(rows, cols));
  Values first;
  for (const int round : {0, 1, 2}) {
    const Job<float> job(Place::gpu, random_values(rows * cols, 1), cols, round / 2);
    const Graph graph([&](cudaStream_t stream) {
      rf::LaunchOptions options(stream);
      options.workspace = round == 0 ? nullptr : scratch.data();
      options.workspace_bytes = scratch.size();
      EXPECT_TRUE(succeeded(rf::layer_norm_backward(
          job.dy.matrix(cols), job.x.matrix(cols), job.w.per_column(), 1e-5F, job.all(), options)));
    });
    for (int replay = 0; replay < 3; ++replay) {
      graph.replay();
      Values all = job.dx.values();
      for (const Values& more : {job.dw.values(), job.db.values()})
        all.insert(all.end(), more.begin(), more.end());
      if (first.empty()) first = all;
      EXPECT_TRUE(identical(all, first));
    }
  }
}

TEST_F(BackwardLaunch, NothingIsReadBeforeTheProducerHasFinished) {
  for (const Index cols : {64, 127, 4096, 16384, 20000, 20001}) {
    const Job<float> job(Place::gpu, Values(3 * cols, 0), cols);
    const Buffer<char> scratch(Place::gpu, rf::backward_workspace_bytes(3, cols));
    const auto ones = job.x.matrix(cols);
    after_late_producer(job.x.data(), job.x.size(), [&](cudaStream_t stream) {
      rf::LaunchOptions options(stream);
      options.workspace = scratch.data();
      options.workspace_bytes = scratch.size();
      EXPECT_TRUE(succeeded(rf::layer_norm_backward(ones, ones, rf::per_column(ones.data(), cols),
                                                    1.0F, job.all(), options)));
    });
    EXPECT_EQ(job.dx.values(), Values(3 * cols, 0)) << cols;
    EXPECT_EQ(job.db.values(), Values(cols, 3)) << cols;
  }
}

TEST_F(BackwardLaunch, ADotProductThatUnderflowsGivesTheSameZerosAtAnyAlignment) {
  const Buffer<float> x(Place::gpu, Values{1, 1, 1, 1, 1, 1, 1, 0.1});
  const Buffer<float> dy(Place::gpu, Values{-0.0, 0, 0, 0, 0, 0, 0, -0x1p-149});
  const Buffer<float> w(Place::gpu, Values(8, 1));
  const auto gradient = [&](int shift) {
    const Buffer<float> dx(Place::gpu, 8, shift);
    run(Place::gpu, rf::recipe::rms_norm_backward(dy.matrix(8), x.matrix(8), w.per_column(), 0.0F,
                                                  rf::gradients(dx.matrix(8))));
    return dx.values();
  };
  EXPECT_TRUE(identical(gradient(0), gradient(1)));
}

TEST_F(BackwardLaunch, TheGradientCanGoToATransposedSink) {
  const Job<float> job(Place::gpu, hard_rows(136), 136);
  const Buffer<float> turned(Place::gpu, job.x.size());
  const auto to = [&](const auto& dx) {
    run(Place::gpu, rf::recipe::rms_norm_backward(job.dy.matrix(136), job.x.matrix(136),
                                                  job.w.per_column(), 0.0F, rf::gradients(dx)));
  };
  to(job.dx.matrix(136));
  to(rf::transposed(turned.matrix(8)));
  const Values dx = job.dx.values();
  const Values got = turned.values();
  for (Index i = 0; i < job.x.size(); ++i) ASSERT_EQ(got[i % 136 * 8 + i / 136], dx[i]) << i;
}

TEST(BackwardLimits, ScratchIsBounded) {
  for (const Index cols : {1, 4096, 16384, 16513, 1 << 22})
    EXPECT_LE(rf::backward_workspace_bytes(Index{1} << 40, cols), 32 << 20);
}

TEST(BackwardLimits, BadArgumentsAreRefusedByName) {
  const Job<float> job(Place::host, Values(16, 1), 8);
  const auto x = job.x.matrix(8);
  const auto message = [&](auto dy, auto statistics, auto dw) {
    return std::string(
        rf::validate(rf::recipe::rms_norm_backward(dy, x, job.w.per_column(), statistics,
                                                   rf::gradients(job.dx.matrix(8), dw)))
            .message());
  };
  const auto dw = job.dw.per_column();
  EXPECT_EQ(message(job.dy.matrix(4), 0.0F, dw), "dy: is 4 x 4, but the input is 2 x 8");
  EXPECT_EQ(message(x, -1.0F, dw), "eps: must be finite and not negative");
  EXPECT_EQ(message(x, rf::saved(job.db.per_row()), dw),
            "inverse deviation: has 8 elements, but the input has 2 rows");
  EXPECT_EQ(message(x, 0.0F, rf::per_column(dw.data(), 7)),
            "weight gradient: has 7 elements, but the input has 8 columns");
  EXPECT_EQ(message(x, 0.0F, rf::per_column<float>(nullptr, 8)), "weight gradient: data is null");
  EXPECT_EQ(message(x, 0.0F, job.w.per_column()),
            "weight gradient: overlaps weight; a sum over rows cannot be in place");
}

}  // namespace

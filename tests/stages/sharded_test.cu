// Uneven shards on one GPU, against the unsharded result.
#include <rowfuse/stages/load_store.cuh>
#include <rowfuse/stages/quantize.cuh>
#include <rowfuse/stages/sharded.cuh>

#include "../support/coded.cuh"
#include "../support/gradients.h"
#include "../support/run.cuh"

namespace {

namespace rf = rowfuse;
using namespace support;

ON_HOST_AND_GPU(Sharded);

using Cuts = std::vector<Index>;
std::vector<Cuts> uneven_cuts() {
  return {{0, 5}, {0, 0, 1, 8, 8, 127}, {0, 1024, 3072, 4096}, {0, 17001, 20000}};
}

/// Runs `stop(first, count, partials)` on each shard, and then `go_on(first, count, shards)`.
template <class Stop, class GoOn>
void over_shards(Place place, Index rows, const Cuts& cuts, Stop stop, GoOn go_on) {
  const auto count = static_cast<Index>(cuts.size()) - 1;
  const Buffer<rf::Partial> gathered(place, count * rows);
  for (Index i = 0; i < count; ++i)
    stop(cuts[i], cuts[i + 1] - cuts[i], rf::per_row(gathered.data() + i * rows, rows));
  for (Index i = 0; i < count; ++i)
    go_on(cuts[i], cuts[i + 1] - cuts[i], rf::shards(gathered.data(), count, rows));
}

/// Rows on which plain sums fail, and one whose shards differ in size by far.
Values rows_to_shard(Index cols) {
  Values values;
  for (const auto& [mean, deviation] : {std::pair{0.0, 1.0},
                                        {40000.0, 1.0},
                                        {0.0, 1e30},
                                        {0.0, 1e-30},
                                        {1000.1, 0.0},
                                        {0.0, 0.0},
                                        {0.5, 1.0}}) {
    for (const double value : random_values(cols, 5)) values.push_back(mean + value * deviation);
  }
  values.back() = 1e20;
  return values;
}

template <class Norm, class Run>
Values normalize_in_shards(Place place, const Cuts& cuts, const Norm& norm, Run run_it) {
  const Index cols = cuts.back();
  const Buffer<float> x(place, rows_to_shard(cols));
  const auto all = x.matrix(cols);
  over_shards(
      place, all.rows(), cuts,
      [&](Index first, Index count, auto partials) {
        run_it(rf::pipeline(rf::load(all.columns(first, count)), rf::partial(norm, partials)));
      },
      [&](Index first, Index count, auto shards) {
        const auto own = all.columns(first, count);
        run_it(rf::pipeline(rf::load(own), rf::merged(norm, shards), rf::store(own)));
      });
  return x.values();
}

Values as_floats(const Values& values) { return values_of(elements_of<float>(values)); }

TEST_P(Sharded, LayerNorm) {
  for (const Cuts& cuts : uneven_cuts()) {
    for (const float eps : {0.0F, 1e-5F}) {
      const Index cols = cuts.back();
      const Values x = as_floats(rows_to_shard(cols));
      const Buffer<float> means(place(), static_cast<Index>(x.size()) / cols);
      const Buffer<float> inverses(place(), means.size());
      const Values y = normalize_in_shards(
          place(), cuts, rf::layer_normalize(eps, rf::saved(means.per_row(), inverses.per_row())),
          [&](const auto& pipeline) { run(place(), pipeline); });
      EXPECT_TRUE(is_normalized(y, x, cols, {true, eps}, reference::f32)) << cols;
      EXPECT_EQ(row_of(y, 4, cols), Values(cols, 0));
      const Values exact =
          reference::backward(reference::Kind::layer, x, x, cols, eps, {1}).inverse_deviations;
      EXPECT_TRUE(is_near(inverses.values(), exact, exact, reference::f32));
      EXPECT_EQ(means.values()[4], 1000.1F);
    }
  }
}

TEST(ShardedOnHost, RmsAndL2Norm) {
  const auto on_host = [](const auto& pipeline) {
    EXPECT_TRUE(succeeded(rf::run_on_host(pipeline)));
  };
  for (const Cuts& cuts : uneven_cuts()) {
    const Index cols = cuts.back();
    const Values x = as_floats(rows_to_shard(cols));
    for (const float eps : {0.0F, 0.25F}) {
      EXPECT_TRUE(
          is_normalized(normalize_in_shards(Place::host, cuts, rf::rms_normalize(eps), on_host), x,
                        cols, {false, eps}, reference::f32));
      for (const auto use : {rf::L2Eps::added, rf::L2Eps::floor}) {
        const Buffer<float> whole(Place::host, x);
        const auto norm = rf::l2_normalize(eps, use);
        on_host(rf::pipeline(rf::load(whole.matrix(cols)), norm, rf::store(whole.matrix(cols))));
        EXPECT_TRUE(is_near(normalize_in_shards(Place::host, cuts, norm, on_host), whole.values(),
                            whole.values(), reference::f32));
      }
    }
  }
}

TEST_P(Sharded, APerRowQuantizerHasTheUnshardedBytes) {
  for (const Cuts& cuts : uneven_cuts()) {
    const Index cols = cuts.back();
    Values values = rows_to_shard(cols);
    values[2] = reference::nan;
    const Buffer<Bf16> x(place(), values);
    const Index rows = x.size() / cols;
    const Coded<E4m3> q(
        place(), {{reference::e4m3}, reference::Rule::peak, 1, reference::whole_axis}, rows, cols);
    const auto source = [&](Index first, Index count) {
      return rf::load(x.matrix(cols).columns(first, count));
    };
    const auto sink = [&](Index first, Index count) {
      return rf::quantize_per_row(q.codes().columns(first, count), q.scales.per_row());
    };
    over_shards(
        place(), rows, cuts,
        [&](Index first, Index count, auto partials) {
          run(place(),
              rf::pipeline(source(first, count), rf::partial(sink(first, count), partials)));
        },
        [&](Index first, Index count, auto shards) {
          run(place(), rf::pipeline(source(first, count), rf::merged(sink(first, count), shards)));
        });
    q.expect_quantized(x.values());
  }
}

TEST(ShardedOnHost, AMergedScaleCannotBeInPlace) {
  const Buffer<float> x(Place::host, 1);
  const Buffer<float> scales(Place::host, 1);
  const Buffer<E4m3> q(Place::host, 1);
  const rf::Partial partial{};
  const auto sink =
      rf::merged(rf::quantize_per_row(q.matrix(1), scales.per_row()), rf::shards(&partial, 1, 1));
  EXPECT_STREQ(
      rf::validate(rf::pipeline(rf::load(x.matrix(1)), rf::mul(scales.per_row()), sink)).message(),
      "stage 3 (quantize_per_row) scales: overlaps stage 2 (mul); a merged statistic cannot be in "
      "place");
}

struct LessPeak {
  __host__ __device__ auto operator()(float peak) const {
    return [=](float value) { return value - peak; };
  }
};

TEST(ShardedOnHost, AUsersStatistic) {
  const Buffer<float> x(Place::host, Values{1, 5, 2, -4, -6, -1});
  const auto own = [&](Index first, Index count) { return x.matrix(3).columns(first, count); };
  over_shards(
      Place::host, 2, {0, 2, 3},
      [&](Index first, Index count, auto partials) {
        EXPECT_TRUE(succeeded(rf::run_on_host(
            rf::pipeline(rf::load(own(first, count)), rf::partial(rf::Max{}, partials)))));
      },
      [&](Index first, Index count, rf::Shards shards) {
        const auto with = [&](const rf::Shards& from) {
          return rf::run_on_host(rf::pipeline(rf::load(own(first, count)),
                                              rf::merged(rf::Max{}, LessPeak{}, from),
                                              rf::store(own(first, count))));
        };
        EXPECT_TRUE(succeeded(with(shards)));
        EXPECT_STREQ(with(rf::shards(shards.partials, 4, 1)).message(),
                     "stage 2 (row_transform) shards: are 4 of 1 rows, but the input has 2 rows");
      });
  EXPECT_EQ(x.values(), (Values{-4, 0, -3, -3, -5, 0}));
}

}  // namespace

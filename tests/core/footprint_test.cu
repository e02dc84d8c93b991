#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <rowfuse/core/footprint.cuh>
#include <set>
#include <vector>

namespace {

using rowfuse::Index;
using rowfuse::detail::Footprint;

std::vector<Index> bytes_of(const Footprint& view) {
  std::vector<Index> bytes;
  for (Index i = 0; i < view.outer.count; ++i) {
    for (Index j = 0; j < view.inner.count; ++j) {
      for (Index k = 0; k < view.width; ++k) {
        bytes.push_back(view.start + i * view.outer.stride + j * view.inner.stride + k);
      }
    }
  }
  return bytes;
}

TEST(Footprint, AgreesWithListingEveryByte) {
  std::mt19937 engine(1);
  const auto up_to = [&](Index limit) { return static_cast<Index>(engine() % (limit + 1)); };
  const auto draw = [&](Index spread) {
    const Index width = 1 + up_to(spread / 8);
    return Footprint{up_to(spread),
                     width,
                     {1 + up_to(3), width + up_to(spread)},
                     {1 + up_to(3), width + up_to(spread / 2)}};
  };
  int overlapping = 0;
  int equal = 0;
  for (int trial = 0; trial < 100000; ++trial) {
    const Index spread = trial % 2 == 0 ? 30 : 3;
    const Footprint a = draw(spread);
    const Footprint b = draw(spread);
    const std::vector<Index> of_a = bytes_of(a);
    const std::vector<Index> of_b = bytes_of(b);
    const std::set<Index> in_a(of_a.begin(), of_a.end());
    const bool shared =
        std::any_of(of_b.begin(), of_b.end(), [&](Index byte) { return in_a.count(byte) > 0; });
    ASSERT_EQ(overlap(a, b), shared) << trial;
    ASSERT_EQ(overlaps_itself(a), in_a.size() < of_a.size()) << trial;
    if (a.outer.count * a.inner.count == b.outer.count * b.inner.count) {
      ASSERT_EQ(same_rows(a, b), of_a == of_b) << trial;
      equal += of_a == of_b ? 1 : 0;
    }
    overlapping += shared ? 1 : 0;
  }
  EXPECT_GT(overlapping, 10000);
  EXPECT_LT(overlapping, 90000);
  EXPECT_GT(equal, 50);
}

TEST(Footprint, SlicesOfAHugeBufferAreDecidedAtOnce) {
  const Index tokens = Index{1} << 40;
  const Footprint q{0, 256, {tokens, 12288}, {32, 256}};
  EXPECT_FALSE(overlap(q, {8192, 256, {tokens, 12288}, {8, 256}}));
  EXPECT_TRUE(overlap(q, {8190, 256, {tokens, 12288}, {8, 256}}));
}

}  // namespace

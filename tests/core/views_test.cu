#include <gtest/gtest.h>

#include <cstdint>
#include <rowfuse/core/views.cuh>
#include <rowfuse/numeric/format.cuh>
#include <type_traits>
#include <vector>

namespace {

namespace rf = rowfuse;
using rf::Index;

TEST(Views, RowsFollowOneStride) {
  std::vector<float> data(100);
  const rf::Matrix<const float> view = rf::matrix(data.data(), 5, 7, 20);
  EXPECT_EQ(view.rows(), 5);
  EXPECT_EQ(view.cols(), 7);
  EXPECT_EQ(view.row(4), &data[80]);
  EXPECT_EQ(rf::matrix(data.data(), 5, 7).row(4), &data[28]);
}

TEST(Views, RowsFollowTwoStridesInEitherOrder) {
  std::vector<float> data(4000);
  for (const Index heads : {1, 2, 3, 7, 16}) {
    const auto by_token = rf::matrix(data.data(), {std::size_t{9}, 400}, {heads, 8}, 8);
    const auto by_head = rf::matrix(data.data(), {9, 8}, {heads, 100}, 8);
    ASSERT_EQ(by_token.rows(), 9 * heads);
    for (Index row = 0; row < 9 * heads; ++row) {
      EXPECT_EQ(by_token.row(row) - data.data(), row / heads * 400 + row % heads * 8);
      EXPECT_EQ(by_head.row(row) - data.data(), row / heads * 8 + row % heads * 100);
    }
  }
}

TEST(Views, IndexDivisionIsExactUpToItsLimit) {
  constexpr Index limit = rf::detail::IndexDivisor::limit;
  for (const Index by : std::vector<Index>{1, 2, 3, 7, 40, 641, 65537, limit / 2 + 1, limit - 1}) {
    const rf::detail::IndexDivisor divisor(by);
    const Index last_multiple = (limit - 1) / by * by;
    for (const Index n : {Index{0}, by - 1, by, last_multiple - 1, last_multiple, limit - 1}) {
      EXPECT_EQ(divisor.divide(static_cast<unsigned>(n)), n / by) << n << " / " << by;
    }
  }
}

TEST(Views, BytesCanBeSeenAsFp8) {
  std::vector<std::uint8_t> bytes(64);
  const auto codes = rf::matrix(bytes.data(), {2, 32}, {2, 8}, 4).as<__nv_fp8_e4m3>();
  EXPECT_EQ(static_cast<void*>(codes.row(3)), &bytes[40]);
  static_assert(std::is_same_v<decltype(rf::Matrix<const char>().as<__nv_fp8_e5m2>()),
                               rf::Matrix<const __nv_fp8_e5m2>>);
}

static_assert(!std::is_convertible_v<rf::PerRow<float>, rf::PerColumn<float>>);
static_assert(!std::is_convertible_v<rf::Matrix<const float>, rf::Matrix<float>>);

}  // namespace

#include <gtest/gtest.h>

#include <rowfuse/device/few_rows.cuh>
#include <rowfuse/device/grid.cuh>
#include <rowfuse/device/plan.cuh>
#include <rowfuse/device/prefetch_plan.cuh>

namespace {

namespace rf = rowfuse;
namespace detail = rowfuse::detail;
using rf::Index;
using rf::Residence;

TEST(Plan, KnownWidths) {
  EXPECT_EQ(rf::plan_for(1), (rf::Plan{Residence::registers, 1, 2}));
  EXPECT_EQ(rf::plan_for(128), (rf::Plan{Residence::registers, 8, 2}));
  EXPECT_EQ(rf::plan_for(7168), (rf::Plan{Residence::registers, 448, 2}));
  EXPECT_EQ(rf::plan_for(16384), (rf::Plan{Residence::registers, 512, 4}));
  EXPECT_EQ(rf::plan_for(16385), (rf::Plan{Residence::registers, 288, 4, 2}));
  EXPECT_EQ(rf::plan_for(262144), (rf::Plan{Residence::registers, 512, 4, 16}));
  EXPECT_EQ(rf::plan_for(1 << 22), (rf::Plan{Residence::registers, 512, 4, 256}));
  EXPECT_EQ(rf::plan_for(1 << 23), (rf::Plan{Residence::reread, 512, 4, 256}));
  EXPECT_EQ(rf::plan_for(INT64_MAX).residence, Residence::reread);
}

TEST(Plan, EveryWidthGetsAValidPlanAndGrid) {
  for (Index cols = 0; cols < 9'000'000; cols += cols < 40000 ? 1 : 997) {
    const rf::Plan plan = rf::plan_for(cols);
    ASSERT_TRUE(detail::check_plan(plan, cols).ok()) << cols;
    const detail::Grid segments = detail::grid_of_segments(cols % 3 == 0 ? 9 : 1000, cols,
                                                           {16, 16, 20, 0}, cols % 8 == 0, false);
    const Index capacity = Index{segments.team_size} * segments.packs * 8;
    ASSERT_GE(segments.segments_per_row * capacity, cols);
    ASSERT_LT((segments.segments_per_row - 1) * capacity, std::max<Index>(cols, 1));
    ASSERT_TRUE(segments.segments_per_row == 1 || capacity >= 128) << cols;
    for (const detail::Grid& grid : {detail::grid_of_rows(1000, cols, plan, true), segments}) {
      ASSERT_EQ(grid.block_size() % 32, 0) << cols;
      ASSERT_LE(grid.block_size(), 512) << cols;
      ASSERT_GE(grid.blocks() * grid.teams_per_block, grid.teams) << cols;
      if (grid.team_size > 32 && grid.teams_per_block > 1) {
        ASSERT_LE(grid.team_size, detail::SharingTeam::max_size) << cols;
        ASSERT_LE(grid.teams_per_block, detail::max_warps_teams_per_block) << cols;
      }
    }
  }
}

TEST(Plan, RefusesWhatNoKernelCanRun) {
  for (const rf::Plan plan :
       {rf::Plan{Residence::registers, 0, 2}, rf::Plan{Residence::registers, -32, 2},
        rf::Plan{Residence::registers, 24, 2}, rf::Plan{Residence::registers, 48, 2},
        rf::Plan{Residence::registers, 544, 2}, rf::Plan{Residence::registers, 64, 3},
        rf::Plan{Residence::registers, 16, 4}, rf::Plan{Residence::reread, 64, 2},
        rf::Plan{Residence::reread, 512, 4, 3}, rf::Plan{Residence::reread, 256, 4, 2},
        rf::Plan{Residence::registers, 512, 4, 512}, rf::Plan{Residence::registers, 512, 4, 0}}) {
    EXPECT_EQ(detail::check_plan(plan, 8).code(), rf::StatusCode::invalid_argument);
  }
}

TEST(Grid, OnlyFewCostlyRowsAreSpreadOverClusters) {
  const auto cluster_size = [](Index rows, Index cols) {
    return detail::cluster_size_for(detail::grid_of_rows(rows, cols, rf::plan_for(cols), true),
                                    {16, 32, 48, 1}, 132);
  };
  EXPECT_EQ(cluster_size(1, 4096), 1);
  EXPECT_EQ(cluster_size(1, 7168), 8);
  EXPECT_EQ(cluster_size(32, 7168), 4);
  EXPECT_EQ(cluster_size(100, 7168), 1);
  EXPECT_EQ(cluster_size(500, 16384), 2);
  EXPECT_EQ(cluster_size(100000, 16384), 1);
}

TEST(Grid, BlocksOfSinglePacksHoldWholeBranchesOfTheTree) {
  for (Index cols = 1; cols <= 16384; ++cols) {
    const rf::Plan plan = rf::plan_for(cols);
    const detail::Grid grid = detail::with_single_packs(detail::grid_of_rows(3, cols, plan, false),
                                                        {16, 32, 48, 1}, 512, true);
    ASSERT_EQ(grid.packs, 1) << cols;
    ASSERT_GE(Index{grid.team_size} * grid.parts * 8, plan.capacity()) << cols;
    ASSERT_TRUE(grid.parts <= 8 && grid.block_size() <= 512 && grid.block_size() % 32 == 0) << cols;
    ASSERT_TRUE(grid.parts == 1 || 512 % grid.team_size == 0) << cols;
  }
}

TEST(Grid, PartsOfFewRereadRowsAreCut) {
  const auto blocks = [](Index rows, Index cols, int most) {
    const detail::Grid grid = detail::with_cut_parts(
        detail::grid_of_rows(rows, cols, rf::plan_for(cols), false), most, 132);
    EXPECT_EQ(grid.parts, rf::plan_for(cols).parts << grid.cuts);
    return grid.parts;
  };
  EXPECT_EQ(blocks(1, 9001, 16), 8);
  EXPECT_EQ(blocks(1, 9001, 2), 2);
  EXPECT_EQ(blocks(18, 24741, 16), 4);
  EXPECT_EQ(blocks(100, 24741, 16), 2);
  EXPECT_EQ(blocks(1, 300001, 16), 32);
}

TEST(Grid, OnlyLargeInputsThatFillTheirLanesAreDoubled) {
  const auto threads = [](Index rows, Index cols) {
    return detail::doubled_if_it_pays(detail::grid_of_rows(rows, cols, rf::plan_for(cols), true),
                                      {16, 16, 24, 2})
        .team_size;
  };
  EXPECT_EQ(threads(1100, 2048), 64);
  EXPECT_EQ(threads(1100, 3400), 128);
  EXPECT_EQ(threads(1100, 2304), 160);
  EXPECT_EQ(threads(220, 8192), 512);
}

TEST(Grid, SegmentsLeaveFewLanesIdle) {
  const auto capacity = [](Index cols, bool raises) {
    const detail::Grid grid = detail::grid_of_segments(100000, cols, {16, 16, 20, 1}, true, raises);
    return Index{grid.team_size} * grid.packs * 8;
  };
  EXPECT_EQ(capacity(4096, false), 4096);
  EXPECT_EQ(capacity(1152, false), 256);
  EXPECT_EQ(capacity(320, false), 128);
  EXPECT_EQ(capacity(1152, true), 2048);
}

TEST(Grid, FewRowsTakeFewSummingTeams) {
  EXPECT_EQ(detail::summing_teams(1, 32, 132), 1);
  EXPECT_EQ(detail::summing_teams(1, 2, 132), 16);
  EXPECT_EQ(detail::summing_teams(724, 96, 132), 3);
  EXPECT_EQ(detail::summing_teams(1000000, 96, 132), 5);
}

TEST(Grid, AWaveNeverHasMoreBlocksThanAreResident) {
  for (const Index cols : {262145, 1 << 20, 1 << 22, 1 << 26}) {
    for (const Index rows : {1, 8, 17, 1000}) {
      for (const int resident : {1, 40, 264, 600}) {
        const detail::Grid grid = detail::grid_of_rows(rows, cols, rf::plan_for(cols), true);
        const int blocks = detail::cooperative_blocks(resident);
        const int per_row = detail::blocks_per_reread_row(grid, blocks);
        const Index at_once = detail::teams_at_once(rows, blocks / per_row);
        EXPECT_LE(per_row * at_once, std::min(resident, 512));
        EXPECT_TRUE(at_once >= 1 && at_once <= rows && grid.parts % per_row == 0);
      }
    }
  }
}

TEST(Grid, PrefetchFollowsTheDeviceAndTheKernel) {
  const detail::Grid grid = detail::grid_of_rows(100000, 4096, rf::plan_for(4096), true);
  const detail::KernelFacts h100{90, 48, 227, 132, 50};
  EXPECT_EQ(detail::plan_prefetch(grid, {16, 32, 48, 1}, h100, true).early, 500U);
  EXPECT_EQ(detail::plan_prefetch(grid, {16, 32, 48, 1}, h100, false).early, 0U);
  EXPECT_EQ(detail::plan_prefetch(grid, {16, 32, 48, 1}, h100, true).look_ahead, 250U);
  EXPECT_EQ(detail::plan_prefetch(grid, {16, 32, 48, 1}, {75, 48, 64, 40, 4}, false).look_ahead,
            20U);
  EXPECT_EQ(detail::plan_prefetch(grid, {32, 48, 80, 1}, h100, true).look_ahead, 62U);
  EXPECT_EQ(detail::plan_prefetch(grid, {64, 96, 160, 1}, h100, true).look_ahead, 0U);
}

TEST(Grid, LookingAheadStaysWithinAView) {
  const auto view = [](rf::Axis outer, rf::Axis inner) {
    return rf::matrix<float>(nullptr, outer, inner, 8);
  };
  EXPECT_EQ(detail::row_distance(view({1, 0}, {100, 16}), 7), 7 * 16);
  EXPECT_EQ(detail::row_distance(view({50, 64}, {3, 8}), 7), 2 * 64);
  EXPECT_EQ(detail::row_distance(view({2, 1000}, {100, 8}), 7), 7 * 8);
  EXPECT_EQ(detail::row_distance(view({2, 8}, {100, 16}), 7), 0);
}

}  // namespace

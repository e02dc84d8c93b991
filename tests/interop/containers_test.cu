#include <gtest/gtest.h>
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>

#include <cuda/std/array>
#include <cuda/std/mdspan>
#include <cuda/std/span>
#include <random>
#include <rowfuse/core/validate.cuh>
#include <rowfuse/interop/containers.cuh>
#include <rowfuse/stages/load_store.cuh>
#include <type_traits>
#include <vector>

namespace {

namespace rf = rowfuse;
using rf::Index;

TEST(Containers, VectorsAndSpansBecomeViews) {
  thrust::host_vector<float> values(12);
  const cuda::std::span<const float> span(values.data(), 4);
  EXPECT_EQ(rf::matrix(values, 4).row(2), &values[8]);
  EXPECT_EQ(rf::matrix(values, 4).rows(), 3);
  EXPECT_EQ(rf::per_column(span).size(), 4);
  EXPECT_EQ(rf::per_row(values).data(), values.data());
  static_assert(std::is_same_v<decltype(rf::per_column(span)), rf::PerColumn<const float>>);
  static_assert(
      std::is_same_v<decltype(rf::matrix(std::declval<const thrust::device_vector<__half>&>(), 4)),
                     rf::Matrix<const __half>>);
}

TEST(Containers, RowsThatDoNotFillTheContainerAreRefused) {
  std::vector<float> values(12);
  for (const Index cols : {5, 0}) {
    const auto view = rf::matrix(values, cols);
    EXPECT_FALSE(rf::validate(rf::pipeline(rf::load(view), rf::store(view))).ok());
  }
}

using Extents = cuda::std::dextents<int, 3>;

TEST(Containers, MdspansFoldOrAreRefused) {
  std::vector<float> values(200);
  rf::Matrix<const float> view;
  ASSERT_TRUE(
      rf::view_mdspan(cuda::std::mdspan<float, Extents>(values.data(), 2, 3, 4), view, 2).ok());
  EXPECT_EQ(view.cols(), 12);
  EXPECT_EQ(view.row(1), &values[12]);

  const cuda::std::layout_stride::mapping<Extents> heads(Extents(2, 3, 4),
                                                         cuda::std::array<int, 3>{50, 4, 1});
  ASSERT_TRUE(
      rf::view_mdspan(
          cuda::std::mdspan<float, Extents, cuda::std::layout_stride>(values.data(), heads), view)
          .ok());
  EXPECT_EQ(view.row(5), &values[58]);

  const cuda::std::mdspan<float, Extents, cuda::std::layout_left> transposed(values.data(), 2, 3,
                                                                             4);
  EXPECT_STREQ(rf::view_mdspan(transposed, view).message(),
               "mdspan: the elements of a row are not contiguous");
}

/// The offset of element `index`, counted with the last axis fastest.
Index offset_of(const std::vector<rf::Axis>& axes, Index index) {
  Index offset = 0;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    offset += index % axis->count * axis->stride;
    index /= axis->count;
  }
  return offset;
}

TEST(Containers, AFoldedArrayIsNeverMisread) {
  std::mt19937 engine(1);
  std::vector<char> memory(100000);
  int folded_arrays = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    std::vector<rf::Axis> axes(1 + engine() % 5);
    Index size = 1;
    Index stride = 1;
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      *axis = {static_cast<Index>(1 + engine() % 3),
               engine() % 4 == 0 ? static_cast<Index>(engine() % 40) : stride};
      stride = axis->count * axis->stride;
      size *= axis->count;
    }
    rf::detail::Folded folded;
    const auto axis_at = [&](int i) { return axes[i]; };
    if (rf::detail::fold_axes(static_cast<int>(axes.size()), 1 + trial % 2, axis_at, folded) !=
        nullptr)
      continue;
    ++folded_arrays;
    const auto view = folded.over(memory.data());
    ASSERT_EQ(view.rows() * view.cols(), size);
    for (Index i = 0; i < size; ++i) {
      ASSERT_EQ(view.row(i / view.cols()) + i % view.cols() - memory.data(), offset_of(axes, i))
          << trial;
    }
  }
  EXPECT_GT(folded_arrays, 10000);
}

}  // namespace

// Includes everything after `using namespace std`, and links with other files that include it too.
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

using namespace std;

#include <rowfuse/rowfuse.cuh>

using namespace rowfuse;

namespace {

struct Negate {
  __host__ __device__ float operator()(float value) const { return -value; }
};

TEST(Headers, NamesWorkUnqualifiedBesideThoseOfStd) {
  vector<float> x = {3, 4};
  vector<float> w = {2, 2};
  transform(x.begin(), x.end(), x.begin(), Negate{});
  const Matrix<float> view = matrix(x.data(), 1, 2);
  const Status status = run_on_host(pipeline(load(view), transform(Negate{}),
                                             mul(per_column(w.data(), 2)), add(none), store(view)));
  EXPECT_TRUE(status.ok());
  EXPECT_EQ(x, (vector<float>{6, 8}));
  EXPECT_EQ(cast<float>(cast<half4>(1.5F)[3]), 1.5F);
}

}  // namespace

// Level 4: casts and statistics on their own. They work alike on the host and the GPU; this runs on
// the host.
#include <thrust/host_vector.h>
#include <thrust/transform.h>
#include <thrust/transform_reduce.h>

#include <cstdio>
#include <rowfuse/numeric/cast.cuh>
#include <rowfuse/numeric/statistics.cuh>

namespace rf = rowfuse;

int main() {
  // A pack converts two values an instruction, rounds once and saturates.
  const auto pack = rf::cast<rf::bfloat168>(rf::float8{1, 2, 3, 4, 5, 6, 7, 1000});
  const auto codes = rf::CastFunctor<rf::bfloat168, rf::Pack<__nv_fp8_e4m3, 8>>{}(pack);

  const thrust::host_vector<float> floats{1, 2, 3, 4};
  thrust::host_vector<__half> halves(floats.size());
  thrust::transform(floats.begin(), floats.end(), halves.begin(), rf::CastFunctor<float, __half>{});

  const rf::MeanVariance statistic;
  const auto moments =
      thrust::transform_reduce(halves.begin(), halves.end(), rf::StateOf<rf::MeanVariance>{},
                               statistic.identity(), statistic);

  std::printf("1000 as E4M3 is %g; mean %g, variance %g\n", rf::cast<float>(codes[7]), moments.mean,
              moments.variance);
}

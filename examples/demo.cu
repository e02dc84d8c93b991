// The main job, residual + RMSNorm + per-row FP8: its error, and its speed beside a copy.
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <exception>
#include <random>
#include <rowfuse/device/run_on_host.cuh>
#include <rowfuse/ops/norms.cuh>
#include <vector>

#include "../benchmarks/copy_floor.cuh"
#include "../tests/support/elements.cuh"
#include "common.cuh"

namespace {

namespace rf = rowfuse;
using support::Bf16;
using support::E4m3;

constexpr rf::Index cols = 4096;
constexpr float eps = 1e-6F;

/// The buffers of the job, in one block of host or device memory.
struct Job {
  rf::Index rows;
  char* memory;

  /// Also the bytes that the job moves.
  static rf::Index bytes(rf::Index rows) { return (7 * cols + 4) * rows + 2 * cols; }

  template <class T>
  [[nodiscard]] T* at(rf::Index bytes_per_element) const {
    return reinterpret_cast<T*>(memory + 2 * cols + bytes_per_element * rows * cols);
  }
  [[nodiscard]] auto weight() const {
    return rf::per_column(reinterpret_cast<Bf16*>(memory), cols);
  }
  [[nodiscard]] auto x() const { return rf::matrix(at<Bf16>(0), rows, cols); }
  [[nodiscard]] auto residual() const { return rf::matrix(at<Bf16>(2), rows, cols); }
  [[nodiscard]] auto sum() const { return rf::matrix(at<Bf16>(4), rows, cols); }
  [[nodiscard]] auto codes() const { return rf::matrix(at<E4m3>(6), rows, cols); }
  [[nodiscard]] auto scales() const { return rf::per_row(at<float>(7), rows); }

  [[nodiscard]] auto pipeline() const {
    return rf::recipe::add_rms_norm(x(), residual(), sum(), weight(), eps,
                                    rf::quantize_per_row(codes(), scales()));
  }
};

template <class T>
support::Values read_row(const T* first) {
  return support::values_of(std::vector<T>(first, first + cols));
}

/// Prints the error of 64 rows of a job in host memory, and says whether it is FP8's own.
bool report_error(const Job& job) {
  double error = 0;
  double size = 0;
  rf::Index differing = 0;
  for (rf::Index row = 0; row < job.rows; row += job.rows / 64) {
    const support::Values sum = reference::add(read_row(job.x().row(row)),
                                               read_row(job.residual().row(row)), reference::bf16);
    const support::Values exact =
        reference::normalize(sum, false, eps, read_row(job.weight().data())).values;
    const support::Values expected =
        reference::quantize(exact, reference::row_scale(exact, reference::e4m3), reference::e4m3);
    const support::Values codes = read_row(job.codes().row(row));
    for (rf::Index i = 0; i < cols; ++i) {
      error += std::pow(codes[i] * job.scales().data()[row] - exact[i], 2);
      size += std::pow(exact[i], 2);
      differing += codes[i] == expected[i] ? 0 : 1;
    }
  }
  std::printf("  error  %.2f%% against double precision, from rounding to FP8\n",
              100 * std::sqrt(error / size));
  std::printf("         %lld of %lld codes differ from the reference's\n",
              static_cast<long long>(differing), 64LL * cols);
  return differing < 64 * cols / 1000;
}

void report_speed(rf::Index bytes, double job_us, double copy_us) {
  const auto rate = [&](double us) { return static_cast<double>(bytes) / us / 1000; };
  std::printf("  speed  %.4g GB/s; a copy of the same bytes %.4g GB/s\n", rate(job_us),
              rate(copy_us));
}

bool run_on_gpu() {
  const rf::Index rows = 8192;
  const rf::Index bytes = Job::bytes(rows);
  cudaDeviceProp device{};
  bench::check(cudaGetDeviceProperties(&device, 0));
  std::printf("add_rms_norm to per-row FP8, bf16 8192 x 4096, on %s\n", device.name);

  const bench::DeviceMemory sets[] = {bench::random_memory<Bf16>(bytes),
                                      bench::random_memory<Bf16>(bytes)};
  const double job_us = bench::time_launches(2, [&](int set, cudaStream_t stream) {
    example::check(rf::launch(Job{rows, sets[set].get()}.pipeline(), stream));
  });
  report_speed(bytes, job_us, bench::time_copy_floor(bytes, /*dependent=*/true));
  std::vector<char> result = bench::download(sets[0].get(), bytes);
  return report_error({rows, result.data()});
}

template <class Work>
double time_on_host(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

bool run_on_host() {
  const rf::Index rows = 256;
  const rf::Index bytes = Job::bytes(rows);
  std::puts("No GPU was found, so the same pipeline runs on the host.");
  std::puts("add_rms_norm to per-row FP8, bf16 256 x 4096, on one CPU core");

  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  std::vector<Bf16> memory(bytes / 2);
  for (Bf16& element : memory) element = rf::cast<Bf16>(normal(engine));
  const Job job{rows, reinterpret_cast<char*>(memory.data())};
  const double copy_us =
      time_on_host([&] { std::memcpy(job.memory + bytes / 2, job.memory, bytes / 2); });
  report_speed(bytes, time_on_host([&] { example::check(rf::run_on_host(job.pipeline())); }),
               copy_us);
  return report_error(job);
}

}  // namespace

int main() try {
  return (example::has_gpu() ? run_on_gpu() : run_on_host()) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

// Runs a pipeline with a transposed output on the GPU. A square of the matrix lacks the statistics
// of its rows, so a pipeline that reduces takes two kernels, of which the second reads through L2.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <utility>

#include "../core/config.cuh"
#include "../core/status.cuh"
#include "../engine/element_tile.cuh"
#include "../engine/layout.cuh"
#include "launch_rows.cuh"
#include "launch_sums.cuh"
#include "transposing_kernel.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Beyond this, their single elements cost more than large squares wait for instructions.
inline constexpr Index max_values_for_small_squares = Index{1} << 17;

/// A kernel, and the side of its squares.
struct Transposer {
  Kernel kernel;
  int side;
  dim3 threads;
};

template <class Tile, class Stages>
static Transposer& transposer() {
  using Shape = SquareShape<Tile>;
  static Transposer chosen{{transposing_kernel<Tile, Stages>, false, false,
                            sizeof(Square<TurnedElement<Stages>, Shape::side>)},
                           Shape::side,
                           dim3(Shape::Team::width, Shape::rows_per_turn)};
  return chosen;
}

/// Whether a square holds whole groups in both directions.
template <int Side, class... Stages>
constexpr bool holds_groups(const Tuple<Stages...>* /*type*/) {
  using Turned = decltype(transposer_of(std::declval<Tuple<Stages...>>()).turned);
  return Turned::group_cols <= Side && ((Stages::group_cols <= Side) && ...);
}

template <class Stages>
static Transposer& choose_transposer(const Stages& stages, [[maybe_unused]] Index rows,
                                     Index cols) {
  // Each row of a square may take an atomic for a scale that it measures.
  if constexpr (holds_groups<SquareShape<ElementTile>::side>(static_cast<const Stages*>(nullptr)) &&
                measuring_stages<Stages> == 0) {
    if (rows * cols <= max_values_for_small_squares) return transposer<ElementTile, Stages>();
  }
  return has_aligned_packs(stages, cols) ? transposer<Tile<small_tile, true>, Stages>()
                                         : transposer<Tile<small_tile, false>, Stages>();
}

/// `records` are those of the stages that reduce. `follows` says that a kernel has just been over
/// the input.
template <class Stages>
static Status launch_squares(const Stages& stages, Index rows, Index cols,
                             const StateRecord* records, bool follows,
                             const LaunchOptions& options) {
  const auto turned = tuple_of(transposer_of(stages).turned);
  Transposer& chosen = choose_transposer(stages, rows, cols);
  Kernel& kernel = chosen.kernel;
  KernelFacts facts{};
  if (const cudaError_t error = get_facts(kernel, facts); error != cudaSuccess)
    return launch_status(error);

  const Index squares = std::max<Index>(divide_up(cols, chosen.side), 1);
  const Index strips = std::max(divide_up(rows, chosen.side), divide_up(min_launch_size, squares));
  const LaunchShape shape{runs_of_blocks(strips, squares), chosen.threads, Together::none};
  const Index ahead = rows_ahead_of_strip(cols, column_cost<Stages>, facts);
  return launch_passes(stages, options, [&](bool measuring) {
    const bool backwards = follows != measuring;
    TransposeWork work{rows,
                       RowWidth(cols),
                       records,
                       measuring,
                       backwards,
                       has_aligned_packs(turned, rows),
                       padding_jobs(stages) + padding_jobs(turned) > 0,
                       look_ahead_by_rows(stages, rows, backwards ? 0 : ahead)};
    void* arguments[] = {const_cast<Stages*>(&stages), &work};
    return enqueue(kernel, arguments, shape, is_dependent(options, facts), options.stream);
  });
}

/// The workspace for the records, which follows that of the rows' plan.
template <class Stages>
constexpr Index record_bytes(Index rows) {
  return transposes_values<Stages> ? reducing_stages<Stages> * rows * Index{sizeof(StateRecord)}
                                   : 0;
}

template <class Stages>
static Status launch_transposed(const Stages& stages, Index rows, Index cols,
                                [[maybe_unused]] const Plan& plan, const LaunchOptions& options) {
  if (rows >= IndexDivisor::limit || cols >= IndexDivisor::limit) {
    return Status::failure(StatusCode::unsupported, "transposed",
                           "takes under 2^31 rows and columns");
  }
  if constexpr (!any_reduces<Stages>) {
    return launch_squares(stages, rows, cols, nullptr, /*follows=*/false, options);
  } else if constexpr (transposes_values<Stages>) {
    return with_workspace(
        workspace_bytes(plan) + record_bytes<Stages>(rows), options, [&](void* memory) {
          auto* const records =
              reinterpret_cast<StateRecord*>(static_cast<char*>(memory) + workspace_bytes(plan));
          LaunchOptions first = options;
          first.workspace = memory;
          first.workspace_bytes = workspace_bytes(plan);
          const Status status =
              launch_rows(recording(stages, records, rows), rows, cols, plan, first);
          return status.ok()
                     ? launch_squares(stages, rows, cols, records, /*follows=*/true, options)
                     : status;
        });
  } else {
    Status status;
    if constexpr (summing_stages<Stages> > 0) {
      status = launch_sums(untransposed(stages), rows, cols, plan, options);
    } else {
      status = launch_rows(untransposed(stages), rows, cols, plan, options);
    }
    if (!status.ok() || rows == 0) return status;
    return launch_squares(turned_copy(stages), rows, cols, nullptr, /*follows=*/true, options);
  }
}

}  // namespace detail
ROWFUSE_NAMESPACE_END

// Checks a pipeline's arguments before anything runs. Host only.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "buffer_checks.cuh"
#include "config.cuh"
#include "gradients.cuh"
#include "pipeline.cuh"
#include "random_state.cuh"
#include "row_index.cuh"
#include "scale_layout.cuh"
#include "stage.cuh"
#include "status.cuh"
#include "tables.cuh"
#include "views.cuh"

ROWFUSE_NAMESPACE_BEGIN
namespace detail {

/// Gathers the buffers of a pipeline's stages and the first bad parameter.
class Arguments {
 public:
  template <class... Stages>
  Arguments(Buffer* storage, const Pipeline<Stages...>& pipeline)
      : buffers_(storage),
        stage_names_(pipeline.stage_names),
        last_name_(pipeline.last_name),
        reads_twice_(transposes_values<Tuple<Stages...>>),
        rows_(pipeline.rows()),
        cols_(pipeline.cols()) {}

  template <class S>
  void add_stage(const S& stage) {
    origin_ = {stage_names_ != nullptr ? stage_names_[stages_ < last_name_ ? stages_ : last_name_]
                                       : nullptr,
               S::name, stages_ + 1, nullptr, false};
    ++stages_;
    add_buffers(stage);
    if constexpr (S::transposes) {
      origin_.transposed = true;
      std::swap(rows_, cols_);
      add_buffers(stage.turned);
      std::swap(rows_, cols_);
    }
  }

  void add_workspace(void* data, Index bytes) {
    origin_ = {"workspace", nullptr, 0, nullptr, false};
    if (data != nullptr) add_vector(static_cast<char*>(data), Buffer::Shape::workspace, bytes);
  }

  Status check() { return status_.ok() ? check_buffers(buffers_, count_, rows_) : status_; }

 private:
  template <class S>
  void add_buffers(const S& stage) {
    if (const Problem problem = stage.problem(); problem.text != nullptr && status_.ok()) {
      origin_.part = problem.parameter;
      status_ = origin_.refuse(problem.text);
    }
    served_rows_ = rows_;
    mapping_ = {};
    if constexpr (S::indexed) {
      served_rows_ = matrix_of(stage).rows();
      add_index(stage.row_map);
    }
    const auto operands = stage.operands();
    const auto outputs = stage.outputs();
    const int first = count_;
    add_views<S>(operands, typename decltype(operands)::Indices{}, 0);
    if (S::measures) buffers_[first].exclusive = "a computed scale that rows share";
    if (S::records_peak) buffers_[count_ - 1].exclusive = "an amax";
    add_views<S>(outputs, typename decltype(outputs)::Indices{}, decltype(operands)::size);
    // No reduction then keeps a thread from writing before all have read.
    for (int i = first; i < count_ && decltype(stage.other_buffers())::size > 0; ++i) {
      if (buffers_[i].shape == Buffer::Shape::per_row) buffers_[i].exclusive = "a merged statistic";
    }
    add_sheets(stage.other_buffers());
  }

  template <int... I, class... Ts>
  void add_sheets(const TupleItems<IndexList<I...>, Ts...>& all) {
    (add(detail::item<I>(all)), ...);
  }

  template <class S, class Views, int... I>
  void add_views(const Views& views, IndexList<I...> /*indices*/, [[maybe_unused]] int first) {
    ((origin_.part = S::buffer_name(first + I), add(detail::item<I>(views))), ...);
  }

  template <class I>
  void add_index(const RowMap<I>& map) {
    const RowIndex<I>& index = map.index();
    origin_.part = "index";
    if (status_.ok()) status_ = check_index(index.size, index.rows_per_entry, map.has_valid_runs());
    add_vector(index.data, Buffer::Shape::index, index.size);
    mapping_.index = index.data;
    mapping_.rows_per_entry = index.rows_per_entry;
    origin_.part = "flag";
    if (index.out_of_range != nullptr) add_vector(index.out_of_range, Buffer::Shape::flag, 1);
  }

  Status check_index(Index size, Index run, bool valid_run) const {
    if (!valid_run || served_rows_ % run != 0) {
      return origin_.refuse("rows_per_entry is %lld, which does not divide the matrix's %lld rows",
                            printable(run), printable(served_rows_));
    }
    if (size >= divide_up(IndexDivisor::limit, run)) {
      return Status::failure(StatusCode::unsupported, origin_.text().chars,
                             "names 2^31 rows or more");
    }
    if (size >= 0 && size * run != rows_) {
      return origin_.refuse("names %lld rows, but the input has %lld", printable(size * run),
                            printable(rows_));
    }
    return {};
  }

  template <class T>
  void add(const Matrix<T>& view) {
    add(view.data(), Buffer::Shape::matrix, view.cols(), view.outer(), view.inner());
  }

  template <class T, Per Scope>
  void add(const Vector<T, Scope>& view) {
    constexpr Buffer::Shape shape = Scope == Per::column ? Buffer::Shape::per_column
                                    : Scope == Per::row  ? Buffer::Shape::per_row
                                                         : Buffer::Shape::per_tensor;
    add_vector(view.data(), shape, view.size());
  }

  template <class T, int Rows, int Cols>
  void add(const GroupView<T, Rows, Cols>& view) {
    add_vector(view.buffer.data(), Buffer::Shape::per_group, view.buffer.size());
    Buffer& buffer = buffers_[count_ - 1];
    buffer.needed = view.needed;
    buffer.mapping = {mapping_.index, mapping_.rows_per_entry, Rows, Cols, view.buffer.layout()};
  }

  template <class T, class Columns>
  void add(const Table<T, Columns>& view) {
    const Matrix<const T>& table = view.matrix;
    add(table.data(), Buffer::Shape::table, table.cols(), table.outer(), table.inner());
    if (status_.ok() && cols_ >= 0 && table.cols() >= 0) {
      status_ = check_table(table.rows(), table.cols(), view.rows,
                            view.columns.serves(table.cols(), cols_));
    }
  }

  Status check_table(Index rows, Index cols, const RowRule& rule, bool serves_cols) const {
    if (served_rows_ >= IndexDivisor::limit || cols_ >= IndexDivisor::limit) {
      return Status::failure(StatusCode::unsupported, origin_.text().chars,
                             "serves fewer than 2^31 rows and columns");
    }
    const Index period = rule.period();
    const bool serves_rows =
        period > 0 ? served_rows_ % period == 0 && (rule.cycles() || served_rows_ / period == rows)
                   : period == 0 && served_rows_ == 0;
    if (serves_rows && serves_cols) return {};
    return origin_.refuse("is %lld x %lld with a period of %lld rows, but the input is %lld x %lld",
                          printable(rows), printable(cols), printable(period),
                          printable(served_rows_), printable(cols_));
  }

  template <class T>
  void add(const Sheets<T>& view) {
    origin_.part = view.name;
    add(view.data, Buffer::Shape::table, view.size, {1, 0}, {view.count, view.size});
    buffers_[count_ - 1].exclusive = "it";
    if (status_.ok() && view.by_row && (view.size != rows_ || view.count < 1)) {
      status_ = origin_.refuse("are %lld of %lld rows, but the input has %lld rows",
                               printable(view.count), printable(view.size), printable(rows_));
    }
  }

  void add(const ColumnSum& sum) {
    if (sum.type == ColumnSum::Type::f32) {
      add_vector(static_cast<float*>(sum.data), Buffer::Shape::column_sum, sum.size);
    } else {
      add_vector(static_cast<__half*>(sum.data), Buffer::Shape::column_sum, sum.size);
    }
    buffers_[count_ - 1].exclusive = "a sum over rows";
  }

  void add(ColumnNumbers /*no memory*/) {}
  void add(const RandomSource& source) {
    if (!source.in_memory) return;
    origin_.part = "random state";
    add_vector(source.seed, Buffer::Shape::per_tensor, 1);
    add_vector(source.offset, Buffer::Shape::per_tensor, 1);
  }

  void add(float /*constant*/) {}
  void add(None /*absent*/) {}

  template <class T>
  void add_vector(T* data, Buffer::Shape shape, Index size) {
    add(data, shape, size, {1, 0}, {1, size});
  }

  template <class T>
  void add(T* data, Buffer::Shape shape, Index cols, Axis outer, Axis inner) {
    const auto address = static_cast<Index>(reinterpret_cast<std::uintptr_t>(data));
    const char* const exclusive = origin_.transposed ? "a transposed output"
                                  : reads_twice_ && shape == Buffer::Shape::per_row
                                      ? "beside a transposed output, it"
                                      : nullptr;
    buffers_[count_++] = Buffer{origin_,      exclusive,   !std::is_const_v<T>,
                                shape,        address,     storage_bits<T>,
                                alignof(T),   cols,        outer.count,
                                outer.stride, inner.count, inner.stride,
                                served_rows_, cols_,       mapping_,
                                address};
  }

  Buffer* buffers_;
  const char* const* stage_names_;
  int last_name_;
  bool reads_twice_;
  Index rows_;
  Index cols_;
  // Of the stage that is being added.
  Origin origin_{};
  Index served_rows_ = 0;
  Buffer::Mapping mapping_{};

  int stages_ = 0;
  int count_ = 0;
  Status status_;
};

template <class S>
constexpr int most_buffers() {
  // A random source has two buffers, and so has an index.
  constexpr int own = decltype(std::declval<S>().operands())::size +
                      decltype(std::declval<S>().outputs())::size +
                      decltype(std::declval<S>().other_buffers())::size + 3;
  if constexpr (S::transposes) {
    return own + most_buffers<decltype(S::turned)>();
  } else {
    return own;
  }
}

template <class... Stages, int... I>
Status validate_stages(const Pipeline<Stages...>& pipeline, IndexList<I...> /*indices*/,
                       void* workspace = nullptr, Index workspace_bytes = 0) {
  Buffer buffers[(most_buffers<Stages>() + ...) + 1];
  Arguments arguments(buffers, pipeline);
  (arguments.add_stage(detail::item<I>(pipeline.stages)), ...);
  arguments.add_workspace(workspace, workspace_bytes);
  return arguments.check();
}

/// `validate`, for a call that also writes a workspace. Null is none.
template <class... Stages>
Status validate_with_workspace(const Pipeline<Stages...>& pipeline, void* workspace, Index bytes) {
  return validate_stages(pipeline, typename Tuple<Stages...>::Indices{}, workspace, bytes);
}

}  // namespace detail

/// The checks that `launch` and `run_on_host` make of shapes, pointers, overlap and parameters.
template <class... Stages>
Status validate(const Pipeline<Stages...>& pipeline) {
  if constexpr (Pipeline<Stages...>::well_formed) {
    return detail::validate_stages(pipeline, typename detail::Tuple<Stages...>::Indices{});
  } else {
    return {};
  }
}

ROWFUSE_NAMESPACE_END

#include "backend/cpu/linear.h"

#include <cassert>

#include "backend/cpu/packing.h"

namespace simak::cpu {
namespace {

/// With fewer tasks than this for each thread, the last ones leave threads idle for too long.
constexpr int kTasksPerThread = 9;

/// Fewer rows unpack and read a weight more often, so they are only for a narrow weight on many threads.
int rows_per_task(const WeightFormat& format, int rows, int panels, int threads) {
  int most = format.task_rows;
  while (most > format.task_rows / 8 && panels * ceil_div(rows, most) < 2 * threads) most /= 2;
  return most;
}

}  // namespace

void embed(Workers& workers, const PackedWeight& table, Ints ids, float scale, Tensor residual, Tensor y) {
  const auto& packed = static_cast<const Panels&>(table);
  workers.for_each(y.rows, std::int64_t{y.columns} * 4, [&](int row, int /*thread*/) {
    assert(ids[row] >= 0 && ids[row] < table.outputs);
    packed.format->unpack_column(packed.view(), ids[row], scale, residual ? residual.row(row) : nullptr, y.row(row));
  });
}

void linear(Workers& workers, Tensor x, const PackedWeight& weight, const Epilogue& epilogue, Tensor y) {
  assert(x.columns == weight.inputs && y.columns == weight.outputs && x.rows == y.rows);
  if (x.rows == 0) return;
  const auto& packed = static_cast<const Panels&>(weight);
  const WeightFormat& format = *packed.format;

  std::byte* encoded = workers.shared.at_least(format.encoded_bytes(x.rows, x.columns));
  workers.for_each(x.rows, x.columns,
                   [&](int row, int /*thread*/) { format.encode_row(x, row, packed.view(), encoded); });

  // Work is divided by rows and columns, never along the depth, so no sum depends on the division.
  const int span = packed.gated ? 2 : 1;
  const int all_panels = packed.count / span;
  const int task_rows = rows_per_task(format, x.rows, all_panels, workers.pool.size());
  const int row_groups = ceil_div(x.rows, task_rows);
  const int even_share = all_panels * row_groups / (kTasksPerThread * workers.pool.size());
  const int panels = std::clamp(even_share, 1, kTaskColumns / span / format.panel_columns);
  const int column_groups = ceil_div(all_panels, panels);
  workers.pool.run(row_groups * column_groups, [&](int task, int thread) {
    const int first_row = task / column_groups * task_rows;
    const int first_panel = task % column_groups * panels;
    format.linear({
        .encoded = encoded,
        .weight = packed.view(),
        .gated = packed.gated,
        .epilogue = &epilogue,
        .y = y,
        .first_row = first_row,
        .rows = std::min(task_rows, x.rows - first_row),
        .first_panel = first_panel,
        .panels = std::min(panels, all_panels - first_panel),
        .sums = reinterpret_cast<float*>(workers.own[thread].at_least(sizeof(float) * kTaskRows * kSumsStride)),
    });
  });
}

}  // namespace simak::cpu

#include "backend/cpu/attention.h"

#include <limits>
#include <utility>

#include "backend/cpu/pages.h"

namespace simak::cpu {
namespace {

/// A page is [layer][KV head][the format's bytes for one head].
struct KvPages : Pages {
  KvPages(const KvFormat& kernels, int layer_count, Heads shape)
      : Pages(shape.kv * kernels.head_page_bytes(shape), layer_count), format(kernels), heads(shape) {}

  [[nodiscard]] std::size_t head_offset(int head) const { return head * head_bytes; }
  void copy(const PageCopy& what, int layer) const override {
    for (int head = 0; head < heads.kv; ++head) {
      format.copy_kv(at(what.from, layer) + head_offset(head), at(what.to, layer) + head_offset(head), heads,
                     what.tokens);
    }
  }

  const KvFormat& format;
  Heads heads;
  std::size_t head_bytes = layer_bytes / heads.kv;
};

struct Piece {
  int segment, kv_head;
  int first_query, queries;
  int first_block, end_block;
  int partial = -1;  // Where its unmerged results start, counted in queries.
};

struct Plan : AttentionPlan {
  const AttentionLayout* layout = nullptr;
  std::vector<Piece> pieces;
  std::vector<Piece> merges;
  int partials = 0;
  mutable std::vector<std::byte*> pages;  // The addresses of the layout's pages.
};

/// Split-KV: a few queries with many keys would keep few threads busy, so each block becomes a piece of its own.
void split_by_block(Plan& plan) {
  for (Piece whole : std::exchange(plan.pieces, {})) {
    if (whole.end_block - whole.first_block < 2) {
      plan.pieces.push_back(whole);
      continue;
    }
    whole.partial = plan.partials;
    plan.merges.push_back(whole);
    for (int block = whole.first_block; block < whole.end_block; ++block, plan.partials += whole.queries) {
      plan.pieces.push_back(
          {whole.segment, whole.kv_head, whole.first_query, whole.queries, block, block + 1, plan.partials});
    }
  }
}

/// Runs a kernel on each of some pieces of a plan, whose KV heads are counted from `first_head`.
void run_pieces(Workers& workers, const Plan& plan, const std::vector<Piece>& pieces,
                void (*kernel)(const AttentionTask&), const AttentionTask& shared, KvLayer kv, int first_head = 0) {
  const auto& store = static_cast<const KvPages&>(*kv.store);
  const AttentionLayout& layout = *plan.layout;
  if (plan.pages.empty()) {
    for (const int page : layout.page_ids) plan.pages.push_back(page < 0 ? nullptr : store.at(page));
  }
  const std::size_t partial_floats = store.format.partial_floats(store.heads);
  const std::size_t scratch_bytes = store.format.attention_scratch(store.heads);
  auto* partials = reinterpret_cast<float*>(workers.shared.at_least(sizeof(float) * partial_floats * plan.partials));
  workers.pool.run(static_cast<int>(pieces.size()), [&](int index, int thread) {
    const Piece& piece = pieces[index];
    const int start = layout.row_start[piece.segment];
    kernel({
        .spec = shared.spec,
        .q = shared.q.slice_rows(start, shared.q.rows - start),
        .y = shared.y.slice_rows(start, shared.y.rows - start),
        .query_pos = &layout.query_pos[start],
        .key_lo = &layout.key_lo[start],
        .key_hi = &layout.key_hi[start],
        .pages = plan.pages.data() + layout.page_start[piece.segment],
        .page_offset = kv.layer * store.layer_bytes + store.head_offset(first_head + piece.kv_head),
        .kv_head = piece.kv_head,
        .first_query = piece.first_query,
        .queries = piece.queries,
        .first_block = piece.first_block,
        .end_block = piece.end_block,
        .partials = piece.partial < 0 ? nullptr : partials + piece.partial * partial_floats,
        .scratch = workers.own[thread].at_least(scratch_bytes),
    });
  });
}

const KvFormat& format_of(KvLayer kv) { return static_cast<const KvPages&>(*kv.store).format; }

}  // namespace

std::unique_ptr<KvStore> make_kv_store(const KvFormat& format, int layers, Heads heads) {
  return std::make_unique<KvPages>(format, layers, heads);
}

void prepare_qkv(Workers& workers, const QkvSpec& spec, Tensor q, Tensor k, Tensor v, KvLayer kv, Ints slots) {
  const auto& store = static_cast<const KvPages&>(*kv.store);
  const Heads heads = spec.heads;
  const int group = heads.query / heads.kv;
  const auto prepare = [&](float* head, const std::optional<NormSpec>& norm, int row) {
    if (norm) workers.kernels.norm(head, heads.dim, *norm, nullptr, head);
    if (spec.rotation) workers.kernels.rotate(head, spec.rotation.row(row), spec.rotation.columns / 2);
  };

  // Neighbouring slots share words, so one thread writes all of a head's rows in a page.
  std::vector<int> run_start;
  for (int row = 0; row < k.rows; ++row) {
    if (row == 0 || slots[row] / kPageTokens != slots[row - 1] / kPageTokens) run_start.push_back(row);
  }
  const int runs = static_cast<int>(run_start.size());
  run_start.push_back(k.rows);
  const std::int64_t values = std::int64_t{k.rows} * heads.dim * (group + 8) / std::max(runs, 1);
  workers.for_each(runs * heads.kv, values, [&](int item, int /*thread*/) {
    const int head = item % heads.kv;
    const int first = run_start[item / heads.kv];
    const int rows = run_start[item / heads.kv + 1] - first;
    const Tensor keys = k.slice_columns(head * heads.dim, heads.dim);
    for (int row = first; row < first + rows; ++row) {
      for (int i = 0; q && i < group; ++i) prepare(q.row(row) + (head * group + i) * heads.dim, spec.query_norm, row);
      prepare(keys.row(row), spec.key_norm, row);
    }
    store.format.store_kv(keys.slice_rows(first, rows),
                          v.slice_rows(first, rows).slice_columns(head * heads.value_dim, heads.value_dim),
                          store.at(slots[first] / kPageTokens, kv.layer) + store.head_offset(head), &slots[first]);
  });
}

std::unique_ptr<AttentionPlan> plan_attention(const AttentionLayout& layout, Heads heads, int threads) {
  auto plan = std::make_unique<Plan>();
  plan->layout = &layout;
  const int group = heads.query / heads.kv;
  for (int segment = 0; segment < layout.segments(); ++segment) {
    const int start = layout.row_start[segment];
    const int queries = (layout.row_start[segment + 1] - start) * group;
    for (int head = 0; head < heads.kv; ++head) {
      for (int first = 0; first < queries; first += kTaskQueries) {
        const int count = std::min(kTaskQueries, queries - first);
        int lo = std::numeric_limits<int>::max();
        int hi = 0;
        for (int row = start + first / group; row <= start + (first + count - 1) / group; ++row) {
          lo = std::min(lo, layout.key_lo[row]);
          hi = std::max(hi, layout.key_hi[row]);
        }
        plan->pieces.push_back({segment, head, first, count, lo / kBlockKeys, ceil_div(hi, kBlockKeys)});
      }
    }
  }
  if (threads > 1 && std::ssize(plan->pieces) < 8L * threads) split_by_block(*plan);
  return plan;
}

void attention(Workers& workers, const AttentionPlan& plan, const AttentionSpec& spec, Tensor q, KvLayer kv, Tensor y) {
  const auto& work = static_cast<const Plan&>(plan);
  run_pieces(workers, work, work.pieces, format_of(kv).attend, {&spec, q, y}, kv);
  run_pieces(workers, work, work.merges, format_of(kv).merge_partials, {&spec, q, y}, kv);
}

void attention_weights(Workers& workers, const AttentionLayout& layout, const AttentionSpec& spec, int head, Tensor q,
                       KvLayer kv, Tensor y) {
  AttentionSpec alone = spec;
  alone.heads.query = alone.heads.kv = 1;
  if (spec.bias) alone.bias = spec.bias.slice_rows(head, 1);
  if (spec.additive) alone.additive = spec.additive.slice_rows(head, 1);
  const auto plan = plan_attention(layout, alone.heads, 1);  // As for one thread, so that a row's keys stay together.
  const auto& work = static_cast<const Plan&>(*plan);
  run_pieces(workers, work, work.pieces, format_of(kv).write_weights,
             {&alone, q.slice_columns(head * spec.heads.dim, spec.heads.dim), y}, kv,
             head / (spec.heads.query / spec.heads.kv));
}

}  // namespace simak::cpu

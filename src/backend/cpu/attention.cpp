#include "backend/cpu/attention.h"

#include <limits>
#include <utility>

namespace simak::cpu {
namespace {

/// A page is [layer][KV head][the format's bytes for one head].
struct Pages : KvStore {
  Pages(const FormatKernels& kernels, int layer_count, Heads shape)
      : format(kernels), layers(layer_count), heads(shape), head_bytes(kernels.head_page_bytes(shape.dim)) {}

  [[nodiscard]] std::size_t page_bytes() const override { return offset(layers, 0); }
  void grow(int count) override {
    while (std::ssize(pages) < count) pages.push_back(slabs.take(page_bytes()));
  }
  [[nodiscard]] std::size_t offset(int layer, int head) const {
    return (static_cast<std::size_t>(layer) * heads.kv + head) * head_bytes;
  }
  [[nodiscard]] std::byte* head_page(int page, int layer, int head) const {
    return pages[page].get() + offset(layer, head);
  }

  const FormatKernels& format;
  int layers;
  Heads heads;
  std::size_t head_bytes;
  Slabs slabs;
  std::vector<Memory> pages;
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

}  // namespace

std::unique_ptr<KvStore> make_kv_store(const FormatKernels& format, int layers, Heads heads) {
  return std::make_unique<Pages>(format, layers, heads);
}

void prepare_qkv(Workers& workers, const QkvSpec& spec, Tensor q, Tensor k, Tensor v, KvLayer kv, Ints slots) {
  const auto& store = static_cast<const Pages&>(*kv.store);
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
    for (int row = run_start[item / heads.kv]; row < run_start[item / heads.kv + 1]; ++row) {
      for (int i = 0; q && i < group; ++i) prepare(q.row(row) + (head * group + i) * heads.dim, spec.query_norm, row);
      float* key = k.row(row) + head * heads.dim;
      prepare(key, spec.key_norm, row);
      store.format.store_kv(key, v.row(row) + head * heads.dim, heads.dim,
                            store.head_page(slots[row] / kPageTokens, kv.layer, head), slots[row] % kPageTokens);
    }
  });
}

void copy_pages(Workers& workers, KvStore& store, std::span<const PageCopy> copies) {
  const auto& pages = static_cast<const Pages&>(store);
  workers.pool.run(static_cast<int>(copies.size()) * pages.layers, [&](int task, int /*thread*/) {
    const PageCopy& copy = copies[task / pages.layers];
    const int layer = task % pages.layers;
    for (int head = 0; head < pages.heads.kv; ++head) {
      pages.format.copy_kv(pages.head_page(copy.from, layer, head), pages.head_page(copy.to, layer, head),
                           pages.heads.dim, copy.tokens);
    }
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
  const auto& store = static_cast<const Pages&>(*kv.store);
  const AttentionLayout& layout = *work.layout;
  if (work.pages.empty()) {
    for (const int page : layout.page_ids) work.pages.push_back(page < 0 ? nullptr : store.pages[page].get());
  }
  const std::size_t partial_floats = store.format.partial_floats(spec.heads.dim);
  const std::size_t scratch_bytes = store.format.attention_scratch(spec.heads.dim);
  auto* partials = reinterpret_cast<float*>(workers.shared.at_least(sizeof(float) * partial_floats * work.partials));

  const auto run = [&](const std::vector<Piece>& pieces, void (*kernel)(const AttentionTask&)) {
    workers.pool.run(static_cast<int>(pieces.size()), [&](int index, int thread) {
      const Piece& piece = pieces[index];
      const int start = layout.row_start[piece.segment];
      kernel({
          .spec = &spec,
          .q = q.slice_rows(start, q.rows - start),
          .y = y.slice_rows(start, y.rows - start),
          .query_pos = &layout.query_pos[start],
          .key_lo = &layout.key_lo[start],
          .key_hi = &layout.key_hi[start],
          .pages = work.pages.data() + layout.page_start[piece.segment],
          .page_offset = store.offset(kv.layer, piece.kv_head),
          .kv_head = piece.kv_head,
          .first_query = piece.first_query,
          .queries = piece.queries,
          .first_block = piece.first_block,
          .end_block = piece.end_block,
          .partials = piece.partial < 0 ? nullptr : partials + piece.partial * partial_floats,
          .scratch = workers.own[thread].at_least(scratch_bytes),
      });
    });
  };
  run(work.pieces, store.format.attend);
  run(work.merges, store.format.merge_partials);
}

}  // namespace simak::cpu

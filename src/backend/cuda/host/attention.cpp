#include "backend/cuda/host/attention.h"

#include <functional>
#include <limits>
#include <queue>

#include "backend/cuda/host/pages.h"

namespace simak::cuda {
namespace {

/// Split-KV: a segment with so few queries is bound by reading its keys, so each block of them goes to other threads.
constexpr int kMostSplitQueries = 32;
/// A block of Hopper's kernel has a multiprocessor to itself, so nothing hides the start and the end of a short piece.
constexpr int kFewestHopperQueries = 128;
constexpr int kFewestHopperKeys = 256;
/// That start and end, as a number of keys.
constexpr int kHopperOverhead = 192;

struct KvPages : Pages {
  KvPages(Gpu& gpu, int layers, int heads, PageFormat shape)
      : Pages(gpu, layers * shape.keys_at(heads)), format(shape), layer_bytes(shape.keys_at(heads)) {}

  PageFormat format;
  std::size_t layer_bytes;
};

const KvPages& pages_of(KvLayer kv) { return static_cast<const KvPages&>(*kv.store); }

PageFormat format_of(KvLayer kv) {
  PageFormat format = pages_of(kv).format;
  format.layer_offset = kv.layer * pages_of(kv).layer_bytes;
  return format;
}

/// The smallest kernel that takes all the queries at once, or else the largest for this size of head.
const AttentionKernel* best_of(std::span<const AttentionKernel> candidates, const PageFormat& format, int queries) {
  const AttentionKernel* best = nullptr;
  for (const AttentionKernel& flash : candidates) {
    if (flash.dim < std::max(format.key_width, format.value_width)) continue;
    if (best == nullptr || (flash.dim == best->dim && queries > best->queries)) best = &flash;
  }
  return best;
}

const AttentionKernel* kernel_for(const Gpu& gpu, const PageFormat& format, int queries, int keys) {
  if (!format.is_bfloat16) return &kernels().plain;
  if (gpu.is_hopper() && queries >= kFewestHopperQueries && keys >= kFewestHopperKeys) {
    if (const AttentionKernel* hopper = best_of(kernels().hopper, format, queries)) return hopper;
  }
  return best_of(kernels().flash, format, queries);
}

bool stays(const AttentionKernel& kernel) { return kernel.threads > kThreads; }

/// A layout's work, on the device.
struct Schedule {
  struct Batch {
    const AttentionKernel* kernel = nullptr;
    std::vector<Piece> pieces;
    std::size_t offset = 0;
    int blocks = 0;
  };

  Memory memory;
  std::size_t pages_offset = 0;
  std::size_t merges_offset = 0;
  std::vector<Batch> batches;
  std::vector<Merge> merges;
  int partials = 0;
};

/// The kernels depend on the store, so the work is divided when the first layer shows which that is.
struct Plan : AttentionPlan {
  const AttentionLayout* layout = nullptr;
  mutable Schedule schedule;
};

/// Gives the piece the keys that any of its queries sees.
void find_keys(Piece& piece, const AttentionLayout& layout, int group) {
  piece.lo = std::numeric_limits<int>::max();
  const int last = piece.first_row + (piece.first_query + piece.queries - 1) / group;
  for (int row = piece.first_row + piece.first_query / group; row <= last; ++row) {
    if (layout.key_lo[row] >= layout.key_hi[row]) continue;
    piece.lo = std::min(piece.lo, layout.key_lo[row]);
    piece.hi = std::max(piece.hi, layout.key_hi[row]);
  }
  piece.lo = std::min(piece.lo, piece.hi);
}

void add_split(Schedule& schedule, std::vector<Piece>& pieces, const Piece& whole) {
  const int first = whole.lo / kBlockKeys;
  const int blocks = ceil_div(whole.hi, kBlockKeys) - first;
  if (blocks < 2) return pieces.push_back(whole);
  for (int i = 0; i < whole.queries; ++i) {
    schedule.merges.push_back({whole.first_row, whole.first_query + i, schedule.partials + i, whole.queries, blocks});
  }
  for (int block = first; block < first + blocks; ++block, schedule.partials += whole.queries) {
    pieces.push_back({whole.first_row, whole.first_page, whole.first_query, whole.queries,
                      std::max(whole.lo, block * kBlockKeys), std::min(whole.hi, (block + 1) * kBlockKeys),
                      schedule.partials});
  }
}

Schedule divide(const Gpu& gpu, const AttentionLayout& layout, Heads heads, const PageFormat& format) {
  Schedule schedule;
  const int group = heads.query / heads.kv;
  for (int segment = 0; segment < layout.segments(); ++segment) {
    const int queries = (layout.row_start[segment + 1] - layout.row_start[segment]) * group;
    const int keys = (layout.page_start[segment + 1] - layout.page_start[segment]) * kPageTokens;
    const AttentionKernel* kernel = kernel_for(gpu, format, queries, keys);
    auto batch = std::ranges::find(schedule.batches, kernel, &Schedule::Batch::kernel);
    if (batch == schedule.batches.end()) batch = schedule.batches.insert(batch, {kernel});
    // From the end, so that under a causal mask the piece that is not full has the fewest keys.
    for (int end = queries; end > 0; end -= kernel->queries) {
      const int count = std::min(kernel->queries, end);
      Piece piece{layout.row_start[segment], layout.page_start[segment], end - count, count};
      find_keys(piece, layout, group);
      queries <= kMostSplitQueries ? add_split(schedule, batch->pieces, piece) : batch->pieces.push_back(piece);
    }
  }
  // The longest start first, so that none is left to run alone at the end.
  for (Schedule::Batch& batch : schedule.batches) {
    if (stays(*batch.kernel)) continue;
    std::ranges::sort(batch.pieces, std::greater(), [](const Piece& piece) { return piece.hi - piece.lo; });
  }
  return schedule;
}

/// Each piece goes to the block that has the least work so far. They keep their order, so that the blocks read few
/// segments at a time, and find them in the cache.
std::vector<Assignment> assign(std::span<const Piece> pieces, int kv_heads, int blocks) {
  using Load = std::pair<std::int64_t, std::size_t>;  // A block's work, and the place of its next assignment.
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (int block = 0; block < blocks; ++block) loads.emplace(0, block);
  std::vector<Assignment> assignments(blocks);
  for (const Piece& piece : pieces) {
    for (int head = 0; head < kv_heads; ++head) {
      const auto [work, place] = loads.top();
      loads.pop();
      loads.emplace(work + piece.hi - piece.lo + kHopperOverhead, place + blocks);
      assignments.resize(std::max(assignments.size(), place + blocks + 1));
      assignments[place] = {piece, head};
    }
  }
  return assignments;
}

/// Lists are padded to a power of two with items that do nothing, so that a graph lasts while its sequences grow.
template <class Item>
std::size_t add_padded(Parcel& parcel, std::vector<Item>& items) {
  if (!items.empty()) items.resize(std::bit_ceil(items.size()));
  return parcel.add(items);
}

void send(Gpu& gpu, Schedule& schedule, const AttentionLayout& layout, const KvPages& store, int kv_heads) {
  std::vector<Sight> sights;
  for (int segment = 0; segment < layout.segments(); ++segment) {
    for (int row = layout.row_start[segment]; row < layout.row_start[segment + 1]; ++row) {
      sights.push_back({layout.key_lo[row], layout.key_hi[row], layout.query_pos[row], layout.page_start[segment]});
    }
  }
  std::vector<const std::byte*> pages;
  pages.reserve(layout.page_ids.size());
  for (const int page : layout.page_ids) pages.push_back(page < 0 ? nullptr : store.at(page));

  Parcel parcel;
  parcel.add(sights);
  schedule.pages_offset = add_padded(parcel, pages);
  schedule.merges_offset = add_padded(parcel, schedule.merges);
  for (Schedule::Batch& batch : schedule.batches) {
    if (stays(*batch.kernel)) {
      batch.blocks = std::min(gpu.properties.multiProcessorCount, static_cast<int>(batch.pieces.size()) * kv_heads);
      batch.offset = parcel.add(assign(batch.pieces, kv_heads, batch.blocks));
    } else {
      batch.offset = add_padded(parcel, batch.pieces);
      batch.blocks = static_cast<int>(batch.pieces.size()) * kv_heads;
    }
  }
  schedule.memory = gpu.upload(parcel.bytes());
}

AttentionArgs arguments_for(const Schedule& schedule, const AttentionSpec& spec, Tensor q, KvLayer kv, Output out) {
  return {.spec = spec,
          .q = q,
          .out = out,
          .format = format_of(kv),
          .pages = items_at<const std::byte*>(schedule.memory, schedule.pages_offset),
          .sights = items_at<Sight>(schedule.memory),
          .merges = items_at<Merge>(schedule.memory, schedule.merges_offset)};
}

HeadStep head_step(Tensor x, int heads, const std::optional<NormSpec>& norm) {
  return {x, heads, norm.has_value(), norm.value_or(NormSpec{})};
}

}  // namespace

std::unique_ptr<KvStore> make_kv_store(Gpu& gpu, int layers, Heads heads, bool is_bfloat16) {
  const bool suits_flash = is_bfloat16 && std::max(heads.dim, heads.value_dim) <= kernels().flash.back().dim;
  const int multiple = suits_flash ? 8 : 1;
  return std::make_unique<KvPages>(
      gpu, layers, heads.kv,
      PageFormat{suits_flash, round_up(heads.dim, multiple), round_up(heads.value_dim, multiple)});
}

void prepare_qkv(Gpu& gpu, const QkvSpec& spec, Tensor q, Tensor k, Tensor v, KvLayer kv, Ints slots) {
  const Queue::Staged room = gpu.queue.stage(sizeof(Slot) * slots.size());
  std::ranges::transform(slots, reinterpret_cast<Slot*>(room.host),
                         [&](int slot) { return Slot{pages_of(kv).at(slot / kPageTokens), slot % kPageTokens}; });
  const int query_heads = q && (spec.query_norm || spec.rotation) ? spec.heads.query : 0;
  gpu.queue.launch(kernels().prepare_qkv, {k.rows, ceil_div(query_heads + spec.heads.kv, kWarps)},
                   {.q = head_step(q, query_heads, spec.query_norm),
                    .k = head_step(k, spec.heads.kv, spec.key_norm),
                    .v = v,
                    .rotation = spec.rotation,
                    .heads = spec.heads,
                    .format = format_of(kv),
                    .slots = reinterpret_cast<const Slot*>(room.device)});
}

std::unique_ptr<AttentionPlan> plan_attention(const AttentionLayout& layout) {
  auto plan = std::make_unique<Plan>();
  plan->layout = &layout;
  return plan;
}

void attention(Gpu& gpu, const AttentionPlan& plan, const AttentionSpec& spec, Tensor q, KvLayer kv, Output out) {
  const Heads heads = spec.heads;
  const AttentionLayout& layout = *static_cast<const Plan&>(plan).layout;
  Schedule& schedule = static_cast<const Plan&>(plan).schedule;
  if (!schedule.memory) {
    schedule = divide(gpu, layout, heads, pages_of(kv).format);
    send(gpu, schedule, layout, pages_of(kv), heads.kv);
  }

  const Memory partials = gpu.working(sizeof(float) * schedule.partials * heads.kv * (heads.value_dim + 2));
  AttentionArgs args = arguments_for(schedule, spec, q, kv, out);
  args.partials = items_at<float>(partials);
  for (const auto& [kernel, pieces, offset, blocks] : schedule.batches) {
    args.pieces = items_at<Piece>(schedule.memory, offset);
    args.assignments = items_at<Assignment>(schedule.memory, offset);
    gpu.queue.launch(kernel->kernel, {blocks, ceil_div(heads.value_dim, kernel->dim), kernel->threads}, args);
  }
  gpu.queue.launch(kernels().merge, grid_for(static_cast<int>(schedule.merges.size()) * heads.kv, heads.value_dim),
                   args);
}

void attention_weights(Gpu& gpu, const AttentionLayout& layout, const AttentionSpec& spec, int head, Tensor q,
                       KvLayer kv, Tensor y) {
  Schedule schedule;
  send(gpu, schedule, layout, pages_of(kv), spec.heads.kv);
  AttentionArgs args = arguments_for(schedule, spec, q, kv, {y});
  args.head = head;
  gpu.queue.launch(kernels().weights, {y.rows}, args);
}

}  // namespace simak::cuda

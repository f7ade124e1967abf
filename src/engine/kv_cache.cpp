#include "engine/kv_cache.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace simak {
namespace {

/// Without a budget from the user, prefixes that nothing uses may add this much to the most that requests have used.
constexpr std::size_t kIdleBytes = 32 << 20;
constexpr int kMostPages = 1 << 24;  // Slot numbers are 32 bits.
constexpr int kTypicalContext = 4096;
constexpr int kTypicalRecurrentContext = 32;

/// The state that the encoder left, and for each sequence its own and room for a copy.
constexpr int state_pages(int sequences) { return 1 + 2 * sequences; }

}  // namespace

KvCache::KvCache(const ModelInfo& model, Backend& ops, const Options& options, int sharers)
    : groups_(model.groups),
      ops_(ops),
      page_tokens_(ops.info().page_tokens),
      step_tokens_(options.tokens_in_step()),
      copies_(groups_.size()) {
  for (const CacheGroup& group : groups_) {
    stores_.push_back(group.kind == CacheKind::state ? ops.state_store(group.heads.dim)
                      : group.int8                   ? ops.int8_kv_store(group.layers, group.heads)
                                                     : ops.kv_store(group.layers, group.heads, group.exact));
  }

  // Each group gets its part of the longest sequence that fits, and the rest is shared as ordinary sequences need it.
  // A window needs as many pages as a full group at first, and then no more, so no one proportion serves both.
  const std::uint64_t budget = (options.kv_bytes > 0 ? options.kv_bytes : ops.free_memory() / 2) / sharers;
  const int usual = model.has_state() ? kTypicalRecurrentContext : kTypicalContext;
  const int context = model.context.value_or(usual);
  const int typical = std::min(context, usual);
  int fits = 0;
  for (int step = Mask::kAll; step > 0; step /= 2) {
    if (fits + step <= context && bytes_for(fits + step) <= budget) fits += step;
  }
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    const auto pages_in = [&](std::uint64_t bytes, int more) {
      if (groups_[g].kind == CacheKind::scratch) return kMostPages;
      const double pages = static_cast<double>(bytes) * pages_for(g, typical) / static_cast<double>(bytes_for(typical));
      return static_cast<int>(std::min<double>(pages + more, kMostPages));
    };
    const int capacity = pages_in(budget - bytes_for(fits), pages_for(g, fits));
    pools_.emplace_back(capacity, options.kv_bytes > 0 ? capacity : pages_in(kIdleBytes, 0));
  }
}

std::uint64_t KvCache::bytes_for(int tokens) const {
  std::uint64_t bytes = 0;
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    if (groups_[g].kind != CacheKind::scratch) bytes += stores_[g]->page_bytes() * pages_for(g, tokens);
  }
  return bytes;
}

int KvCache::pages_for(std::size_t group, int tokens) const {
  if (groups_[group].kind == CacheKind::state) return tokens > 0 ? state_pages(1) : 0;
  const int in_window = ceil_div(groups_[group].mask.before + step_tokens_, page_tokens_) + 1;
  return std::min(ceil_div(tokens, page_tokens_), in_window);
}

Positions KvCache::entries_of(std::size_t group, const Chunk& chunk) const {
  if (groups_[group].kind == CacheKind::state) return {0, 1};
  return {chunk.first / page_tokens_, ceil_div(chunk.end(), page_tokens_)};
}

int KvCache::first_visible(std::size_t group, int position) const {
  return std::max(position - groups_[group].mask.before, 0) / page_tokens_;
}

std::size_t KvCache::bytes_per_token() const {
  std::size_t bytes = 0;
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    if (groups_[g].kind == CacheKind::self) bytes += stores_[g]->page_bytes() / page_tokens_;
  }
  return bytes;
}

Statistics KvCache::statistics() const {
  Statistics counts;
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    counts.pages += pools_[g].in_use();
    if (groups_[g].kind == CacheKind::scratch) continue;
    counts.kv_bytes += stores_[g]->page_bytes() * pools_[g].in_use();
    counts.kv_capacity_bytes += stores_[g]->page_bytes() * pools_[g].capacity();
  }
  return counts;
}

int KvCache::longest(CacheKind kind, int width) const {
  int tokens = Mask::kAll;
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    if (groups_[g].kind == CacheKind::state && kind == CacheKind::self && pools_[g].capacity() < state_pages(width))
      return 0;
    // `reserve` counts a copy for every beam that shares a page, though the last of them needs none.
    const int pages = std::max(pools_[g].capacity() / width - static_cast<int>(width > 1), 0);
    if (groups_[g].kind == kind && pages < pages_for(g, Mask::kAll)) tokens = std::min(tokens, pages * page_tokens_);
  }
  return tokens;
}

Sequence KvCache::start(const Tokens& source, int user) {
  Sequence sequence;
  for (PagePool& pool : pools_) sequence.tables.emplace_back(pool);
  // A decoder's keys depend on the source. No token is negative, so this marks its end.
  sequence.key = sequence.key.extended(source).extended(Tokens{-1 - user});
  return sequence;
}

void KvCache::reuse_prefix(Sequence& sequence, std::span<const Token> tokens) {
  // A prefix will do if each group has the pages that the row after it sees: for a window, only the last few.
  std::vector<PrefixKey> keys{sequence.key};
  std::vector<int> unbroken_from(groups_.size());
  for (int page = 0; (page + 1) * page_tokens_ <= std::ssize(tokens); ++page) {
    keys.push_back(keys.back().extended(tokens.subspan(static_cast<std::size_t>(page) * page_tokens_, page_tokens_)));
    bool usable = true;
    for (std::size_t g = 0; g < groups_.size(); ++g) {
      if (groups_[g].kind != CacheKind::self) continue;
      if (!pools_[g].find(keys.back())) unbroken_from[g] = page + 1;
      usable = usable && unbroken_from[g] <= first_visible(g, (page + 1) * page_tokens_);
    }
    if (usable) sequence.published = page + 1;
  }
  sequence.key = keys[sequence.published];
  sequence.computed = sequence.published * page_tokens_;
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    for (int page = 0; groups_[g].kind == CacheKind::self && page < sequence.published; ++page) {
      const auto found = page < first_visible(g, sequence.computed) ? std::nullopt : pools_[g].find(keys[page + 1]);
      sequence.tables[g].adopt(found.value_or(PageTable::kNoPage));
    }
  }
}

bool KvCache::has_room_for(const Progress& progress, int spare) const {
  const int width = static_cast<int>(progress.search().sequences().size());
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    int needed = pages_for(g, static_cast<int>(progress.job->source.size()));
    if (groups_[g].kind == CacheKind::self) needed = width * pages_for(g, progress.search().length()) + spare;
    if (groups_[g].kind == CacheKind::state) needed = state_pages(width);
    if (needed > pools_[g].available()) return false;
  }
  return true;
}

bool KvCache::reserve(std::span<const Chunk> chunks) {
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    int missing = 0;
    for (const Chunk& chunk : chunks) {
      if (!writes(chunk.stage, groups_[g])) continue;
      const auto [first, end] = entries_of(g, chunk);
      missing += chunk.sequence().tables[g].missing(first, end);
    }
    if (missing > pools_[g].available()) return false;
  }
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    for (const Chunk& chunk : chunks) {
      if (!writes(chunk.stage, groups_[g])) continue;
      PageTable& table = chunk.sequence().tables[g];
      const auto [first, end] = entries_of(g, chunk);
      if (const auto shared = table.prepare(first, end)) {
        copies_[g].push_back({*shared, table.pages()[first], chunk.first % page_tokens_});
      }
    }
  }
  return true;
}

void KvCache::ready_pages() {
  const auto copies = std::exchange(copies_, std::vector<std::vector<PageCopy>>(groups_.size()));
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    stores_[g]->grow(pools_[g].extent());
    ops_.copy_pages(*stores_[g], copies[g]);
  }
}

void KvCache::settle(const Chunk& chunk, bool publish, int tentative) {
  Sequence& sequence = chunk.sequence();
  sequence.computed = chunk.end();
  const bool decoded = chunk.stage == Stage::decode;
  const int certain = chunk.end() - tentative;
  for (; publish && decoded && sequence.published < certain / page_tokens_; ++sequence.published) {
    const auto first = static_cast<std::size_t>(sequence.published) * page_tokens_;
    sequence.key = sequence.key.extended(std::span(chunk.tokens()).subspan(first, page_tokens_));
    for (std::size_t g = 0; g < groups_.size(); ++g) {
      if (writes(chunk.stage, groups_[g]))
        pools_[g].publish(sequence.tables[g].pages()[sequence.published], sequence.key);
    }
  }
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    if (groups_[g].kind == CacheKind::scratch) sequence.tables[g] = PageTable(pools_[g]);
    if (decoded && writes(chunk.stage, groups_[g])) sequence.tables[g].release_before(first_visible(g, certain));
  }
}

void KvCache::rewind(Sequence& sequence, int computed) const {
  sequence.computed = computed;
  sequence.delivered = std::min(sequence.delivered, computed);
  for (PageTable& table : sequence.tables) table.truncate(ceil_div(computed, page_tokens_));
}

}  // namespace simak

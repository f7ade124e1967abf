#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "engine/progress.h"
#include "nn/model_info.h"
#include "ops/backend.h"

namespace simak {

/// The page pool and the storage of each of a model's cache groups.
class KvCache {
 public:
  /// It gets one of `sharers` equal parts of the budget.
  KvCache(const ModelInfo& model, Backend& ops, const Options& options, int sharers = 1);

  [[nodiscard]] int page_tokens() const { return page_tokens_; }
  [[nodiscard]] std::span<const std::unique_ptr<KvStore>> stores() const { return stores_; }
  [[nodiscard]] std::size_t bytes_per_token() const;
  /// What a request takes whose sequence and source have this many tokens each, once it has got to its end.
  [[nodiscard]] std::uint64_t bytes_for(int tokens) const;
  /// With only the fields that are about pages.
  [[nodiscard]] Statistics statistics() const;
  /// The most tokens that `width` sequences can each have in the groups of one kind, with the cache to themselves.
  [[nodiscard]] int longest(CacheKind kind, int width) const;

  /// A sequence with no pages, which follows `source` and shares prefixes only with those of its `user`.
  [[nodiscard]] Sequence start(const Tokens& source, int user = 0);
  /// Lets a new sequence take over the longest cached prefix of `tokens`.
  void reuse_prefix(Sequence& sequence, std::span<const Token> tokens);

  /// Whether all of a job's tokens would fit now, leaving `spare` pages.
  [[nodiscard]] bool has_room_for(const Progress& progress, int spare) const;
  /// Takes every page that the chunks will write, or none.
  bool reserve(std::span<const Chunk> chunks);
  /// Gives memory to the pages that `reserve` took, and fills those that replace shared ones.
  void ready_pages();
  /// After a chunk's pass: offers its full pages for reuse if `publish`, and gives back those that it is done with.
  /// Its last `tentative` rows count for neither, so that they can be taken back.
  void settle(const Chunk& chunk, bool publish, int tentative = 0);
  /// Takes back the rows from `computed` on. None of them may have been settled for good.
  void rewind(Sequence& sequence, int computed) const;

 private:
  [[nodiscard]] int pages_for(std::size_t group, int tokens) const;
  /// The entries of a sequence's page table that a chunk writes to.
  [[nodiscard]] Positions entries_of(std::size_t group, const Chunk& chunk) const;
  /// The first page that the row at `position` sees.
  [[nodiscard]] int first_visible(std::size_t group, int position) const;

  const std::vector<CacheGroup>& groups_;
  Backend& ops_;
  int page_tokens_;
  int step_tokens_;
  std::vector<std::unique_ptr<KvStore>> stores_;
  std::deque<PagePool> pools_;
  std::vector<std::vector<PageCopy>> copies_;
};

/// Whether a pass of this stage writes the group's keys and values.
inline bool writes(Stage stage, const CacheGroup& group) {
  return group.kind == CacheKind::state || (stage == Stage::decode) == (group.kind == CacheKind::self);
}

}  // namespace simak

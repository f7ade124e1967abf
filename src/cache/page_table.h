#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cache/page_pool.h"

namespace simak {

/// The pages of one sequence in one pool. A copy is a fork: it shares the pages until either writes to one.
class PageTable {
 public:
  static constexpr int kNoPage = -1;

  explicit PageTable(PagePool& pool) : pool_(&pool) {}
  PageTable(const PageTable& other);
  PageTable(PageTable&& other) noexcept = default;
  PageTable& operator=(PageTable other) noexcept;
  ~PageTable();

  [[nodiscard]] std::span<const int> pages() const { return pages_; }

  /// How many pages `prepare` would take.
  [[nodiscard]] int missing(int first, int end) const;
  /// Makes entries [first, end) this table's own. `first` is its last entry or the one after. If that page was shared,
  /// it is replaced and returned: the caller copies what it holds.
  std::optional<int> prepare(int first, int end);

  /// Appends a page that others hold or that is idle, or kNoPage.
  void adopt(int page);
  /// Gives up the pages before entry `end`, which a sliding window has left behind.
  void release_before(int end);
  /// Removes the entries from `end` on, which held only rejected drafts.
  void truncate(int end);

 private:
  [[nodiscard]] bool is_shared(int entry) const {
    return entry < std::ssize(pages_) && pool_->is_shared(pages_[entry]);
  }

  PagePool* pool_;
  std::vector<int> pages_;
};

}  // namespace simak

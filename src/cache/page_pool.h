#pragma once

#include <list>
#include <optional>
#include <unordered_map>
#include <vector>

#include "cache/prefix_key.h"

namespace simak {

/// Counts the references to numbered pages. A full page can be published under the tokens that lead up to its end;
/// when nothing refers to it any more it is idle, and can still be found until it is needed for something else.
class PagePool {
 public:
  /// Idle pages make the pool grow to no more than `spare` pages above the most that were ever in use at once.
  PagePool(int capacity, int spare) : capacity_(capacity), spare_(spare) {}
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;

  [[nodiscard]] int capacity() const { return capacity_; }
  [[nodiscard]] int in_use() const { return in_use_; }
  [[nodiscard]] int available() const { return capacity_ - in_use_; }
  /// Every page that was ever handed out is below this.
  [[nodiscard]] int extent() const { return static_cast<int>(pages_.size()); }

  /// A page with one reference. One must be available.
  int take();
  void retain(int page);
  void release(int page);
  [[nodiscard]] bool is_shared(int page) const { return pages_[page].references > 1; }

  void publish(int page, const PrefixKey& key);
  [[nodiscard]] std::optional<int> find(const PrefixKey& key) const;

 private:
  struct Page {
    int references = 0;
    std::optional<PrefixKey> key;
    std::list<int>::iterator idle_at;
  };

  int capacity_;
  int spare_;
  int in_use_ = 0;
  int most_in_use_ = 0;
  std::vector<Page> pages_;
  std::vector<int> free_;
  std::list<int> idle_;  // The longest idle first.
  std::unordered_map<PrefixKey, int, PrefixKey::Hash> published_;
};

}  // namespace simak

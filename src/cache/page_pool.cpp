#include "cache/page_pool.h"

#include <algorithm>
#include <cassert>

namespace simak {

int PagePool::take() {
  assert(available() > 0);
  most_in_use_ = std::max(most_in_use_, ++in_use_);
  int page = extent();
  if (!free_.empty()) {
    page = free_.back();
    free_.pop_back();
  } else if (!idle_.empty() && (extent() == capacity_ || extent() - most_in_use_ >= spare_)) {
    page = idle_.front();
    idle_.pop_front();
    if (const auto& key = pages_[page].key) published_.erase(*key);
  } else {
    pages_.emplace_back();
  }
  pages_[page] = {.references = 1};
  return page;
}

void PagePool::retain(int page) {
  if (pages_[page].references++ > 0) return;
  idle_.erase(pages_[page].idle_at);
  most_in_use_ = std::max(most_in_use_, ++in_use_);
}

void PagePool::release(int page) {
  assert(pages_[page].references > 0);
  if (--pages_[page].references > 0) return;
  --in_use_;
  if (pages_[page].key) {
    pages_[page].idle_at = idle_.insert(idle_.end(), page);
  } else {
    free_.push_back(page);
  }
}

void PagePool::publish(int page, const PrefixKey& key) {
  if (!pages_[page].key && published_.try_emplace(key, page).second) pages_[page].key = key;
}

std::optional<int> PagePool::find(const PrefixKey& key) const {
  const auto found = published_.find(key);
  return found == published_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace simak

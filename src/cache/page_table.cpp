#include "cache/page_table.h"

#include <algorithm>

namespace simak {

PageTable::PageTable(const PageTable& other) : pool_(other.pool_) {
  pages_.reserve(other.pages_.size());
  for (const int page : other.pages_) adopt(page);
}

PageTable& PageTable::operator=(PageTable other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(pages_, other.pages_);
  return *this;
}

PageTable::~PageTable() { release_before(static_cast<int>(pages_.size())); }

int PageTable::missing(int first, int end) const {
  return std::max(end - static_cast<int>(pages_.size()), 0) + static_cast<int>(is_shared(first));
}

std::optional<int> PageTable::prepare(int first, int end) {
  std::optional<int> replaced;
  if (is_shared(first)) {
    replaced = std::exchange(pages_[first], pool_->take());
    pool_->release(*replaced);
  }
  while (std::ssize(pages_) < end) pages_.push_back(pool_->take());
  return replaced;
}

void PageTable::adopt(int page) {
  pages_.push_back(page);
  if (page != kNoPage) pool_->retain(page);
}

// From the back, so that the end of a prefix is evicted before its start.
void PageTable::release_before(int end) {
  for (int entry = end - 1; entry >= 0 && pages_[entry] != kNoPage; --entry) {
    pool_->release(std::exchange(pages_[entry], kNoPage));
  }
}

void PageTable::truncate(int end) {
  for (; std::ssize(pages_) > end; pages_.pop_back()) pool_->release(pages_.back());
}

}  // namespace simak

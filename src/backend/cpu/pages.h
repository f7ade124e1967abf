#pragma once

#include <cstring>
#include <vector>

#include "base/memory.h"
#include "ops/attention.h"

namespace simak::cpu {

/// Pages of one size. As it is, it stores recurrent states.
struct Pages : KvStore {
  explicit Pages(std::size_t size, int layer_count = 1) : layer_bytes(size), layers(layer_count) {}

  [[nodiscard]] std::size_t page_bytes() const override { return layers * layer_bytes; }
  void grow(int count) override {
    while (std::ssize(pages) < count) pages.push_back(slabs.take(page_bytes()));
  }
  [[nodiscard]] std::byte* at(int page, int layer = 0) const { return pages[page].get() + layer * layer_bytes; }
  virtual void copy(const PageCopy& what, int layer) const {
    std::memcpy(at(what.to, layer), at(what.from, layer), layer_bytes);
  }

  std::size_t layer_bytes;
  int layers;
  Slabs slabs;
  std::vector<Memory> pages;
};

}  // namespace simak::cpu

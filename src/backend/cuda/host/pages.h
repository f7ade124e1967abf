#pragma once

#include "backend/cuda/host/gpu.h"

namespace simak::cuda {

/// Pages of one size. Kernels are given their addresses, so the store grows without moving any. As it is, it stores
/// recurrent states.
class Pages : public KvStore {
 public:
  Pages(Gpu& gpu, std::size_t bytes) : gpu_(gpu), bytes_(bytes) {}

  [[nodiscard]] std::size_t page_bytes() const override { return bytes_; }
  [[nodiscard]] std::byte* at(int page) const { return pages_[page]; }

  // An allocation can take as long as a step, so they double in size up to a limit.
  void grow(int pages) override {
    while (std::ssize(pages_) < pages) {
      const std::size_t count = std::max<std::size_t>(std::min(pages_.size(), kLargestSlab / bytes_), 1);
      std::byte* slab = slabs_.emplace_back(gpu_.allocate(count * bytes_)).get();
      for (std::size_t i = 0; i < count; ++i) pages_.push_back(slab + i * bytes_);
    }
  }

 private:
  static constexpr std::size_t kLargestSlab = 64 << 20;

  Gpu& gpu_;
  std::size_t bytes_;
  std::vector<Memory> slabs_;
  std::vector<std::byte*> pages_;
};

}  // namespace simak::cuda

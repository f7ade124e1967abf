#pragma once

#include <cstddef>
#include <memory>

namespace simak {

using Memory = std::shared_ptr<std::byte>;

/// Uninitialised bytes that start on a cache line, in huge pages if there are enough of them.
Memory allocate_memory(std::size_t bytes);

/// Hands out long-lived pieces of large blocks, so that small pieces get huge pages too. They start as zeros.
class Slabs {
 public:
  Memory take(std::size_t bytes);

 private:
  Memory slab_;
  std::size_t used_ = 0;
};

/// Working memory that grows to the most that was asked of it. Growing loses the contents.
class Scratch {
 public:
  std::byte* at_least(std::size_t bytes);

 private:
  Memory memory_;
  std::size_t size_ = 0;
};

}  // namespace simak

#pragma once

#include <map>
#include <vector>

#include "backend/cuda/host/queue.h"
#include "base/memory.h"

namespace simak::cuda {

/// Arrays that go to the GPU as one piece.
class Parcel {
 public:
  /// Gives the array's offset.
  template <class Item>
  std::size_t add(const std::vector<Item>& items) {
    const std::size_t offset = round_up<std::size_t>(bytes_.size(), 16);
    const auto added = std::as_bytes(std::span(items));
    bytes_.resize(offset);
    bytes_.append_range(added);
    return offset;
  }

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

 private:
  std::vector<std::byte> bytes_;
};

template <class Item>
Item* items_at(const Memory& memory, std::size_t offset = 0) {
  return reinterpret_cast<Item*>(memory.get() + offset);
}

/// The device, its queue and its memory. A block that is let go may be handed out again at once, since commands run in
/// order. It goes back to the driver only when none is pending.
class Gpu {
 public:
  /// Throws unless there is a driver, and a device that the kernels run on.
  Gpu();

  /// Uninitialised, and aligned to 256 bytes.
  Memory allocate(std::size_t bytes);
  /// In few sizes, so that one pass can use what the last one left. The same calls give the same addresses.
  Memory working(std::size_t bytes) { return allocate(std::bit_ceil(bytes)); }
  /// Of whole four-byte words, as each move is.
  Memory upload(std::span<const std::byte> bytes);
  void move(std::span<const Move> moves, std::size_t bytes_each);
  [[nodiscard]] static std::size_t free_memory();

  [[nodiscard]] bool is_hopper() const { return properties.major == 9; }

  const cudaDeviceProp properties;
  Queue queue;

 private:
  std::map<std::size_t, std::vector<Memory>> blocks_;
};

}  // namespace simak::cuda

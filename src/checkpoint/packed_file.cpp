#include "checkpoint/packed_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <span>

#include "base/arithmetic.h"
#include "base/thread_pool.h"

// A file is a FileHead, a WeightHead for each weight, the description, and then the weights, each on a cache line.

namespace simak {
namespace {

constexpr std::uint64_t kAlignment = 64;
constexpr std::array<char, 8> kPackedMagic{'s', 'i', 'm', 'a', 'k', 'p', 'w', '1'};

struct FileHead {
  std::array<char, 8> magic = kPackedMagic;
  std::uint32_t weights = 0;
  std::uint32_t description_size = 0;
};

struct WeightHead {
  std::array<std::int32_t, 4> shape{};
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;
};

std::uint64_t checksum_of(const PackedBytes& weight) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(weight.bytes.get()), weight.size});
}

std::uint64_t description_at(std::uint64_t weights) { return sizeof(FileHead) + weights * sizeof(WeightHead); }

/// A file whose head is whole. Entries are replaced and never rewritten, so a mapping stays valid.
struct Mapping {
  static std::optional<Mapping> open(const std::filesystem::path& path) {
    const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const auto size = static_cast<std::size_t>(lseek(descriptor, 0, SEEK_END));
    void* address = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
    close(descriptor);
    if (address == MAP_FAILED) return {};
    Mapping file{Memory(static_cast<std::byte*>(address), [size](std::byte* start) { munmap(start, size); }), size};
    if (size < sizeof(FileHead)) return {};
    std::memcpy(&file.head, address, sizeof file.head);
    if (file.head.magic != kPackedMagic || file.weights_at() > size) return {};
    madvise(address, size, MADV_HUGEPAGE);
    return file;
  }

  [[nodiscard]] std::string description() const {
    return {reinterpret_cast<const char*>(bytes.get() + description_at(head.weights)), head.description_size};
  }
  [[nodiscard]] std::uint64_t weights_at() const {
    return round_up(description_at(head.weights) + head.description_size, kAlignment);
  }

  Memory bytes;
  std::uint64_t size = 0;
  FileHead head;
};

}  // namespace

std::optional<PackedFile> PackedFile::map(const std::filesystem::path& path, const std::string& description,
                                          int threads) {
  const auto mapping = Mapping::open(path);
  if (!mapping || mapping->description() != description) return {};
  const std::span heads(reinterpret_cast<const WeightHead*>(mapping->bytes.get() + sizeof(FileHead)),
                        mapping->head.weights);
  PackedFile file{description};
  std::uint64_t at = mapping->weights_at();
  for (const WeightHead& head : heads) {
    if (at > mapping->size || head.size > mapping->size - at) return {};
    file.weights.push_back({head.shape, head.size, Memory(mapping->bytes, mapping->bytes.get() + at)});
    at += round_up(head.size, kAlignment);
  }
  if (at != mapping->size) return {};

  // This also brings in the pages, which the first step would otherwise wait for.
  std::atomic<bool> whole = true;
  ThreadPool(threads).run(static_cast<int>(heads.size()), [&](int i, int /*thread*/) {
    if (checksum_of(file.weights[i]) != heads[i].checksum) whole = false;
  });
  return whole ? std::optional(std::move(file)) : std::nullopt;
}

std::optional<std::string> PackedFile::description_of(const std::filesystem::path& path) {
  const auto mapping = Mapping::open(path);
  return mapping ? std::optional(mapping->description()) : std::nullopt;
}

std::uint64_t PackedFile::size() const {
  std::uint64_t total = round_up(description_at(weights.size()) + description.size(), kAlignment);
  for (const PackedBytes& weight : weights) total += round_up(weight.size, kAlignment);
  return total;
}

bool PackedFile::write(const std::filesystem::path& path) const {
  std::ofstream out(path, std::ios::binary);
  std::uint64_t written = 0;
  const auto put = [&](const void* bytes, std::uint64_t count) {
    out.write(static_cast<const char*>(bytes), static_cast<std::streamsize>(count));
    written += count;
  };
  const auto align = [&] { put(std::array<char, kAlignment>{}.data(), round_up(written, kAlignment) - written); };

  const FileHead head{.weights = static_cast<std::uint32_t>(weights.size()),
                      .description_size = static_cast<std::uint32_t>(description.size())};
  put(&head, sizeof head);
  for (const PackedBytes& weight : weights) {
    const WeightHead own{weight.shape, weight.size, checksum_of(weight)};
    put(&own, sizeof own);
  }
  put(description.data(), description.size());
  align();
  for (const PackedBytes& weight : weights) {
    put(weight.bytes.get(), weight.size);
    align();
  }
  out.close();
  return out.good();
}

}  // namespace simak

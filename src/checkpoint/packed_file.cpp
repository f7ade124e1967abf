#include "checkpoint/packed_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <span>

#include "base/arithmetic.h"
#include "base/thread_pool.h"
#include "checkpoint/checksum.h"

// A file is a FileHead, a WeightHead for each weight, the description, and then the weights, each on a cache line.

namespace simak {
namespace {

constexpr std::uint64_t kAlignment = 64;
constexpr std::uint64_t kPiece = 2 << 20;  // A huge page.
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

/// A weight's is made from those of its pieces, so that all threads can share the largest.
std::vector<std::uint64_t> checksums_of(std::span<const PackedBytes> weights, int threads) {
  struct Piece {
    std::size_t weight;
    std::uint64_t start;
    std::uint64_t checksum = 0;
  };
  std::vector<Piece> pieces;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    for (std::uint64_t start = 0; start < weights[i].size; start += kPiece) pieces.push_back({i, start});
  }
  ThreadPool(threads).run(static_cast<int>(pieces.size()), [&](int task, int /*thread*/) {
    auto& [i, start, checksum] = pieces[task];
    checksum = checksum_of(weights[i].bytes.get() + start, std::min(kPiece, weights[i].size - start));
  });
  std::vector<std::uint64_t> checksums(weights.size());
  for (const Piece& piece : pieces) checksums[piece.weight] = random_bits(checksums[piece.weight], piece.checksum);
  return checksums;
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
  if (!std::ranges::equal(checksums_of(file.weights, threads), heads, {}, {}, &WeightHead::checksum)) return {};
  return file;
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

bool PackedFile::write(const std::filesystem::path& path, int threads) const {
  const std::vector<std::uint64_t> checksums = checksums_of(weights, threads);
  // A file that is written in whole pieces can be cached in huge pages, which are much quicker to map and to read.
  std::vector<char> buffer(kPiece);
  std::FILE* out = std::fopen(path.c_str(), "wbe");
  if (out == nullptr) return false;
  std::setvbuf(out, buffer.data(), _IOFBF, buffer.size());
  std::uint64_t written = 0;
  const auto put = [&](const void* bytes, std::uint64_t count) {
    if (count > 0) written += std::fwrite(bytes, 1, count, out);
  };
  const auto align = [&] { put(std::array<char, kAlignment>{}.data(), round_up(written, kAlignment) - written); };

  const FileHead head{.weights = static_cast<std::uint32_t>(weights.size()),
                      .description_size = static_cast<std::uint32_t>(description.size())};
  put(&head, sizeof head);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const WeightHead own{weights[i].shape, weights[i].size, checksums[i]};
    put(&own, sizeof own);
  }
  put(description.data(), description.size());
  align();
  for (const PackedBytes& weight : weights) {
    put(weight.bytes.get(), weight.size);
    align();
  }
  const bool has_failed = std::ferror(out) != 0;
  return std::fclose(out) == 0 && !has_failed;
}

}  // namespace simak

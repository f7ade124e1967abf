#include "checkpoint/safetensors.h"

#include <fmt/ranges.h>
#include <simdjson.h>

#include <algorithm>

#include "base/fail.h"
#include "checkpoint/dtype.h"

namespace simak {
namespace {

namespace dom = simdjson::dom;

constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;

/// A tensor's bytes, counted from the start of the file.
struct Extent {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::string_view name;
  auto operator<=>(const Extent&) const = default;
};

[[noreturn]] void fail_header(const File& file, std::string_view cause) {
  fail(ErrorCode::bad_checkpoint, "{} is not a valid safetensors file: {}", file.path().string(), cause);
}

[[noreturn]] void fail_tensor(const File& file, std::string_view name, std::string_view cause) {
  fail_header(file, fmt::format("tensor {:.200} {:.300}", name, cause));
}

void require_size(const File& file, std::uint64_t size) {
  if (file.size() >= size) return;
  fail(ErrorCode::bad_checkpoint, "{} is truncated: it has {} bytes and needs {}; download or copy it again",
       file.path().string(), file.size(), size);
}

simdjson::padded_string read_header(const File& file) {
  std::uint64_t size = 0;
  require_size(file, sizeof size);
  file.read(0, std::as_writable_bytes(std::span(&size, 1)));
  if (size > kMaxHeaderBytes) {
    fail_header(file, fmt::format("its header claims {} bytes, and the limit is {}", size, kMaxHeaderBytes));
  }
  require_size(file, sizeof size + size);
  simdjson::padded_string header(size);
  file.read(sizeof size, std::as_writable_bytes(std::span(header.data(), size)));
  return header;
}

std::optional<std::vector<std::int64_t>> whole_numbers(const simdjson::simdjson_result<dom::element>& value) {
  dom::array array;
  if (value.get(array) != simdjson::SUCCESS) return std::nullopt;
  std::vector<std::int64_t> numbers;
  for (const dom::element item : array) {
    if (item.get(numbers.emplace_back()) != simdjson::SUCCESS || numbers.back() < 0) return std::nullopt;
  }
  return numbers;
}

bool has_unique_keys(dom::object object) {
  std::vector<std::string_view> keys;
  for (const auto member : object) keys.push_back(member.key);
  std::ranges::sort(keys);
  return std::ranges::adjacent_find(keys) == keys.end();
}

void check_metadata(const File& file, dom::element metadata) {
  if (metadata.is_null()) return;
  dom::object members;
  if (metadata.get(members) != simdjson::SUCCESS) fail_header(file, "__metadata__ is not an object");
  for (const auto member : members) {
    if (!member.value.is_string())
      fail_header(file, fmt::format("{:.200} in __metadata__ is not a string", member.key));
  }
}

/// Fills in the type and layout of `tensor`, whose offset is so far that of the file's data.
Extent read_entry(std::string_view name, dom::element entry, StoredTensor& tensor) {
  const File& file = *tensor.file;
  std::string_view dtype;
  if (entry["dtype"].get(dtype) != simdjson::SUCCESS) fail_tensor(file, name, "has no dtype");
  if (!has_unique_keys(entry.get_object().value_unsafe())) fail_tensor(file, name, "has a field twice");
  const int bits = dtype_bits(dtype);
  if (bits == 0) fail_tensor(file, name, fmt::format("has the unknown dtype {}", dtype));

  const auto shape = whole_numbers(entry["shape"]);
  if (!shape) fail_tensor(file, name, "has no valid shape");
  const auto count = element_count(*shape);
  if (!count) fail_tensor(file, name, fmt::format("has a shape that overflows: {}", *shape));

  const auto offsets = whole_numbers(entry["data_offsets"]);
  if (!offsets || offsets->size() != 2 || offsets->front() > offsets->back()) {
    fail_tensor(file, name, "has no valid data_offsets");
  }
  const std::int64_t bytes = offsets->back() - offsets->front();
  if (*count * bits % 8 != 0 || *count * bits / 8 != bytes) {
    fail_tensor(file, name, fmt::format("has {} bytes, which does not match {} of shape {}", bytes, dtype, *shape));
  }
  tensor.offset += offsets->front();
  tensor.dtype = dtype;
  tensor.shape = *shape;
  tensor.strides = dense_strides(*shape);
  return {tensor.offset, tensor.offset + bytes, name};
}

/// The tensors must cover the data exactly, from `start` to the end of the file.
void check_tiling(const File& file, std::vector<Extent> extents, std::uint64_t start) {
  std::ranges::sort(extents);
  std::uint64_t end = start;
  for (const Extent& extent : extents) {
    if (extent.begin < end) fail_tensor(file, extent.name, "overlaps another");
    if (extent.begin > end) fail_tensor(file, extent.name, "follows a gap in the data");
    end = extent.end;
  }
  require_size(file, end);
  if (file.size() > end) fail_header(file, fmt::format("{} bytes follow its last tensor", file.size() - end));
}

}  // namespace

StoredTensors index_safetensors(const std::shared_ptr<const File>& file) {
  const simdjson::padded_string header = read_header(*file);
  const std::uint64_t data_start = sizeof(std::uint64_t) + header.size();
  dom::parser parser;
  dom::object entries;
  if (const auto error = parser.parse(header).get(entries); error != simdjson::SUCCESS) {
    fail_header(*file, fmt::format("its header is not a JSON object ({})", simdjson::error_message(error)));
  }
  StoredTensors tensors;
  std::vector<Extent> extents;
  for (const auto [name, entry] : entries) {
    if (name == "__metadata__") {
      check_metadata(*file, entry);
      continue;
    }
    const auto [place, is_new] = tensors.emplace(name, StoredTensor{.file = file, .offset = data_start});
    if (!is_new) fail_tensor(*file, name, "is listed twice");
    extents.push_back(read_entry(name, entry, place->second));
  }
  check_tiling(*file, std::move(extents), data_start);
  return tensors;
}

}  // namespace simak

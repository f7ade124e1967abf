#include <fstream>
#include <ranges>
#include <vector>

#include "checkpoint/adapter.h"
#include "checkpoint/packed_file.h"
#include "checkpoint/weights.h"
#include "target.h"

namespace simak::fuzz {
namespace {

void read_rows(const MatrixSource& matrix) {
  // A tensor with no columns may claim any number of rows.
  std::vector<float> values(static_cast<std::size_t>(matrix.rows) * matrix.columns);
  if (!values.empty()) matrix.read(0, matrix.rows, values.data());
}

/// The parts "header" and "data" make a safetensors file whose header has the length that it states.
std::filesystem::path write_weights(Parts parts, const char* file) {
  if (parts.contains("header")) {
    const std::uint64_t size = parts["header"].size();
    parts[file] = std::string(reinterpret_cast<const char*>(&size), sizeof size) + parts["header"] + parts["data"];
  }
  return write_folder(parts);
}

void read_weights(const Parts& parts) {
  for (const auto& tensor : index_weights(write_weights(parts, "model.safetensors"))) {
    attempt([&] { read_rows(matrix_of(tensor.second, tensor.first)); });
  }
}

void merge_adapter(const Parts& parts) {
  StoredTensors base = index_weight_file(prepared("adapters", part(parts, "@base")) / "base.safetensors");
  Adapter adapter(write_weights(parts, "adapter_model.safetensors"));
  adapter.add_missing(base);
  for (const auto& tensor : base) {
    attempt([&] { read_rows(adapter.merge(tensor.first, matrix_of(tensor.second, tensor.first))); });
  }
  adapter.check_all_used();
}

/// Writes an entry of the weight cache, whose checksums a fuzzer could not guess. Each two bytes of "damage" are then
/// a place and what is written there, and an odd one at the end changes the file's size.
void map_cache_entry(const Parts& parts) {
  std::string values(part(parts, "weights"));
  PackedFile entry{std::string(part(parts, "description"))};
  for (const auto weight : std::views::split(values, ',')) {
    entry.weights.push_back({{}, weight.size(), Memory(Memory(), reinterpret_cast<std::byte*>(weight.data()))});
  }
  const std::filesystem::path path = write_folder({}) / "entry";
  require(entry.write(path) && file_size(path) == entry.size(), "an entry was not written whole");
  const std::string_view damage = part(parts, "damage");
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  for (std::size_t at = 0; at + 1 < damage.size(); at += 2) file.seekp(damage[at] & 0xFF).put(damage[at + 1]);
  file.close();
  if (damage.size() % 2 != 0) resize_file(path, entry.size() * (damage.back() & 0xFF) / 200);

  (void)PackedFile::description_of(path);
  const auto mapped = PackedFile::map(path, entry.description, 1);
  require(!damage.empty() || (mapped && mapped->weights.size() == entry.weights.size()), "a whole entry was refused");
  if (!mapped) return;
  require(mapped->size() == file_size(path), "weights lie outside the file");
  for (const PackedBytes& weight : mapped->weights) {
    const std::string_view bytes(reinterpret_cast<const char*>(weight.bytes.get()), weight.size);
    require(values.contains(bytes), "a damaged weight was taken");
  }
}

const Target kWeightCache("weight_cache", map_cache_entry);
const Target kSafetensors("safetensors", read_weights);
const Target kPytorch("pytorch", read_weights);
const Target kAdapter("adapter", merge_adapter);

}  // namespace
}  // namespace simak::fuzz

#include <vector>

#include "checkpoint/adapter.h"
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

const Target kSafetensors("safetensors", read_weights);
const Target kPytorch("pytorch", read_weights);
const Target kAdapter("adapter", merge_adapter);

}  // namespace
}  // namespace simak::fuzz

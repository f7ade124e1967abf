#include "checkpoint/weights.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "base/config.h"
#include "base/fail.h"
#include "checkpoint/dtype.h"
#include "checkpoint/pytorch.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/transforms.h"

namespace simak {
namespace {

namespace fs = std::filesystem;

/// A dangling link counts, so that it is reported as the damaged file that it is.
bool is_present(const fs::path& path) {
  std::error_code ignored;
  return exists(symlink_status(path, ignored));
}

/// Names the things that failed downloads and clones leave in place of weights.
void refuse_lookalikes(const File& file) {
  std::string start(std::min<std::uint64_t>(file.size(), 64), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  const std::string path = file.path().string();
  if (start.empty()) fail(ErrorCode::bad_checkpoint, "{} is empty; download or copy it again", path);
  if (start.starts_with("version https://git-lfs")) {
    fail(ErrorCode::bad_checkpoint, "{} is a Git LFS pointer, not the weights; run `git lfs pull` in its folder", path);
  }
  if (start.starts_with("GGUF")) fail(ErrorCode::unsupported, "{} is a GGUF file, which simak does not read", path);
  if (start.starts_with("PK\3\4") && file.path().extension() == ".safetensors") {
    fail(ErrorCode::bad_checkpoint, "{} is a zip file; if torch.save wrote it, name it pytorch_model.bin", path);
  }
  std::ranges::transform(start, start.begin(), [](unsigned char c) { return std::tolower(c); });
  if (start.find("<!doctype html") != std::string::npos || start.find("<html") != std::string::npos) {
    fail(ErrorCode::bad_checkpoint, "{} is an HTML page, not the weights; download the file itself", path);
  }
}

StoredTensors index_shard(const fs::path& index, const fs::path& shard) {
  if (shard.empty() || shard.is_absolute() || std::ranges::count(shard, "..") > 0) {
    fail(ErrorCode::bad_checkpoint, "{} names the shard \"{}\", which is outside the model's folder", index.string(),
         shard.string());
  }
  const fs::path path = index.parent_path() / shard;
  if (!is_present(path)) {
    fail(ErrorCode::bad_checkpoint, "the shard {} is missing; {} lists it", path.string(), index.filename().string());
  }
  return index_weight_file(path);
}

StoredTensors index_shards(const fs::path& index) {
  const Config weight_map = Config::read(index)["weight_map"];
  std::map<std::string, std::vector<std::string>> names_by_shard;
  for (const std::string& name : weight_map.keys()) names_by_shard[weight_map[name].text()].push_back(name);
  if (names_by_shard.empty()) fail(ErrorCode::bad_checkpoint, "{} is missing or empty", weight_map.where());

  StoredTensors listed;
  StoredTensors unlisted;
  for (const auto& [shard, names] : names_by_shard) {
    StoredTensors tensors = index_shard(index, shard);
    for (const std::string& name : names) {
      if (!tensors.contains(name)) {
        fail(ErrorCode::bad_checkpoint, "{} places tensor {} in {}, which does not hold it", index.string(), name,
             shard);
      }
      listed.insert(tensors.extract(name));
    }
    unlisted.merge(tensors);
  }
  // `transformers` loads all that a shard holds.
  listed.merge(unlisted);
  return listed;
}

bool is_dense(const StoredTensor& tensor) {
  const std::vector<std::int64_t> dense = dense_strides(tensor.shape);
  for (std::size_t i = 0; i < dense.size(); ++i) {
    if (tensor.shape[i] > 1 && tensor.strides[i] != dense[i]) return false;
  }
  return true;
}

/// The values of a view, such as a transpose or a slice of columns, in row-major order.
std::vector<float> gather(const StoredTensor& tensor, const std::string& name, std::int64_t count, FloatReader read) {
  std::int64_t span = 1;
  for (std::size_t i = 0; i < tensor.shape.size(); ++i) span += (tensor.shape[i] - 1) * tensor.strides[i];
  // Otherwise a few bytes of file could ask for any amount of memory.
  if (count > span) fail(ErrorCode::unsupported, "tensor {} repeats its stored values; save it contiguous", name);
  std::vector<float> stored(span);
  read(*tensor.file, tensor.offset, stored.size(), stored.data());

  std::vector<float> values(count);
  std::vector<std::int64_t> position(tensor.shape.size());
  std::int64_t at = 0;
  for (float& value : values) {
    value = stored[at];
    for (std::size_t i = position.size(); i-- > 0;) {
      at += tensor.strides[i];
      if (++position[i] < tensor.shape[i]) break;
      at -= tensor.strides[i] * std::exchange(position[i], 0);
    }
  }
  return values;
}

}  // namespace

StoredTensors index_weight_file(const fs::path& path) {
  const auto file = std::make_shared<const File>(path);
  refuse_lookalikes(*file);
  return path.extension() == ".safetensors" ? index_safetensors(file) : index_pytorch(file);
}

StoredTensors index_weights(const fs::path& folder) {
  for (const std::string name : {"model.safetensors", "pytorch_model.bin"}) {
    if (is_present(folder / name)) return index_weight_file(folder / name);
    if (const fs::path index = folder / (name + ".index.json"); is_present(index)) return index_shards(index);
  }
  if (is_present(folder / "adapter_config.json")) {
    fail(ErrorCode::bad_checkpoint, "{} is an adapter, not a whole model; name its base model, and this as --adapter",
         folder.string());
  }
  fail(ErrorCode::bad_checkpoint,
       "{} has no weights that simak reads: model.safetensors, pytorch_model.bin, or the .index.json of either",
       folder.string());
}

MatrixSource matrix_of(const StoredTensor& tensor, const std::string& name) {
  const FloatReader read = float_reader(tensor.dtype);
  if (read == nullptr) {
    fail(ErrorCode::unsupported, "tensor {} in {} is {}; simak reads weights in F32, F16, BF16 or F64", name,
         tensor.file->path().string(), tensor.dtype);
  }
  const bool has_rows = tensor.shape.size() > 1;
  const std::int64_t rows = has_rows ? tensor.shape.front() : 1;
  const std::int64_t columns = element_count(std::span(tensor.shape).subspan(has_rows ? 1 : 0)).value_or(-1);
  if (columns < 0 || std::max(rows, columns) > std::numeric_limits<int>::max()) {
    fail(ErrorCode::unsupported, "tensor {} is too large: its shape is {}", name, tensor.shape);
  }
  if (rows * columns > 0 && !is_dense(tensor)) {
    return from_values(gather(tensor, name, rows * columns, read), static_cast<int>(columns));
  }
  const std::int64_t row_bytes = columns * dtype_bits(tensor.dtype) / 8;
  return {static_cast<int>(rows), static_cast<int>(columns),
          [file = tensor.file, offset = tensor.offset, read, columns, row_bytes](int first, int count, float* out) {
            read(*file, offset + first * row_bytes, count * columns, out);
          }};
}

}  // namespace simak

#include "checkpoint/weights.h"

#include <algorithm>

#include "base/config.h"
#include "base/fail.h"
#include "base/paths.h"
#include "checkpoint/pytorch.h"
#include "checkpoint/safetensors.h"

namespace simak {
namespace {

namespace fs = std::filesystem;

/// Many names may lead to one file, whose header would be read for each.
constexpr std::size_t kMaxShards = 1000;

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
  if (start.contains("<!doctype html") || start.contains("<html")) {
    fail(ErrorCode::bad_checkpoint, "{} is an HTML page, not the weights; download the file itself", path);
  }
}

StoredTensors index_shard(const fs::path& index, const fs::path& shard) {
  if (shard.empty() || leaves_folder(shard)) {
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
  if (names_by_shard.size() > kMaxShards) {
    fail(ErrorCode::unsupported, "{} names {} shards, and the limit is {}", index.string(), names_by_shard.size(),
         kMaxShards);
  }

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

}  // namespace simak

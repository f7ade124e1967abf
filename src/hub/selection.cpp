#include "hub/selection.h"

#include <array>
#include <set>
#include <span>

#include "base/config.h"
#include "base/fail.h"
#include "hub/model_id.h"

namespace simak::hub {
namespace {

using Names = std::span<const char* const>;

constexpr std::array kSettings{"config.json",
                               "generation_config.json",
                               "adapter_config.json",
                               "sentence_bert_config.json",
                               "config_sentence_transformers.json",
                               "tokenizer_config.json",
                               "special_tokens_map.json",
                               "added_tokens.json",
                               "chat_template.jinja",
                               "chat_template.json"};
/// What tokenizer.json makes unnecessary.
constexpr std::array kVocabularies{
    "vocab.txt",    "vocab.json",      "target_vocab.json",       "merges.txt",          "source.spm", "target.spm",
    "spiece.model", "tokenizer.model", "sentencepiece.bpe.model", "sentencepiece.model", "spm.model"};
/// In order of preference, which is that of `index_weights`.
constexpr std::array kWeights{"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                              "pytorch_model.bin.index.json"};
constexpr std::array kAdapterWeights{"adapter_model.safetensors", "adapter_model.bin"};

/// Folders here are empty or end with a slash.
class Selection {
 public:
  Selection(const Listing& listing, const std::filesystem::path& snapshot, const Obtain& obtain)
      : listing_(listing), snapshot_(snapshot), obtain_(obtain) {}

  /// The top folder and those of sentence-transformers' modules.
  std::set<std::string> folders() {
    std::set<std::string> folders{""};
    if (!take("modules.json")) return folders;
    for (const Config& module : Config::read(snapshot_ / "modules.json").items()) {
      if (const std::string path = inner_path(module["path"]); !path.empty()) folders.insert(path + "/");
    }
    return folders;
  }

  /// Returns whether there is a vocabulary.
  bool take_settings(const std::string& folder) {
    take_all(folder, kSettings);
    const std::string templates = folder + "additional_chat_templates/";
    for (auto file = listing_.lower_bound(templates); file != listing_.end() && file->first.starts_with(templates);
         ++file) {
      if (file->first.ends_with(".jinja") && is_inner_path(file->first)) take(file->first);
    }
    return take_all(folder, std::array{"tokenizer.json"}) || take_all(folder, kVocabularies);
  }

  /// Takes the first of `choices` that is listed, and returns whether there is one.
  bool take_weights(const std::string& folder, Names choices) {
    for (const char* name : choices) {
      const std::string path = folder + name;
      if (!listing_.contains(path)) continue;
      if (take(path) && path.ends_with(".index.json")) take_shards(folder, Config::read(snapshot_ / path));
      return true;
    }
    return false;
  }

 private:
  /// Whether it is listed and now there.
  bool take(const std::string& path) { return listing_.contains(path) && obtain_(path); }

  bool take_all(const std::string& folder, Names names) {
    bool any = false;
    for (const char* name : names) {
      take(folder + name);
      any = any || listing_.contains(folder + name);
    }
    return any;
  }

  void take_shards(const std::string& folder, const Config& index) {
    const Config weight_map = index["weight_map"];
    std::set<std::string> shards;
    for (const std::string& tensor : weight_map.keys()) shards.insert(folder + inner_path(weight_map[tensor]));
    // Listed or not: a shard that is missing must be noticed.
    for (const std::string& shard : shards) obtain_(shard);
  }

  static std::string inner_path(const Config& value) {
    std::string path = std::filesystem::path(value.text("")).lexically_normal();
    if (path.size() > 1 && path.ends_with('/')) path.pop_back();
    if (path.empty() || path == ".") return "";
    if (is_inner_path(path)) return path;
    fail(ErrorCode::bad_checkpoint, "{} is {:?}, which is outside the model's folder", value.where(), path);
  }

  const Listing& listing_;
  const std::filesystem::path& snapshot_;
  const Obtain& obtain_;
};

}  // namespace

bool select_files(const Listing& listing, Files files, const std::filesystem::path& snapshot, const Obtain& obtain) {
  Selection selection(listing, snapshot, obtain);
  const std::set<std::string> folders = selection.folders();
  bool has_vocabulary = false;
  for (const std::string& folder : folders) has_vocabulary = selection.take_settings(folder) || has_vocabulary;
  if (files == Files::tokenizer) return has_vocabulary;
  bool has_weights = selection.take_weights("", kAdapterWeights);
  for (const std::string& folder : folders) has_weights = selection.take_weights(folder, kWeights) || has_weights;
  return has_weights;
}

}  // namespace simak::hub

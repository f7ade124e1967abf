#include "models/sentence.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/paths.h"

namespace simak {
namespace {

namespace fs = std::filesystem;

struct PoolingName {
  std::string_view name;
  std::string_view flag;  // Older configs have a flag for each mode.
  PoolMode mode;
};

constexpr std::array<PoolingName, 6> kPoolings{{
    {"cls", "pooling_mode_cls_token", PoolMode::first},
    {"max", "pooling_mode_max_tokens", PoolMode::max},
    {"mean", "pooling_mode_mean_tokens", PoolMode::mean},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", PoolMode::mean_sqrt_length},
    {"weightedmean", "pooling_mode_weightedmean_tokens", PoolMode::weighted_mean},
    {"lasttoken", "pooling_mode_lasttoken", PoolMode::last},
}};

std::string class_name(const std::string& path) { return path.substr(path.rfind('.') + 1); }

/// Each entry of these lists takes memory that the size of the files does not bound.
std::vector<Config> few_items(const Config& list) {
  constexpr std::size_t kMostItems = 64;
  std::vector<Config> items = list.items();
  if (items.size() > kMostItems) fail(ErrorCode::unsupported, "{} has more than {} entries", list.where(), kMostItems);
  return items;
}

fs::path folder_of(const Config& module, const fs::path& folder) {
  const fs::path path = module["path"].text("");
  if (leaves_folder(path)) {
    fail(ErrorCode::bad_checkpoint, "{} leads out of the model's folder: {}", module["path"].where(), path.string());
  }
  return path.empty() ? folder : folder / path;
}

std::vector<PoolMode> pooling_modes(const Config& config) {
  std::vector<PoolMode> modes;
  for (const Config& name : few_items(config["pooling_mode"])) {
    const auto* found = std::ranges::find(kPoolings, name.text(), &PoolingName::name);
    if (found == kPoolings.end()) {
      fail(ErrorCode::unsupported, "the pooling mode '{}' ({}) is not supported", name.text(), name.where());
    }
    modes.push_back(found->mode);
  }
  if (!modes.empty()) return modes;
  for (const PoolingName& known : kPoolings) {
    if (config[known.flag].flag(false)) modes.push_back(known.mode);
  }
  return modes.empty() ? std::vector{PoolMode::mean} : modes;
}

Linear dense(Loader& in, int width) {
  const Config& config = in.config();
  const std::string name = class_name(config["activation_function"].text("Tanh"));
  constexpr std::array<std::pair<std::string_view, Act>, 5> kActivations{{{"Tanh", Act::tanh},
                                                                          {"Identity", Act::none},
                                                                          {"ReLU", Act::relu},
                                                                          {"GELU", Act::gelu_erf},
                                                                          {"SiLU", Act::silu}}};
  const auto* found = std::ranges::find(kActivations, name, [](const auto& entry) { return entry.first; });
  if (found == kActivations.end()) {
    fail(ErrorCode::unsupported, "the activation '{}' ({}) is not supported", name,
         config["activation_function"].where());
  }
  refuse(config["use_residual"]);
  return linear(projection(in / "linear", width, config["out_features"].count(), config["bias"].flag(true)),
                found->second);
}

}  // namespace

std::vector<SentenceModule> sentence_modules(const fs::path& folder) {
  const Config list = Config::read_if_present(folder / "modules.json");
  std::vector<SentenceModule> modules;
  if (!list.is_array()) return modules;
  for (const Config& entry : few_items(list)) {
    modules.push_back({entry, class_name(entry["type"].text()), folder_of(entry, folder)});
  }
  return modules;
}

fs::path transformer_folder(const fs::path& folder) {
  const std::vector<SentenceModule> modules = sentence_modules(folder);
  return modules.empty() ? folder : modules.front().folder;
}

Head embedding_head(const fs::path& folder, ModelInfo& info, Backend& ops) {
  const std::vector<SentenceModule> modules = sentence_modules(folder);
  Head head;
  int width = info.width;
  for (const SentenceModule& module : modules) {
    const auto& [entry, type, files] = module;
    const bool pooled = !head.pooling.empty();
    if (type == "Transformer" && &module == modules.data()) continue;
    if (type == "LogitScore" && info.task == Task::next_token) continue;  // A reranker's: it has no weights.
    if (type == "Pooling" && !pooled) {
      const Config config = Config::read(files / "config.json");
      head.pooling = pooling_modes(config);
      head.pools_prompt = config["include_prompt"].flag(true);
      width *= static_cast<int>(head.pooling.size());
    } else if (type == "Normalize" && pooled) {
      head.layers.emplace_back(Norm{NormKind::unit, 1e-12F});
    } else if ((type == "Dense" || type == "LayerNorm") && pooled) {
      Loader in(files, Config::read(files / "config.json"), ops, {.cache_weights = false});
      if (type == "Dense") {
        width = std::get<Linear>(head.layers.emplace_back(dense(in, width))).weight->outputs;
      } else {
        head.layers.emplace_back(NormStyle{NormKind::layer, 1e-5, true}.load(in / "norm", width));
      }
      in.check_all_used();
      info.weight_bytes += in.info.weight_bytes;
    } else {
      fail(ErrorCode::unsupported, "the sentence-transformers module '{}' ({}) is not supported there", type,
           entry["type"].where());
    }
  }
  if (head.pooling.empty()) head.pooling = {info.family == Family::decoder_only ? PoolMode::last : PoolMode::mean};
  return head;
}

}  // namespace simak

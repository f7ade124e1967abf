#include "models/registry.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "checkpoint/dtype.h"
#include "models/architectures.h"
#include "models/sentence.h"

namespace simak {
namespace {

struct Architecture {
  std::string_view model_type;
  std::unique_ptr<Model> (*load)(Loader&);
};

constexpr std::array kArchitectures{
    Architecture{"bart", load_bart},
    Architecture{"bert", load_bert},
    Architecture{"distilbert", load_distilbert},
    Architecture{"gemma", load_gemma},
    Architecture{"gemma2", load_gemma2},
    Architecture{"gemma3", load_gemma3},
    Architecture{"gemma3_text", load_gemma3_text},
    Architecture{"gpt2", load_gpt2},
    Architecture{"gpt_bigcode", load_gpt_bigcode},
    Architecture{"llama", load_llama},
    Architecture{"m2m_100", load_m2m_100},
    Architecture{"marian", load_marian},
    Architecture{"mbart", load_mbart},
    Architecture{"mistral", load_mistral},
    Architecture{"modernbert", load_modernbert},
    Architecture{"mpnet", load_mpnet},
    Architecture{"mt5", load_mt5},
    Architecture{"phi3", load_phi3},
    Architecture{"qwen2", load_qwen2},
    Architecture{"qwen3", load_qwen3},
    Architecture{"rnn", load_rnn},
    Architecture{"roberta", load_roberta},
    Architecture{"smollm3", load_smollm3},
    Architecture{"t5", load_t5},
    Architecture{"xlm-roberta", load_roberta},
};

const Architecture& architecture_of(const Config& config) {
  const std::string type = config["model_type"].text();
  const auto* found = std::ranges::find(kArchitectures, type, &Architecture::model_type);
  if (found != kArchitectures.end()) return *found;
  std::vector<std::string_view> known(kArchitectures.size());
  std::ranges::transform(kArchitectures, known.begin(), &Architecture::model_type);
  fail(ErrorCode::unsupported, "the architecture '{}' ({}) is not supported; simak runs {}", type,
       config["model_type"].where(), fmt::join(known, ", "));
}

/// Of a checkpoint that simak can run.
Config checked_config(const std::filesystem::path& folder) {
  Config config = Config::read(folder / "config.json");
  architecture_of(config);
  if (const Config quantized = config["quantization_config"]) {
    fail(ErrorCode::unsupported, "checkpoints quantised with '{}' ({}) are not supported; use the original weights",
         quantized["quant_method"].text("an unnamed method"), quantized.where());
  }
  return config;
}

std::unique_ptr<Model> build(Loader& in) {
  const Architecture& architecture = architecture_of(in.config());
  in.info.architecture = architecture.model_type;
  std::unique_ptr<Model> model = architecture.load(in);
  in.check_all_used();
  return model;
}

}  // namespace

std::unique_ptr<Model> load_model(const std::filesystem::path& folder, Backend& ops, const Options& options) {
  const std::filesystem::path base = transformer_folder(folder);
  Loader in(base, checked_config(base), ops, options);
  std::unique_ptr<Model> model = build(in);
  in.save_weights();
  if (model->embedding_head.pooling.empty()) model->embedding_head = embedding_head(folder, model->info, ops);
  return model;
}

double stored_values(const std::filesystem::path& folder) {
  const std::filesystem::path base = transformer_folder(folder);
  checked_config(base);  // Its faults say more than those of the weights.
  double values = 0;
  for (const auto& [name, tensor] : index_weights(base)) {
    values += static_cast<double>(element_count(tensor.shape).value_or(0));
  }
  return values;
}

ModelOutline outline_model(const std::filesystem::path& folder, Backend& ops, const Options& options) {
  const std::filesystem::path base = transformer_folder(folder);
  Loader in(base, checked_config(base), ops, options, Depth::headers);
  const ModelInfo info = build(in)->info;
  in.count_the_rest();
  return {info, in.anatomy};
}

}  // namespace simak

#include "checkpoint/lora_config.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>

#include "base/fail.h"

namespace simak {
namespace {

/// Settings that are obeyed, that the adapter's tensors already show, or that matter only in training. Any other must
/// be off, so that a variant that PEFT adds later is refused too.
constexpr auto kUnderstood = std::to_array<std::string_view>({
    "alpha_pattern",
    "auto_mapping",
    "base_model_name_or_path",
    "bias",
    "eva_config",
    "exclude_modules",
    "fan_in_fan_out",
    "inference_mode",
    "init_lora_weights",
    "layers_pattern",
    "layers_to_transform",
    "lora_alpha",
    "lora_bias",
    "lora_dropout",
    "megatron_core",
    "merge_weights",
    "modules_to_save",
    "peft_type",
    "peft_version",
    "qalora_group_size",
    "r",
    "rank_pattern",
    "revision",
    "runtime_config",
    "target_modules",
    "task_type",
    "use_rslora",
});

/// The other ways to start, such as PiSSA, also change the base weights, which the adapter does not record.
constexpr auto kPlainStarts = std::to_array<std::string_view>({"gaussian", "eva", "orthogonal"});

bool is_on(const Config& value) {
  if (value.is_object()) return !value.keys().empty();
  if (value.is_array()) return !value.items().empty();
  return value.is_text() || value.is_number() || value.flag(false);
}

}  // namespace

/// `rank_pattern` or `alpha_pattern`: values by regular expressions for the last parts of a module's name.
class LoraConfig::Overrides {
 public:
  explicit Overrides(const Config& patterns) {
    constexpr std::size_t kMaxPatterns = 4096;
    const std::vector<std::string> keys = patterns.keys();
    if (keys.size() > kMaxPatterns)
      fail(ErrorCode::unsupported, "{} has more than {} patterns", patterns.where(), kMaxPatterns);
    for (const std::string& key : keys) {
      // A name takes about a hundred steps.
      const std::string pattern = R"((*LIMIT_MATCH=10000)(*LIMIT_HEAP=4096)(.*\.)?()" + key + ")$";
      int error = 0;
      PCRE2_SIZE position = 0;
      Code code(pcre2_compile(units(pattern), pattern.size(), PCRE2_ANCHORED, &error, &position, nullptr),
                pcre2_code_free);
      if (!code) fail_pattern(patterns[key]);
      entries_.emplace_back(std::move(code), patterns[key]);
    }
  }

  /// The value of the first pattern that matches, or else `otherwise`.
  [[nodiscard]] Config find(const std::string& module, const Config& otherwise) const {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                    pcre2_match_data_free);
    for (const auto& [code, value] : entries_) {
      const int found = pcre2_match(code.get(), units(module), module.size(), 0, 0, match.get(), nullptr);
      if (found >= 0) return value;
      if (found != PCRE2_ERROR_NOMATCH) fail_pattern(value);
    }
    return otherwise;
  }

 private:
  using Code = std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)>;

  static PCRE2_SPTR units(const std::string& text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }
  [[noreturn]] static void fail_pattern(const Config& value) {
    fail(ErrorCode::bad_checkpoint, "the key of {} is no usable regular expression", value.where());
  }

  std::vector<std::pair<Code, Config>> entries_;
};

LoraConfig::LoraConfig(const std::filesystem::path& file) : config_(Config::read(file)) {
  if (const std::string type = config_["peft_type"].text(); type != "LORA") {
    fail(ErrorCode::unsupported, "{} is {}; simak merges only LORA adapters", config_["peft_type"].where(), type);
  }
  const Config start = config_["init_lora_weights"];
  if (start.is_text() && !std::ranges::contains(kPlainStarts, start.text())) {
    fail(ErrorCode::unsupported, "{} is {}, which changes the base model too; merge the adapter with PEFT",
         start.where(), start.text());
  }
  for (const std::string& key : config_.keys()) {
    if (std::ranges::contains(kUnderstood, key) || !is_on(config_[key])) continue;
    fail(ErrorCode::unsupported, "{} is set, which simak does not support; merge the adapter with PEFT",
         config_[key].where());
  }
  ranks_ = std::make_shared<const Overrides>(config_["rank_pattern"]);
  alphas_ = std::make_shared<const Overrides>(config_["alpha_pattern"]);
}

int LoraConfig::rank(const std::string& module) const { return ranks_->find(module, config_["r"]).count(8); }

double LoraConfig::scale(const std::string& module) const {
  const double alpha = alphas_->find(module, config_["lora_alpha"]).real(8);
  return alpha / (config_["use_rslora"].flag(false) ? std::sqrt(rank(module)) : rank(module));
}

}  // namespace simak

#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "base/config.h"

namespace simak {

/// PEFT's adapter_config.json. Reading it refuses, by name, whatever is not a plain or rank-stabilised LoRA.
class LoraConfig {
 public:
  explicit LoraConfig(const std::filesystem::path& file);

  /// `module` is a full name, such as "model.layers.0.self_attn.q_proj".
  [[nodiscard]] int rank(const std::string& module) const;
  /// The factor of B A.
  [[nodiscard]] double scale(const std::string& module) const;
  /// Whether linear weights are stored [inputs, outputs], as GPT-2's are.
  [[nodiscard]] bool fan_in_fan_out() const { return config_["fan_in_fan_out"].flag(false); }

 private:
  class Overrides;

  Config config_;
  std::shared_ptr<const Overrides> ranks_;
  std::shared_ptr<const Overrides> alphas_;
};

}  // namespace simak

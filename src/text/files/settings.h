#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/config.h"
#include "text/added_tokens.h"

namespace simak::text {

/// The tokenizer classes of `transformers` that know something which their files do not say.
enum class Kind { other, bert, mpnet, gpt2, qwen2, roberta, t5, xlm_roberta, mbart, mbart50, nllb, m2m100, marian };

/// In the order in which `transformers` gives new ids to their tokens.
inline constexpr std::array<std::string_view, 7> kTokenRoles{"bos_token", "eos_token", "unk_token", "sep_token",
                                                             "pad_token", "cls_token", "mask_token"};

/// What tokenizer_config.json and its smaller neighbours say, with the defaults of the model's tokenizer class.
struct Settings {
  explicit Settings(std::filesystem::path model_folder);

  struct Role {
    AddedToken token;
    bool stated = true;  ///< By a file, and not only by the class.
  };

  /// The text of a role that the tokenizer cannot do without.
  [[nodiscard]] const std::string& role(std::string_view name) const;
  [[nodiscard]] bool has(std::string_view file) const;

  std::filesystem::path folder;
  Config config;
  std::string class_name;  ///< Or the model's type, or empty.
  Kind kind = Kind::other;
  std::map<std::string, Role, std::less<>> roles;
  std::vector<AddedToken> extra_special_tokens;
};

}  // namespace simak::text

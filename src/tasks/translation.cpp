#include "tasks/translation.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "base/fail.h"
#include "tasks/inputs.h"

namespace simak::tasks {
namespace {

constexpr std::size_t kTagsShown = 12;

std::string some_tags(const Loaded& model) {
  const std::span tags(model.language_tags);
  return fmt::format("its {} codes include {}", tags.size(),
                     fmt::join(tags.first(std::min(tags.size(), kTagsShown)), ", "));
}

void check_tag(const Loaded& model, std::string_view tag, ErrorCode code) {
  if (std::ranges::binary_search(model.language_tags, tag)) return;
  fail(code, "this model has no language \"{:.40}\"; {}", tag, some_tags(model));
}

/// The tokenizer's complaint about a language, if it has one.
std::optional<std::string> fault_of(const Loaded& model, std::string_view language) {
  try {
    static_cast<void>(model.tokenizer->language_id(language));
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

/// The language that a setting's token stands for, if it does. M2M100 spells "de" as __de__.
std::optional<std::string> language_in(const Loaded& model, const Config& setting) {
  if (!setting.is_number()) return {};
  std::string_view code = model.tokenizer->token_of(setting.integer());
  if (code.size() > 4 && code.starts_with("__") && code.ends_with("__")) code = code.substr(2, code.size() - 4);
  return fault_of(model, code) ? std::nullopt : std::optional<std::string>(code);
}

}  // namespace

Translation::Translation(const Loaded& model, const LanguagePair& languages) : model_(model), languages_(languages) {
  const bool has_tags = !model.language_tags.empty();
  if (has_tags && languages.source)
    fail(ErrorCode::unsupported, "this model takes only a target language; leave out --source-lang");
  if (has_tags && languages.target) check_tag(model, *languages.target, ErrorCode::unsupported);
  for (const auto& language : {languages.source, languages.target}) {
    if (!language || has_tags) continue;
    if (const auto fault = fault_of(model, *language)) fail(ErrorCode::unsupported, "{}", *fault);
  }
}

text::Encoding Translation::encode_source(const Input& source, text::EncodeOptions options, bool truncate) const {
  const bool has_tags = !model_.language_tags.empty();
  const auto* text = std::get_if<std::string>(&source);
  if (text == nullptr && (languages_.source || (has_tags && languages_.target))) {
    fail(ErrorCode::bad_request, "a language cannot be added to token ids");
  }
  options.language = languages_.source;
  if (text != nullptr && has_tags) return encode(model_, tagged(*text), options, truncate);
  return encode(model_, source, options, truncate);
}

std::string Translation::tagged(const std::string& source) const {
  if (const std::size_t close = source.starts_with(">>") ? source.find("<<") : std::string::npos;
      close != std::string::npos) {
    check_tag(model_, std::string_view(source).substr(2, close - 2), ErrorCode::bad_request);
    return source;
  }
  if (languages_.target) return fmt::format(">>{}<< {}", *languages_.target, source);
  if (model_.language_tags.size() == 1) return source;
  fail(ErrorCode::bad_request, "this model writes several languages, so it needs --target-lang; {}", some_tags(model_));
}

std::optional<std::string> Translation::target() const {
  if (!model_.tokenizer->has_languages() || model_.info().family != Family::encoder_decoder) return {};
  if (languages_.target) return languages_.target;
  for (const char* key : {"forced_bos_token_id", "decoder_start_token_id"}) {
    if (auto language = language_in(model_, model_.generation[key])) return language;
  }
  fail(ErrorCode::unsupported, "this model writes many languages, so it needs --target-lang");
}

bool Translation::starts_with_language() const {
  if (model_.info().architecture != "mbart") return false;
  // mBART-50 has the same architecture, but its tokenizer puts the language first and the end token last.
  return model_.tokenizer->encode("").ids.back() != special_id(model_, "eos_token");
}

Token Translation::start() const {
  const std::optional<std::string> language = target();
  return language && starts_with_language() ? model_.tokenizer->language_id(*language) : decoder_start(model_);
}

std::optional<Token> Translation::forced() const {
  const std::optional<std::string> language = target();
  if (!language || starts_with_language()) return {};
  return model_.tokenizer->language_id(*language);
}

}  // namespace simak::tasks

#include "text/files/load.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/fail.h"
#include "text/pattern.h"

namespace simak::text {
namespace {

/// `transformers` writes 1e30 for "no limit".
constexpr double kLongestLimit = 1e9;

bool uses_tokenizer_json(const Settings& settings) {
  const bool renumbered = (settings.kind == Kind::marian && settings.has("source.spm")) ||
                          (settings.kind == Kind::m2m100 && settings.has("vocab.json"));
  return !renumbered && settings.has("tokenizer.json");
}

Pipeline read_older_files(const Settings& settings) {
  switch (settings.kind) {
    case Kind::bert:
    case Kind::mpnet:
      return read_wordpiece_files(settings);
    case Kind::gpt2:
    case Kind::qwen2:
    case Kind::roberta:
      return read_byte_level_files(settings);
    case Kind::t5:
    case Kind::xlm_roberta:
    case Kind::mbart:
    case Kind::mbart50:
      return read_converted_sentencepiece(settings);
    case Kind::m2m100:
    case Kind::marian:
      return read_renumbered_sentencepiece(settings);
    default:
      fail(ErrorCode::bad_checkpoint,
           "{} has no tokenizer.json, which simak needs for {}; saving the tokenizer with transformers writes one",
           settings.folder.string(), settings.class_name.empty() ? "a model of no stated type" : settings.class_name);
  }
}

/// Gives it the id that it has in the vocabulary, or else `id`, or else the next free one.
void add_token(Pipeline& pipeline, const AddedToken& token, std::optional<Token> id = {}) {
  const Token known = pipeline.id_of(token.content);
  const Token next = std::max(pipeline.added.vocabulary().size(), pipeline.source.model->vocabulary().size());
  pipeline.added.add(token, known != kNoToken ? known : id.value_or(next), pipeline.source.normalizer);
}

void add_numbered_tokens(Pipeline& pipeline, const Settings& settings) {
  std::set<std::string_view> specials;
  for (const AddedToken& token : settings.extra_special_tokens) specials.insert(token.content);
  for (const auto& role : settings.roles) specials.insert(role.second.token.content);
  const Config listed = settings.config["added_tokens_decoder"];
  for (const std::string& key : listed.keys()) {
    Token id = 0;
    if (std::from_chars(key.data(), key.data() + key.size(), id).ec != std::errc()) {
      fail(ErrorCode::bad_checkpoint, "{} has the key \"{:.40}\", which is no token id", listed.where(), key);
    }
    if (!pipeline.added.vocabulary()[id].empty()) continue;
    AddedToken token = AddedToken::read(listed[key], false);
    token.special |= specials.contains(token.content);
    add_token(pipeline, token, id);
  }
  if (listed) return;
  const Config older = Config::read_if_present(settings.folder / "added_tokens.json");
  for (const std::string& content : older.keys()) {
    const bool special = specials.contains(content);
    add_token(pipeline, {.content = content, .special = special, .normalized = !special}, older[content].integer());
  }
}

void add_special_tokens(Pipeline& pipeline, const Settings& settings) {
  const auto add = [&](AddedToken token) {
    token.special = true;
    add_token(pipeline, token);
  };
  std::vector<std::string> names(kTokenRoles.begin(), kTokenRoles.end());
  for (const auto& role : settings.roles) names.push_back(role.first);
  for (const std::string& name : names) {
    const auto found = settings.roles.find(name);
    if (found == settings.roles.end()) continue;
    const auto& [token, stated] = found->second;
    if (!stated && pipeline.id_of(token.content) == kNoToken) continue;
    add(token);
    pipeline.roles[name] = token.content;
  }
  std::ranges::for_each(settings.extra_special_tokens, add);
}

void add_languages(Pipeline& pipeline, const Settings& settings) {
  const Kind kind = settings.kind;
  if (kind != Kind::mbart && kind != Kind::mbart50 && kind != Kind::nllb && kind != Kind::m2m100) return;
  const Pattern code =
      Pattern::regex(kind == Kind::m2m100 ? R"((?<=\A__)[a-z]+(?=__\z))" : R"(\A[a-z]+_[A-Z][A-Za-z]+\z)");
  Languages& languages = pipeline.languages;
  for (Token id = 0; id < pipeline.added.vocabulary().size(); ++id) {
    const std::string_view token = pipeline.added.vocabulary()[id];
    if (const auto match = code.find(token, 0)) languages.ids.emplace(part_of(token, *match), id);
  }
  if (languages.ids.empty()) return;
  const std::string_view english = kind == Kind::nllb ? "eng_Latn" : "en_XX";
  languages.source = settings.config["src_lang"].text(kind == Kind::m2m100 ? "en" : english);
  languages.target = settings.config["tgt_lang"].text(languages.source);

  using Post = PostProcessor;
  const Post::Slot end = Post::token(pipeline.added.vocabulary().require(settings.role("eos_token")));
  Post& post = pipeline.post_processor;
  if (kind == Kind::mbart || (kind == Kind::nllb && settings.config["legacy_behaviour"].flag(false))) {
    post.single = {Post::kFirst, end, Post::kLanguage};
    post.pair = {Post::kFirst, Post::kSecond, end, Post::kLanguage};
  } else {
    post.single = {Post::kLanguage, Post::kFirst, end};
    post.pair = {Post::kLanguage, Post::kFirst, Post::kSecond, end};
  }
}

std::optional<int> read_max_length(const Config& config) {
  const Config limit = config[config.contains("model_max_length") ? "model_max_length" : "max_len"];
  if (!limit || !(limit.real() >= 1 && limit.real() <= kLongestLimit)) return {};
  return limit.integer();
}

}  // namespace

Pipeline load_pipeline(const std::filesystem::path& folder) {
  const Settings settings(folder);
  Pipeline pipeline =
      uses_tokenizer_json(settings) ? read_tokenizer_json(folder / "tokenizer.json") : read_older_files(settings);
  add_numbered_tokens(pipeline, settings);
  add_special_tokens(pipeline, settings);
  add_languages(pipeline, settings);
  pipeline.max_length = read_max_length(settings.config);
  return pipeline;
}

}  // namespace simak::text

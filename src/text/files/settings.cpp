#include "text/files/settings.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/paths.h"

namespace simak::text {
namespace {

using Names = std::array<std::string_view, kTokenRoles.size()>;

constexpr Names kBertTokens{"", "", "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"};
constexpr Names kFairseqTokens{"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"};
constexpr Names kT5Tokens{"", "</s>", "<unk>", "", "<pad>"};
constexpr std::string_view kEndOfText = "<|endoftext|>";

struct Class {
  Kind kind;
  Names names;   ///< Of classes, without "Fast", and of the model types that default to them.
  Names tokens;  ///< In the order of `kTokenRoles`.
};

constexpr std::array kClasses{
    Class{Kind::bert, {"BertTokenizer", "DistilBertTokenizer", "bert", "distilbert"}, kBertTokens},
    Class{Kind::mpnet, {"MPNetTokenizer", "mpnet"}, {"<s>", "</s>", "[UNK]", "</s>", "<pad>", "<s>", "<mask>"}},
    Class{Kind::gpt2, {"GPT2Tokenizer", "gpt2", "gpt_bigcode"}, {kEndOfText, kEndOfText, kEndOfText}},
    Class{Kind::qwen2, {"Qwen2Tokenizer", "qwen2", "qwen3"}, {"", kEndOfText, kEndOfText, "", kEndOfText}},
    Class{Kind::roberta, {"RobertaTokenizer", "BartTokenizer", "roberta", "bart"}, kFairseqTokens},
    Class{Kind::t5, {"T5Tokenizer", "MT5Tokenizer", "t5", "mt5"}, kT5Tokens},
    Class{Kind::xlm_roberta, {"XLMRobertaTokenizer", "xlm-roberta"}, kFairseqTokens},
    Class{Kind::mbart, {"MBartTokenizer", "mbart"}, kFairseqTokens},
    Class{Kind::mbart50, {"MBart50Tokenizer"}, kFairseqTokens},
    Class{Kind::nllb, {"NllbTokenizer"}, kFairseqTokens},
    Class{Kind::m2m100, {"M2M100Tokenizer", "m2m_100"}, {"<s>", "</s>", "<unk>", "</s>", "<pad>"}},
    Class{Kind::marian, {"MarianTokenizer", "marian"}, kT5Tokens},
    Class{Kind::other, {"LlamaTokenizer"}, {"<s>", "</s>", "<unk>"}},
    Class{Kind::other, {"GemmaTokenizer"}, {"<bos>", "<eos>", "<unk>", "", "<pad>", "", "<mask>"}},
};

void read_special_tokens(const Config& file, Settings& settings) {
  for (const std::string& key : file.keys()) {
    const Config value = file[key];
    if (key == "additional_special_tokens" || key == "extra_special_tokens") {
      if (value.is_object()) {
        read_special_tokens(value, settings);
        continue;
      }
      for (const Config& token : value.items()) settings.extra_special_tokens.push_back(AddedToken::read(token, true));
    } else if (key.ends_with("_token") && (value.is_text() || value.is_object())) {
      settings.roles[key] = {AddedToken::read(value, true)};
    } else if (!value) {
      settings.roles.erase(key);
    }
  }
}

}  // namespace

Settings::Settings(std::filesystem::path model_folder)
    : folder(std::move(model_folder)),
      config(Config::read_if_present(folder / "tokenizer_config.json")),
      class_name(config["tokenizer_class"].text("")) {
  if (class_name.empty()) {
    const Config model = Config::read_if_present(folder / "config.json");
    class_name = model["tokenizer_class"].text(model["model_type"].text(""));
  }
  if (class_name.ends_with("Fast")) class_name.resize(class_name.size() - 4);
  for (const Class& known : kClasses) {
    if (class_name.empty() || !std::ranges::contains(known.names, class_name)) continue;
    kind = known.kind;
    for (std::size_t i = 0; i < kTokenRoles.size(); ++i) {
      if (!known.tokens[i].empty()) roles[std::string(kTokenRoles[i])] = {{std::string(known.tokens[i])}, false};
    }
  }
  read_special_tokens(config, *this);
  // The newer list makes the older file obsolete.
  if (!config["added_tokens_decoder"])
    read_special_tokens(Config::read_if_present(folder / "special_tokens_map.json"), *this);
}

const std::string& Settings::role(std::string_view name) const {
  const auto found = roles.find(name);
  if (found == roles.end()) fail(ErrorCode::bad_checkpoint, "{} is missing", config[name].where());
  return found->second.token.content;
}

bool Settings::has(std::string_view file) const { return is_present(folder / file); }

}  // namespace simak::text

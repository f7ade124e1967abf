// vocab.txt, and vocab.json with merges.txt.
#include <fmt/format.h>

#include "base/fail.h"
#include "base/file.h"
#include "text/files/load.h"

namespace simak::text {
namespace {

constexpr std::string_view kQwen2Split = R"json({"type": "Split", "pattern": {"Regex":
  "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
}})json";

template <class Visit>
void for_each_line(const std::filesystem::path& file, Visit visit) {
  const std::string bytes = read_file(file);
  if (const std::size_t at = valid_prefix(bytes); at < bytes.size()) {
    fail(ErrorCode::bad_checkpoint, "{} is not valid UTF-8 at byte {}", file.string(), at);
  }
  std::string_view rest = bytes;
  if (rest.starts_with("\uFEFF")) rest.remove_prefix(3);
  while (!rest.empty()) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    visit(line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0)));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
}

/// The optional first and last tokens of GPT-2's kind.
void frame_as_asked(PostProcessor& post, const Vocabulary& vocabulary, const Settings& settings) {
  post.single.clear();
  post.pair.clear();
  for (const PostProcessor::Slot text : PostProcessor().pair) {
    const auto add_if = [&](std::string_view flag, std::string_view role) {
      if (!settings.config[flag].flag(false)) return;
      post.pair.push_back(PostProcessor::token(vocabulary.require(settings.role(role)), text.type_id));
    };
    add_if("add_bos_token", "bos_token");
    post.pair.push_back(text);
    add_if("add_eos_token", "eos_token");
    if (post.single.empty()) post.single = post.pair;
  }
}

}  // namespace

Pipeline read_wordpiece_files(const Settings& settings) {
  const std::filesystem::path file = settings.folder / "vocab.txt";
  Vocabulary vocabulary(file.string());
  for_each_line(file, [&](std::string_view line) {
    vocabulary.add(line.substr(0, size_without_trailing_whitespace(line)), vocabulary.size());
  });

  Pipeline pipeline;
  const Config& config = settings.config;
  const bool lowercase = config["do_lower_case"].flag(true);
  pipeline.source.normalizer.read(part(
      fmt::format(R"({{"type": "BertNormalizer", "lowercase": {}, "strip_accents": {}, "handle_chinese_chars": {}}})",
                  lowercase, config["strip_accents"].flag(lowercase), config["tokenize_chinese_chars"].flag(true))));
  pipeline.source.pre_tokenizer.read(part(R"({"type": "BertPreTokenizer"})"));
  pipeline.decoder = Decoder::read(part(R"({"type": "WordPiece"})"));
  const Token cls = vocabulary.require(settings.role("cls_token"));
  const Token sep = vocabulary.require(settings.role("sep_token"));
  PostProcessor& post = pipeline.post_processor;
  settings.kind == Kind::mpnet ? post.frame_as_roberta(cls, sep) : post.frame_as_bert(cls, sep);
  post.trim_offsets = settings.kind == Kind::mpnet;
  const WordPieceOptions options{.unknown = vocabulary.require(settings.role("unk_token"))};
  pipeline.source.model = make_wordpiece(std::move(vocabulary), options);
  return pipeline;
}

Pipeline read_byte_level_files(const Settings& settings) {
  Vocabulary vocabulary = read_vocabulary_json(settings.folder / "vocab.json");
  std::vector<Merge> merges;
  for_each_line(settings.folder / "merges.txt", [&](std::string_view line) {
    if (!line.empty() && !line.starts_with("#version")) merges.push_back(Merge::parse(vocabulary, line, merges.size()));
  });

  Pipeline pipeline;
  const bool prefix_space = settings.config["add_prefix_space"].flag(false);
  if (settings.kind == Kind::qwen2) {
    pipeline.source.normalizer.read(part(R"({"type": "NFC"})"));
    pipeline.source.pre_tokenizer.read(part(kQwen2Split));
  }
  pipeline.source.pre_tokenizer.read(
      part(fmt::format(R"({{"type": "ByteLevel", "add_prefix_space": {}, "use_regex": {}}})", prefix_space,
                       settings.kind != Kind::qwen2)));
  pipeline.decoder = Decoder::read(part(R"({"type": "ByteLevel"})"));
  PostProcessor& post = pipeline.post_processor;
  if (settings.kind == Kind::roberta) {
    post.frame_as_roberta(vocabulary.require(settings.role("cls_token")),
                          vocabulary.require(settings.role("sep_token")));
    post.trim_offsets = settings.config["trim_offsets"].flag(true);
    post.keep_prefix_space = prefix_space;
  } else {
    frame_as_asked(post, vocabulary, settings);
  }
  pipeline.source.model = make_bpe(std::move(vocabulary), merges, {});
  return pipeline;
}

}  // namespace simak::text

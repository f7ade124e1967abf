// tokenizer.json and vocab.json. They run to tens of megabytes, so simdjson reads the long lists; the small parts go on
// to `Config`, for its error messages.
#include <simdjson.h>

#include <array>
#include <charconv>
#include <cmath>

#include "base/fail.h"
#include "base/file.h"
#include "text/files/load.h"

namespace simak::text {
namespace {

namespace dom = simdjson::dom;

/// Returns `read(root)`. A value of the wrong type becomes an error that names the file.
template <class Read>
auto read_json(const std::filesystem::path& path, const Read& read) {
  const std::string text = read_file(path);
  dom::parser parser;
  dom::element root;
  if (const auto error = parser.parse(text).get(root)) {
    fail(ErrorCode::bad_checkpoint, "{} is not valid JSON, and may be cut short ({})", path.string(),
         simdjson::error_message(error));
  }
  try {
    return read(dom::object(root));
  } catch (const simdjson::simdjson_error& error) {
    fail(ErrorCode::bad_checkpoint, "{} does not hold a well-formed vocabulary: {}", path.string(), error.what());
  }
}

/// `object` as JSON, without the model's long lists.
std::string abridged(dom::object object) {
  std::string json = "{";
  for (const auto [key, value] : object) {
    if (key == "vocab" || key == "merges" || key.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") != key.npos) continue;
    json.append(json.size() > 1 ? ",\"" : "\"").append(key).append("\":");
    json += key == "model" ? abridged(value) : simdjson::minify(value);
  }
  return json + "}";
}

Vocabulary read_vocabulary(dom::object tokens, std::string origin) {
  Vocabulary vocabulary(std::move(origin), tokens.size());
  for (const auto [token, id] : tokens) vocabulary.add(token, id);
  return vocabulary;
}

std::unique_ptr<SubwordModel> read_bpe(dom::object lists, const Config& model, const std::string& origin) {
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[key].text("").empty()) fail(ErrorCode::unsupported, "simak does not support {}", model[key].where());
  }
  if (model["dropout"].real(0) != 0)
    fail(ErrorCode::unsupported, "simak does not support {}", model["dropout"].where());
  Vocabulary vocabulary = read_vocabulary(lists["vocab"], origin);
  const dom::array listed = lists["merges"];
  std::vector<Merge> merges;
  merges.reserve(listed.size());
  for (const dom::element merge : listed) {
    merges.push_back(merge.is_string() ? Merge::parse(vocabulary, merge, merges.size())
                                       : Merge::of(vocabulary, merge.at(0), merge.at(1), merges.size()));
  }
  const BpeOptions options{vocabulary.find(model["unk_token"].text("")), model["fuse_unk"].flag(false),
                           model["byte_fallback"].flag(false), model["ignore_merges"].flag(false)};
  return make_bpe(std::move(vocabulary), merges, options);
}

std::unique_ptr<SubwordModel> read_wordpiece(dom::object lists, const Config& model, const std::string& origin) {
  Vocabulary vocabulary = read_vocabulary(lists["vocab"], origin);
  const std::string prefix = model["continuing_subword_prefix"].text("##");
  const WordPieceOptions options{vocabulary.require(model["unk_token"].text()), prefix,
                                 model["max_input_chars_per_word"].integer()};
  return make_wordpiece(std::move(vocabulary), options);
}

/// `tokenizers` rounds a number's digits to a double and then divides by a power of ten, which is often one bit off.
/// That bit decides between splits with the same pieces in another order, such as those of a row of dashes.
double as_tokenizers_reads(double score) {
  std::array<char, 20> text{};  // As many digits as 64 bits hold, and the point.
  const auto [end, error] = std::to_chars(text.begin(), text.end(), std::abs(score), std::chars_format::fixed);
  if (error != std::errc()) return score;
  std::uint64_t digits = 0;
  double scale = 0;
  for (const char c : std::string_view(text.begin(), end)) {
    scale = c == '.' ? 1 : 10 * scale;
    if (c != '.') digits = 10 * digits + (c - '0');
  }
  return scale == 0 ? score : std::copysign(static_cast<double>(digits) / scale, score);
}

std::unique_ptr<SubwordModel> read_unigram(dom::array pieces, const Config& model, const std::string& origin) {
  if (model["byte_fallback"].flag(false)) {
    fail(ErrorCode::unsupported, "simak does not support {} for Unigram", model["byte_fallback"].where());
  }
  Vocabulary vocabulary(origin, pieces.size());
  std::vector<double> scores;
  for (const dom::array piece : pieces) {
    vocabulary.add(piece.at(0), vocabulary.size());
    scores.push_back(as_tokenizers_reads(piece.at(1)));
  }
  return make_unigram(std::move(vocabulary), std::move(scores), {.unknown = model["unk_id"].integer()});
}

std::unique_ptr<SubwordModel> read_model(dom::object lists, const Config& model, const std::string& origin) {
  // Older files leave the type to be told from the fields.
  std::string_view evident = model.contains("max_input_chars_per_word") ? "WordPiece" : "BPE";
  if (model.contains("unk_id")) evident = "Unigram";
  const std::string type = model["type"].text(evident);
  if (type == "BPE") return read_bpe(lists, model, origin);
  if (type == "WordPiece") return read_wordpiece(lists, model, origin);
  if (type == "WordLevel") {
    Vocabulary vocabulary = read_vocabulary(lists["vocab"], origin);
    const Token unknown = vocabulary.require(model["unk_token"].text());
    return make_word_level(std::move(vocabulary), unknown);
  }
  if (type == "Unigram") return read_unigram(lists["vocab"], model, origin);
  fail(ErrorCode::unsupported, "{} is a {} model, which simak does not support", model.where(), type);
}

}  // namespace

Pipeline read_tokenizer_json(const std::filesystem::path& file) {
  return read_json(file, [origin = file.string()](dom::object root) {
    const Config config = Config::parse(abridged(root), origin);
    if (!config["model"]) fail(ErrorCode::bad_checkpoint, "{} is missing", config["model"].where());
    Pipeline pipeline;
    pipeline.source.normalizer.read(config["normalizer"]);
    pipeline.source.pre_tokenizer.read(config["pre_tokenizer"]);
    pipeline.source.model = read_model(root["model"], config["model"], origin);
    pipeline.post_processor.read(config["post_processor"]);
    pipeline.decoder = Decoder::read(config["decoder"]);
    for (const Config& entry : config["added_tokens"].items()) {
      const AddedToken token = AddedToken::read(entry, false);
      const Token known = pipeline.id_of(token.content);
      pipeline.added.add(token, known != kNoToken ? known : entry["id"].integer(), pipeline.source.normalizer);
    }
    return pipeline;
  });
}

Vocabulary read_vocabulary_json(const std::filesystem::path& file) {
  return read_json(file, [&](dom::object root) { return read_vocabulary(root, file.string()); });
}

}  // namespace simak::text

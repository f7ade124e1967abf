// What each tokenizer class makes of its SentencePiece models.
#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "base/fail.h"
#include "text/charsmap.h"
#include "text/files/load.h"
#include "text/files/sentencepiece_model.h"

namespace simak::text {
namespace {

using Piece = SentencePieceModel::Piece;

// The languages in the order of their ids, which only the tokenizer classes record.
constexpr std::string_view kMbartLanguages =
    "ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ ko_KR lt_LT lv_LV my_MM ne_NP nl_XX "
    "ro_RO ru_RU si_LK tr_TR vi_VN zh_CN";
constexpr std::string_view kFurtherMbart50Languages =
    "af_ZA az_AZ bn_IN fa_IR he_IL hr_HR id_ID ka_GE km_KH mk_MK ml_IN mn_MN mr_IN pl_PL ps_AF pt_XX sv_SE sw_KE ta_IN "
    "te_IN th_TH tl_XX uk_UA ur_PK xh_ZA gl_ES sl_SI";
constexpr std::string_view kM2m100Languages =
    "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha he hi hr ht hu hy "
    "id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne nl no ns oc or pa pl ps pt ro ru "
    "sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo xh yi yo zh zu";
constexpr std::string_view kWmt21Languages = "en ha is ja cs ru zh de";

constexpr int kMaxExtraIds = 65536;
constexpr std::string_view kMetaspace = R"({"type": "Metaspace", "replacement": "▁"})";

std::vector<std::string> words_of(std::string_view list) {
  std::istringstream stream{std::string(list)};
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

void add_replacement(Normalizer& normalizer, std::string_view regex, std::string_view content) {
  normalizer.read(
      part(fmt::format(R"({{"type": "Replace", "pattern": {{"Regex": "{}"}}, "content": "{}"}})", regex, content)));
}

std::unique_ptr<SubwordModel> unigram_of(const std::vector<Piece>& pieces, std::string origin, UnigramOptions options) {
  Vocabulary vocabulary(std::move(origin), pieces.size());
  std::vector<double> scores;
  for (const Piece& piece : pieces) {
    vocabulary.add(piece.text, vocabulary.size());
    scores.push_back(piece.score);
  }
  return make_unigram(std::move(vocabulary), std::move(scores), options);
}

/// SentencePiece keeps no merges: any two pieces that make a third are joined, the best score first.
std::unique_ptr<SubwordModel> bpe_of(std::vector<Piece> pieces, std::string origin) {
  std::ranges::sort(pieces, std::greater(), &Piece::score);
  Vocabulary vocabulary(std::move(origin), pieces.size());
  for (const Piece& piece : pieces) vocabulary.add(piece.text, vocabulary.size());
  std::vector<Merge> merges;
  int rank = 0;
  for (Token id = 0; id < vocabulary.size(); ++id) {
    if (pieces[id].score != pieces[rank].score) rank = id;
    const std::string_view text = vocabulary[id];
    for (std::size_t at = 1; at < text.size(); ++at) {
      const Token left = is_continuation(text[at]) ? kNoToken : vocabulary.find(text.substr(0, at));
      const Token right = left == kNoToken ? kNoToken : vocabulary.find(text.substr(at));
      if (right != kNoToken) merges.push_back({left, right, id, rank});
    }
  }
  const BpeOptions options{.unknown = vocabulary.size(), .fuse_unknown = true};
  return make_bpe(std::move(vocabulary), merges, options);
}

/// Splits with one model, and looks the pieces up in another vocabulary.
class Renumbered final : public SubwordModel {
 public:
  Renumbered(std::unique_ptr<SubwordModel> splitter, Vocabulary ids, std::string_view unknown)
      : SubwordModel(std::move(ids)), splitter_(std::move(splitter)), unknown_(vocabulary().require(unknown)) {}

  void encode(std::string_view word, const TokenSet& banned, std::vector<Subword>& out) const override {
    const std::size_t first = out.size();
    splitter_->encode(word, {}, out);
    for (Subword& piece : std::span(out).subspan(first)) {
      const Token id = vocabulary().find(part_of(word, piece.range));
      piece.id = id == kNoToken || banned.contains(id) ? unknown_ : id;
    }
  }

 private:
  std::unique_ptr<SubwordModel> splitter_;
  Token unknown_;
};

Segmenter read_renumbered(const Settings& settings, std::string_view model_file, std::string_view vocabulary_file) {
  SentencePieceModel model(settings.folder / model_file);
  Segmenter segmenter;
  Normalizer& normalizer = segmenter.normalizer;
  if (!model.charsmap.empty()) {
    normalizer.steps.emplace_back(
        [map = Charsmap(model.charsmap, model.origin)](AlignedText& text) { map.apply_by_longest_match(text); });
  }
  if (model.remove_extra_whitespaces) {
    add_replacement(normalizer, " {2,}", " ");
    add_replacement(normalizer, R"(\\A | \\z)", "");
  }
  if (model.add_dummy_prefix) normalizer.read(part(R"({"type": "Prepend", "prepend": " "})"));
  segmenter.pre_tokenizer.read(part(kMetaspace).with_overrides(R"({"prepend_scheme": "never", "split": false})"));

  std::erase_if(model.pieces, [](const Piece& piece) {
    return piece.type == Piece::Type::unknown || piece.type == Piece::Type::control;
  });
  if (std::ranges::any_of(model.pieces, [](const Piece& piece) { return piece.type != Piece::Type::normal; })) {
    fail(ErrorCode::unsupported, "{} has user-defined, unused or byte pieces, which simak does not support for {}",
         model.origin, settings.class_name);
  }
  std::unique_ptr<SubwordModel> splitter;
  if (model.algorithm == SentencePieceModel::Algorithm::bpe) {
    splitter = bpe_of(std::move(model.pieces), model.origin);
  } else {
    model.pieces.emplace_back();  // For unknown text. It is empty, so no text spells it.
    splitter = unigram_of(model.pieces, model.origin, {static_cast<Token>(model.pieces.size() - 1), true});
  }
  segmenter.model = std::make_unique<Renumbered>(
      std::move(splitter), read_vocabulary_json(settings.folder / vocabulary_file), settings.role("unk_token"));
  return segmenter;
}

/// Moves and adds pieces so that their places are the model's ids.
void lay_out_ids(std::vector<Piece>& pieces, const Settings& settings) {
  const auto special = [](std::string text) { return Piece{std::move(text), 0, Piece::Type::control}; };
  if (settings.kind == Kind::t5) {
    const int extra_ids = settings.config["extra_ids"].integer(100);
    if (extra_ids > kMaxExtraIds) {
      fail(ErrorCode::unsupported, "{} is more than {}", settings.config["extra_ids"].where(), kMaxExtraIds);
    }
    for (int i = extra_ids - 1; i >= 0; --i) pieces.push_back(special(fmt::format("<extra_id_{}>", i)));
    return;
  }
  // fairseq has four special tokens where SentencePiece has three.
  pieces.erase(pieces.begin(), pieces.begin() + 3);
  pieces.insert(pieces.begin(), {{settings.role("bos_token")},
                                 {settings.role("pad_token")},
                                 {settings.role("eos_token")},
                                 {settings.role("unk_token")}});
  if (settings.kind != Kind::xlm_roberta) {
    for (const std::string& code : words_of(kMbartLanguages)) pieces.push_back(special(code));
  }
  if (settings.kind == Kind::mbart50) {
    for (const std::string& code : words_of(kFurtherMbart50Languages)) pieces.push_back(special(code));
  }
  pieces.push_back({settings.role("mask_token")});
}

}  // namespace

Pipeline read_converted_sentencepiece(const Settings& settings) {
  const bool t5 = settings.kind == Kind::t5;
  const bool mbart = settings.kind == Kind::mbart || settings.kind == Kind::mbart50;
  SentencePieceModel model(settings.folder / (t5 ? "spiece.model" : "sentencepiece.bpe.model"));
  if (model.algorithm != SentencePieceModel::Algorithm::unigram) {
    fail(ErrorCode::unsupported, "{} is a BPE model, and {} takes a Unigram one", model.origin, settings.class_name);
  }
  Pipeline pipeline;
  Segmenter& source = pipeline.source;
  if (!model.charsmap.empty()) {
    source.normalizer.steps.emplace_back(
        [map = Charsmap(model.charsmap, model.origin)](AlignedText& text) { map.apply_by_grapheme(text); });
  }
  if (mbart) {
    source.normalizer.read(part(R"({"type": "Strip", "strip_left": false, "strip_right": true})"));
    add_replacement(source.normalizer, " {2,}", settings.kind == Kind::mbart ? "▁" : " ");
  }
  if (settings.kind != Kind::mbart50) source.pre_tokenizer.read(part(R"({"type": "WhitespaceSplit"})"));
  const bool prefix_space = settings.kind != Kind::xlm_roberta || settings.config["add_prefix_space"].flag(true);
  const Config metaspace = part(kMetaspace).with_overrides(fmt::format(R"({{"add_prefix_space": {}}})", prefix_space));
  source.pre_tokenizer.read(metaspace);
  pipeline.decoder = Decoder::read(metaspace);

  lay_out_ids(model.pieces, settings);
  source.model = unigram_of(model.pieces, model.origin, {.unknown = t5 ? 2 : 3});
  const Vocabulary& vocabulary = source.model->vocabulary();
  for (Token id = 0; id < vocabulary.size(); ++id) {
    if (model.pieces[id].type == Piece::Type::control)
      pipeline.added.add({model.pieces[id].text}, id, source.normalizer);
  }
  if (mbart) pipeline.added.add({.content = settings.role("mask_token"), .lstrip = true}, vocabulary.size() - 1, {});
  PostProcessor& post = pipeline.post_processor;
  const Token end = vocabulary.require(settings.role("eos_token"));
  if (t5) {
    post.single = {PostProcessor::kFirst, PostProcessor::token(end)};
    post.pair = {PostProcessor::kFirst, PostProcessor::token(end), PostProcessor::kSecond, PostProcessor::token(end)};
  } else {
    post.frame_as_roberta(vocabulary.require(settings.role("bos_token")), end);
  }
  return pipeline;
}

Pipeline read_renumbered_sentencepiece(const Settings& settings) {
  Pipeline pipeline;
  if (settings.kind == Kind::marian) {
    const bool separate = settings.config["separate_vocabs"].flag(false);
    pipeline.source = read_renumbered(settings, "source.spm", "vocab.json");
    pipeline.target = read_renumbered(settings, "target.spm", separate ? "target_vocab.json" : "vocab.json");
    pipeline.leading_tag = true;
  } else {
    pipeline.source = read_renumbered(settings, "sentencepiece.bpe.model", "vocab.json");
    const bool wmt21 = settings.config["language_codes"].text("m2m100") == "wmt21";
    Token id = pipeline.source.model->vocabulary().size();
    for (const std::string& code : words_of(wmt21 ? kWmt21Languages : kM2m100Languages)) {
      pipeline.added.add({fmt::format("__{}__", code)}, id++, pipeline.source.normalizer);
    }
  }
  const auto end = PostProcessor::token(pipeline.source.model->vocabulary().require(settings.role("eos_token")));
  pipeline.post_processor.single = {PostProcessor::kFirst, end};
  pipeline.post_processor.pair = {PostProcessor::kFirst, PostProcessor::kSecond, end};
  pipeline.decoder = {.spaced = false, .replacements = {{"▁", " "}}, .trimmed = true};
  return pipeline;
}

}  // namespace simak::text

#include "text/tokenizer.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "text/files/load.h"
#include "text/pipeline.h"

namespace simak::text {
namespace {

/// Positions are kept in 32 bits, and normalizing can make a text many times as long.
constexpr std::size_t kMaxTextBytes = std::size_t{64} << 20U;

/// Turns one text into ids, without the special tokens around it.
class Encoder {
 public:
  Encoder(const Pipeline& pipeline, const EncodeOptions& options, std::string_view input,
          std::span<const ByteRange> plain)
      : pipeline_(pipeline),
        segmenter_(pipeline.segmenter(options.target)),
        input_(input),
        plain_(plain),
        offsets_(options.offsets) {}

  Encoding run() && {
    check_input();
    out_.ids.reserve(input_.size() / 3);
    for (const auto [id, range] : pipeline_.added.split(input_, false, [&](ByteRange at) { return !is_plain(at); })) {
      id == kNoToken ? add_raw_text(range) : add_word(id, range, part_of(input_, range));
    }
    return std::move(out_);
  }

 private:
  void check_input() const {
    if (input_.size() > kMaxTextBytes) {
      fail(ErrorCode::bad_request, "the text has {} bytes, and the limit is {}", input_.size(), kMaxTextBytes);
    }
    if (const std::size_t at = valid_prefix(input_); at < input_.size()) {
      fail(ErrorCode::bad_request, "the text is not valid UTF-8: byte {} is 0x{:02X}", at,
           static_cast<unsigned char>(input_[at]));
    }
  }

  [[nodiscard]] bool is_plain(ByteRange range) const {
    auto next = std::ranges::upper_bound(plain_, range.begin, {}, &ByteRange::end);
    while (next != plain_.end() && next->begin == next->end && next->begin < range.end) ++next;
    return next != plain_.end() && next->begin < range.end;
  }

  void add_raw_text(ByteRange range) {
    if (pipeline_.leading_tag) range.begin += add_leading_tag(range);
    const bool tracked = offsets_ || !plain_.empty() || segmenter_.pre_tokenizer.needs_origins;
    AlignedText text = AlignedText::of(input_, range, tracked);
    segmenter_.normalizer.apply(text);
    const auto parts = pipeline_.added.split(
        text.bytes, true, [&](ByteRange at) { return plain_.empty() || !is_plain(text.origin_of(at)); });
    if (parts.size() == 1 && parts[0].id == kNoToken) {
      add_normalized_text(std::move(text));
      return;
    }
    for (const auto [id, at] : parts) {
      if (id == kNoToken) {
        AlignedText part{.tracked = tracked, .most = text.most};
        part.append(text, at);
        add_normalized_text(std::move(part));
      } else {
        add_word(id, offsets_ ? text.origin_of(at) : ByteRange{}, part_of(text.bytes, at));
      }
    }
  }

  /// Returns the size of the tag, or 0.
  std::size_t add_leading_tag(ByteRange range) {
    const std::string_view text = part_of(input_, range);
    const std::size_t close = text.starts_with(">>") ? text.find("<<") : std::string_view::npos;
    if (close == std::string_view::npos) return 0;
    const std::string_view tag = text.substr(0, close + 2);
    const Vocabulary& vocabulary = segmenter_.model->vocabulary();
    const Token id = vocabulary.find(tag);
    add_word(id != kNoToken ? id : vocabulary.require(pipeline_.roles.at("unk_token")),
             {range.begin, range.begin + tag.size()}, tag);
    return tag.size();
  }

  void add_normalized_text(AlignedText text) {
    // A template's own special tokens have been cut out by now. Any that the vocabulary finds were written by a user.
    const TokenSet none;
    const TokenSet& banned = plain_.empty() ? none : pipeline_.added.guarded();
    const SubwordModel& model = *segmenter_.model;
    const Words words = segmenter_.pre_tokenizer.split(std::move(text));
    std::vector<Subword> subwords;
    for (const ByteRange word : words.ranges) {
      subwords.clear();
      model.encode(part_of(words.text.bytes, word), banned, subwords);
      for (const auto& [id, range] : subwords) {
        out_.ids.push_back(id);
        if (!offsets_) continue;
        locate(words.text.origin_of({word.begin + range.begin, word.begin + range.end}), model.vocabulary()[id]);
      }
      ++word_;
    }
  }

  /// A word of one token.
  void add_word(Token id, ByteRange origin, std::string_view token) {
    out_.ids.push_back(id);
    if (offsets_) locate(origin, token);
    ++word_;
  }

  void locate(ByteRange origin, std::string_view token) {
    const PostProcessor& post = pipeline_.post_processor;
    out_.offsets.push_back(post.trim_offsets ? post.trimmed(input_, origin, token, out_.offsets.empty()) : origin);
    out_.words.push_back(word_);
  }

  const Pipeline& pipeline_;
  const Segmenter& segmenter_;
  std::string_view input_;
  std::span<const ByteRange> plain_;
  bool offsets_;
  Encoding out_;
  int word_ = 0;
};

/// The language token for `options`, if there is to be one.
Token language_for(const Tokenizer& tokenizer, const Languages& languages, const EncodeOptions& options) {
  if (options.language) return tokenizer.language_id(*options.language);
  if (!tokenizer.has_languages() || !options.add_special_tokens) return kNoToken;
  return tokenizer.language_id(options.target ? languages.target : languages.source);
}

}  // namespace

Tokenizer::Tokenizer(const std::filesystem::path& folder, std::string_view markup) {
  auto pipeline = std::make_unique<Pipeline>(load_pipeline(folder));
  pipeline->added.guard(markup);
  pipeline_ = std::move(pipeline);
}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

Encoding Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  const std::array texts{Encoder(*pipeline_, options, text, options.plain).run()};
  return pipeline_->post_processor.assemble(texts, options, language_for(*this, pipeline_->languages, options));
}

Encoding Tokenizer::encode_pair(std::string_view first, std::string_view second, const EncodeOptions& options) const {
  const std::array texts{Encoder(*pipeline_, options, first, options.plain).run(),
                         Encoder(*pipeline_, options, second, {}).run()};
  return pipeline_->post_processor.assemble(texts, options, language_for(*this, pipeline_->languages, options));
}

std::string Tokenizer::decode(std::span<const Token> ids, bool skip_special_tokens) const {
  DecodeStream stream(pipeline_->decoder, false);
  std::string text;
  for (const Token id : ids) {
    const std::string_view token = pipeline_->token_to_decode(id, skip_special_tokens);
    if (!token.empty()) stream.push(token, text);
  }
  stream.finish(text);
  return text;
}

std::string Tokenizer::bytes_of(Token id, bool skip_special_tokens) const {
  const std::string_view token = pipeline_->token_to_decode(id, skip_special_tokens);
  return token.empty() ? "" : pipeline_->decoder.bytes_of(token);
}

std::optional<Token> Tokenizer::id_of(std::string_view token) const {
  const Token id = pipeline_->id_of(token);
  return id == kNoToken ? std::nullopt : std::optional(id);
}

std::string_view Tokenizer::token_of(Token id) const {
  const std::string_view token = pipeline_->added.vocabulary()[id];
  return token.empty() ? pipeline_->source.model->vocabulary()[id] : token;
}

std::optional<std::string> Tokenizer::special_token(std::string_view role) const {
  const auto found = pipeline_->roles.find(role);
  return found == pipeline_->roles.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int> Tokenizer::max_length() const { return pipeline_->max_length; }

bool Tokenizer::has_languages() const { return !pipeline_->languages.ids.empty(); }

Token Tokenizer::language_id(std::string_view language) const {
  constexpr int kCodesShown = 8;
  if (!has_languages())
    fail(ErrorCode::bad_request, "this model takes no language codes, so leave out \"{:.40}\"", language);
  const auto& ids = pipeline_->languages.ids;
  auto near = ids.lower_bound(language);
  if (near != ids.end() && near->first == language) return near->second;
  // The alphabetical neighbours of "de" include "de_DE" and "deu_Latn".
  for (int i = 0; i < kCodesShown / 2 && near != ids.begin(); ++i) --near;
  std::string codes = near->first;
  for (int i = 1; i < kCodesShown && ++near != ids.end(); ++i) codes += ", " + near->first;
  fail(ErrorCode::bad_request, "this model has no language \"{:.40}\"; its {} codes include {}", language, ids.size(),
       codes);
}

}  // namespace simak::text

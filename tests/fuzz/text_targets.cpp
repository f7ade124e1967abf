#include <algorithm>
#include <numeric>

#include "target.h"
#include "text/detokenizer.h"
#include "text/jinja/json.h"
#include "text/jinja/template.h"
#include "text/reply_parser.h"
#include "text/unicode.h"

namespace simak::fuzz {
namespace {

using text::Tokenizer;

void check_decoding(const Tokenizer& tokenizer, const std::vector<Token>& ids, const std::string& stop) {
  const std::string whole = tokenizer.decode(ids);
  require(text::is_valid_utf8(whole) && text::is_valid_utf8(tokenizer.decode(ids, false)), "a text is not UTF-8");
  text::Detokenizer stream(tokenizer, {}, stop.empty() ? std::vector<std::string>{} : std::vector{stop});
  std::string joined;
  for (const Token id : ids) {
    (void)tokenizer.bytes_of(id);
    const std::string piece = stream.push(id);
    require(text::is_valid_utf8(piece), "a streamed piece is not UTF-8");
    joined += piece;
  }
  joined += stream.finish();
  require(!stop.empty() || joined == whole, "the streamed text is not the decoded one");
  require(stop.empty() || !joined.contains(stop), "the stop string was streamed");
}

void check_encoding(const Tokenizer& tokenizer, std::string_view input) {
  const text::Encoding encoding = tokenizer.encode(input, {.offsets = true});
  require(encoding.offsets.size() == encoding.ids.size(), "a token has no offsets");
  for (const auto [begin, end] : encoding.offsets) require(begin <= end && end <= input.size(), "an offset is wrong");
  require(tokenizer.encode(input).ids == encoding.ids, "asking for offsets changes the ids");
  const std::array<text::ByteRange, 1> users{{{0, input.size()}}};
  (void)tokenizer.encode(input, {.target = true, .plain = users});
  attempt([&] {
    const auto ids = tokenizer.encode_pair(input, input, {.offsets = true, .max_tokens = 9}).ids;
    require(ids.size() <= 9, "a pair was not cut to its limit");
  });
  check_decoding(tokenizer, encoding.ids, "");
}

void load_tokenizer(const Parts& parts) {
  const Tokenizer tokenizer(write_folder(parts), "<think>");
  std::vector<Token> ids(300);
  std::ranges::iota(ids, -1);
  attempt([&] { check_decoding(tokenizer, ids, ""); });
  attempt([&] { check_encoding(tokenizer, ""); });
  check_encoding(tokenizer, " The  café's 12345\n\tqq</s> [MASK] <mask>Łódź e\u0301 ﬁ 漢字🦔 a ");
}

void tokenize(const Parts& parts) {
  static std::map<std::filesystem::path, Tokenizer> loaded;
  const std::filesystem::path folder = prepared("tokenizers", part(parts, "@tokenizer"));
  const Tokenizer& tokenizer = loaded.try_emplace(folder, folder).first->second;
  std::vector<Token> ids;
  for (const unsigned char byte : part(parts, "ids")) ids.push_back(byte + ids.size() % 2 * 130);
  const std::string stop(part(parts, "stop"));
  check_decoding(tokenizer, ids, text::is_valid_utf8(stop) ? stop : "");
  check_encoding(tokenizer, part(parts, "text"));
}

void render(const Parts& parts) {
  namespace jinja = text::jinja;
  const jinja::Template parsed(part(parts, "template"), "template");
  jinja::Heap heap;
  const jinja::Dict* variables = jinja::read_json_object(heap, part(parts, "variables"), "variables");
  const jinja::Text result = parsed.render(heap, *variables, {.steps = 100'000, .bytes = 1 << 20});
  require(text::is_valid_utf8(result.bytes), "a rendering is not UTF-8");
  require(result.size() == 0 || result.origins().size() == result.size(), "a byte has no origin");
}

/// All that a parser gives for `reply`, in pieces of at least `size` bytes.
std::string parse_reply(const text::ReplyFormat& format, std::string_view reply, std::size_t size) {
  text::ReplyParser parser(format);
  Delta all;
  for (std::size_t at = 0, end = 0; at < reply.size(); at = end) {
    end = std::min(at + size, reply.size());
    while (end < reply.size() && text::is_continuation(reply[end])) ++end;
    Delta delta;
    parser.push(reply.substr(at, end - at), delta);
    text::append(all, delta);
    require(text::is_valid_utf8(delta.text) && text::is_valid_utf8(delta.reasoning), "a delta is not UTF-8");
  }
  parser.finish(all);
  std::string result = all.reasoning + '\xFF' + all.text;
  for (int index = -1; const CallDelta& call : all.tool_calls) {
    require(text::is_valid_utf8(call.name) && text::is_valid_utf8(call.arguments), "a call is not UTF-8");
    require(call.index == index + (call.name.empty() ? 0 : 1), "a call does not begin with its name");
    if (std::exchange(index, call.index) != call.index) result += '\xFF' + call.name + '\xFF';
    result += call.arguments;
  }
  return result;
}

void parse_replies(const Parts& parts) {
  const std::string_view reply = part(parts, "reply").substr(0, text::valid_prefix(part(parts, "reply")));
  for (const auto reasoning : {text::Reasoning::may_open, text::Reasoning::is_open}) {
    for (const auto calls : {text::CallFormat::hermes, text::CallFormat::llama3}) {
      const text::ReplyFormat format{reasoning, calls, {"weather", "plot"}, reply.size() % 4 == 0};
      require(parse_reply(format, reply, 1) == parse_reply(format, reply, reply.size()), "the cuts change a reply");
    }
  }
}

const Target kTokenizerJson("tokenizer_json", load_tokenizer);
const Target kSentencePiece("sentencepiece", load_tokenizer);
const Target kTokenize("tokenize", tokenize);
const Target kJinja("jinja", render);
const Target kToolCalls("tool_calls", parse_replies);

}  // namespace
}  // namespace simak::fuzz

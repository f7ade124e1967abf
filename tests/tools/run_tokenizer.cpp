// Runs the tokenizer in the folder that its argument names, for test_tokenize.py. Each line of the input is either
// {text, pair, add_special_tokens, target, max_tokens, language, plain}, which gives a line with the encoding, or
// {ids}, which gives a line {text, with_special, streamed}.

#include <iostream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/config.h"
#include "text/detokenizer.h"
#include "text/tokenizer.h"

namespace {

using simak::Json;
using simak::text::Tokenizer;

Json encode(const Tokenizer& tokenizer, const Json& request) {
  const std::string text = request.at("text");
  const std::vector<simak::text::ByteRange> whole{{0, text.size()}};
  simak::text::EncodeOptions options{.add_special_tokens = request.value("add_special_tokens", true),
                                     .offsets = true,
                                     .target = request.value("target", false)};
  if (request.contains("max_tokens")) options.max_tokens = request["max_tokens"].get<int>();
  if (request.contains("language")) options.language = request["language"].get<std::string>();
  if (request.value("plain", false)) options.plain = whole;
  const auto encode_with = [&](const simak::text::EncodeOptions& chosen) {
    return request.contains("pair") ? tokenizer.encode_pair(text, request["pair"].get<std::string>(), chosen)
                                    : tokenizer.encode(text, chosen);
  };
  const simak::text::Encoding encoding = encode_with(options);
  options.offsets = false;
  if (encode_with(options).ids != encoding.ids)
    throw std::runtime_error("asking for offsets changes the ids of " + text);
  return {{"ids", encoding.ids},
          {"type_ids", encoding.type_ids},
          {"sequence_ids", encoding.sequences},
          {"word_ids", encoding.words}};
}

Json decode(const Tokenizer& tokenizer, const std::vector<simak::Token>& ids) {
  simak::text::Detokenizer detokenizer(tokenizer, {}, {});
  Json streamed = Json::array();  // Each piece is a string of its own, so one that is not UTF-8 cannot be written.
  for (const simak::Token id : ids) streamed.push_back(detokenizer.push(id));
  streamed.push_back(detokenizer.finish());
  return {{"text", tokenizer.decode(ids)}, {"with_special", tokenizer.decode(ids, false)}, {"streamed", streamed}};
}

}  // namespace

int main(int count, char** arguments) try {
  std::ios::sync_with_stdio(false);
  const Tokenizer tokenizer(count > 1 ? arguments[1] : ".");
  for (std::string line; std::getline(std::cin, line);) {
    const Json request = Json::parse(line);
    std::cout << (request.contains("ids") ? decode(tokenizer, request["ids"]) : encode(tokenizer, request)) << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

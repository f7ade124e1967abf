#include "text/post_processor.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "text/limits.h"
#include "text/unicode.h"

namespace simak::text {
namespace {

using Slot = PostProcessor::Slot;

bool is_text(const Slot& slot) { return slot.kind == Slot::Kind::first || slot.kind == Slot::Kind::second; }

Token read_id(const Config& field) {
  const Token id = field.integer();
  if (id < 0 || id >= kMaxTokens) fail(ErrorCode::bad_checkpoint, "{} is {}, which is no token id", field.where(), id);
  return id;
}

/// From `["[CLS]", 101]`.
Token read_named_id(const Config& field) {
  const std::vector<Config> items = field.items();
  if (items.size() != 2) fail(ErrorCode::bad_checkpoint, "{} must be a token and its id", field.where());
  return read_id(items[1]);
}

std::vector<Slot> read_template(const Config& items, const Config& special_tokens) {
  std::vector<Slot> slots;
  for (const Config& item : items.items()) {
    if (const Config text = item["Sequence"]) {
      const Slot::Kind kind = text["id"].text() == "A" ? Slot::Kind::first : Slot::Kind::second;
      slots.push_back({kind, kNoToken, read_id(text["type_id"])});
      continue;
    }
    const Config token = item["SpecialToken"];
    const Config ids = special_tokens[token["id"].text()]["ids"];
    if (!ids) fail(ErrorCode::bad_checkpoint, "{} is missing", ids.where());
    for (const Config& id : ids.items()) slots.push_back(PostProcessor::token(read_id(id), read_id(token["type_id"])));
    check_steps(slots.size(), items);
  }
  return slots;
}

/// The longer text gives way first. If both have to, it keeps the odd token.
std::array<std::size_t, 2> share(std::array<std::size_t, 2> sizes, std::size_t room) {
  const std::size_t longer = sizes[0] > sizes[1] ? 0 : 1;
  sizes[1 - longer] = sizes[0] + sizes[1] > room ? std::min(sizes[1 - longer], room / 2) : sizes[1 - longer];
  sizes[longer] = std::min(sizes[longer], room - sizes[1 - longer]);
  return sizes;
}

template <class T>
void append_first(std::vector<T>& out, const std::vector<T>& values, std::size_t count) {
  out.insert(out.end(), values.data(), values.data() + count);
}

}  // namespace

void PostProcessor::read(const Config& post_processor) {
  if (!post_processor) return;
  const std::string type = post_processor["type"].text();
  if (type == "Sequence") {
    for (const Config& step : post_processor["processors"].items()) read(step);
  } else if (type == "TemplateProcessing") {
    single = read_template(post_processor["single"], post_processor["special_tokens"]);
    pair = read_template(post_processor["pair"], post_processor["special_tokens"]);
    if (std::ranges::count_if(single, is_text) != 1 || std::ranges::count(single, kFirst.kind, &Slot::kind) != 1) {
      fail(ErrorCode::bad_checkpoint, "{} must hold the sequence A once", post_processor["single"].where());
    }
  } else if (type == "BertProcessing") {
    frame_as_bert(read_named_id(post_processor["cls"]), read_named_id(post_processor["sep"]));
  } else if (type == "RobertaProcessing") {
    frame_as_roberta(read_named_id(post_processor["cls"]), read_named_id(post_processor["sep"]));
  } else if (type != "ByteLevel") {
    fail(ErrorCode::unsupported, "{} is a {} post-processor, which simak does not support", post_processor.where(),
         type);
  }
  if (type == "RobertaProcessing" || type == "ByteLevel") {
    trim_offsets = post_processor["trim_offsets"].flag(true);
    keep_prefix_space = post_processor["add_prefix_space"].flag(true);
  }
}

void PostProcessor::frame_as_bert(Token cls, Token sep) {
  single = {token(cls), kFirst, token(sep)};
  pair = {token(cls), kFirst, token(sep), {Slot::Kind::second, kNoToken, 1}, token(sep, 1)};
}

void PostProcessor::frame_as_roberta(Token cls, Token sep) {
  single = {token(cls), kFirst, token(sep)};
  pair = {token(cls), kFirst, token(sep), token(sep), kSecond, token(sep)};
}

ByteRange PostProcessor::trimmed(std::string_view input, ByteRange range, std::string_view token, bool first) const {
  const auto is_space = [](char32_t c) { return c == U'Ġ' || is_whitespace(c); };
  std::size_t leading = 0;
  for (std::size_t at = 0; at < token.size() && is_space(next_character(token, at));) ++leading;
  if (leading == 1 && keep_prefix_space && (first || range.begin == 0)) leading = 0;
  for (; leading > 0 && range.begin < range.end; --leading) next_character(input, range.begin);
  for (std::size_t at = token.size(); at > 0 && range.begin < range.end && is_space(previous_character(token, at));) {
    previous_character(input, range.end);
  }
  return range;
}

Encoding PostProcessor::assemble(std::span<const Encoding> texts, const EncodeOptions& options, Token language) const {
  const std::vector<Slot>& slots = texts.size() == 2 ? pair : single;
  const auto text_slots = static_cast<std::size_t>(std::ranges::count_if(slots, is_text));
  if (text_slots != texts.size() || std::ranges::count(slots, kFirst.kind, &Slot::kind) != 1) {
    fail(ErrorCode::unsupported, "this tokenizer has no template for a pair of texts");
  }
  const int added = options.add_special_tokens ? static_cast<int>(slots.size() - text_slots) : 0;
  if (options.max_tokens && *options.max_tokens < added) {
    fail(ErrorCode::bad_request, "a limit of {} tokens leaves no room for the {} special ones", *options.max_tokens,
         added);
  }
  const std::array<std::size_t, 2> sizes{texts[0].ids.size(), texts.size() == 2 ? texts[1].ids.size() : 0};
  const auto kept = options.max_tokens ? share(sizes, *options.max_tokens - added) : sizes;

  Encoding out;
  out.truncated = static_cast<int>(sizes[0] + sizes[1] - kept[0] - kept[1]);
  const std::size_t total = kept[0] + kept[1] + added;
  for (auto* values : {&out.ids, &out.type_ids, &out.sequences}) values->reserve(total);
  for (const Slot& slot : slots) {
    int sequence = -1;
    if (is_text(slot)) {
      sequence = slot.kind == Slot::Kind::first ? 0 : 1;
      append_first(out.ids, texts[sequence].ids, kept[sequence]);
      if (options.offsets) append_first(out.offsets, texts[sequence].offsets, kept[sequence]);
      if (options.offsets) append_first(out.words, texts[sequence].words, kept[sequence]);
    } else if (options.add_special_tokens) {
      out.ids.push_back(slot.kind == Slot::Kind::language ? language : slot.id);
    }
    out.type_ids.resize(out.ids.size(), slot.type_id);
    out.sequences.resize(out.ids.size(), sequence);
    if (options.offsets) out.offsets.resize(out.ids.size());
    if (options.offsets) out.words.resize(out.ids.size(), -1);
  }
  return out;
}

}  // namespace simak::text

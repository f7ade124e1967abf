#include "text/reply_parser.h"

#include <algorithm>
#include <utility>

namespace simak::text {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

bool is_blank_byte(char byte) { return kBlanks.contains(byte); }

std::string_view after_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

void add_call(Delta& delta, const CallDelta& piece) {
  if (delta.tool_calls.empty() || delta.tool_calls.back().index != piece.index) {
    delta.tool_calls.push_back(piece);
  } else {
    delta.tool_calls.back().arguments += piece.arguments;
  }
}

}  // namespace

void append(Delta& delta, const Delta& more) {
  delta.text += more.text;
  delta.reasoning += more.reasoning;
  for (const CallDelta& piece : more.tool_calls) add_call(delta, piece);
  delta.logprobs.append_range(more.logprobs);
}

ReplyParser::ReplyParser(ReplyFormat format) : format_(std::move(format)) {
  if (format_.reasoning == Reasoning::is_open) move_to(Place::reasoning);
}

void ReplyParser::push(std::string_view piece, Delta& out) {
  if (place_ == Place::text && format_.calls != CallFormat::hermes && !drops_space_) {
    out.text += piece;
    return;
  }
  for (const char byte : piece) push(byte, out);
}

void ReplyParser::finish(Delta& out) {
  if (place_ == Place::reasoning) out.reasoning += held_;
  if (place_ == Place::start || place_ == Place::text || (place_ == Place::call && !is_announced_)) out.text += held_;
  move_to(Place::done);
}

void ReplyParser::push(char byte, Delta& out) {
  drops_space_ = drops_space_ && is_blank_byte(byte);
  if (drops_space_ || place_ == Place::done) return;
  held_ += byte;
  if (place_ == Place::start) {
    read_start(out);
  } else if (place_ == Place::reasoning) {
    if (!pass_until(kThinkClose, out.reasoning)) return;
    format_.reasoning = Reasoning::none;
    move_to(Place::start);
  } else if (place_ == Place::call) {
    read_call(byte, out);
  } else if (place_ == Place::after_call) {
    read_after_call(out);
  } else if (format_.calls != CallFormat::hermes) {
    out.text += std::exchange(held_, {});
  } else if (pass_until(kCallOpen, out.text)) {
    place_ = Place::call;  // The marker stays held, in case no call follows.
  }
}

void ReplyParser::read_start(Delta& out) {
  const bool may_open = format_.reasoning == Reasoning::may_open;
  if ((may_open || format_.calls == CallFormat::llama3) && held_.size() < 64 && after_blanks(held_).empty()) return;
  const std::string_view seen = after_blanks(held_);
  if (may_open && seen == kThinkOpen) {
    move_to(Place::reasoning);
  } else if (!may_open || seen.empty() || !kThinkOpen.starts_with(seen)) {
    replay(format_.calls == CallFormat::llama3 && seen == "{" ? Place::call : Place::text, out);
  }
}

void ReplyParser::read_call(char byte, Delta& out) {
  const CallReader::Status status = call_.push(byte);
  const bool is_stranger =
      call_.name && format_.calls == CallFormat::llama3 && !std::ranges::contains(format_.tools, *call_.name);
  if (!is_announced_ && (is_stranger || status == CallReader::Status::no_call)) {
    out.text += std::exchange(held_, {});
    call_ = {};
    place_ = Place::text;
    return;
  }
  if (call_.name && (!is_announced_ || !call_.arguments.empty())) {
    add_call(out, {calls_, std::exchange(is_announced_, true) ? "" : *call_.name, std::exchange(call_.arguments, {})});
  }
  if (status == CallReader::Status::reading) return;
  ++calls_;
  call_ = {};
  is_announced_ = false;
  move_to(format_.one_call ? Place::done : Place::after_call);
  // The byte that broke the call off is not part of it, and may begin a character.
  if (status == CallReader::Status::no_call) push(byte, out);
}

void ReplyParser::read_after_call(Delta& out) {
  const std::string_view ending = format_.calls == CallFormat::hermes ? kCallClose : ";";
  if (held_ == ending) {
    move_to(format_.calls == CallFormat::hermes ? Place::text : Place::start);
  } else if (!ending.starts_with(held_)) {
    replay(Place::start, out);
  }
}

bool ReplyParser::pass_until(std::string_view marker, std::string& to) {
  if (held_.ends_with(marker)) return true;
  std::size_t start = held_.size() - std::min(held_.size(), marker.size());
  while (!marker.starts_with(std::string_view(held_).substr(start))) ++start;
  if (start == held_.size() && held_.size() > 1 && is_blank_byte(held_.back()) && is_blank_byte(held_[start - 2]))
    return false;
  while (start > 0 && is_blank_byte(held_[start - 1])) --start;
  to.append(held_, 0, start);
  held_.erase(0, start);
  return false;
}

void ReplyParser::move_to(Place place) {
  place_ = place;
  held_.clear();
  drops_space_ = true;
}

void ReplyParser::replay(Place place, Delta& out) {
  place_ = place;
  if (place != Place::start) format_.reasoning = Reasoning::none;
  for (const char byte : std::exchange(held_, {})) push(byte, out);
}

}  // namespace simak::text

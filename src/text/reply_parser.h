#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "simak/result.h"
#include "text/call_reader.h"

namespace simak::text {

inline constexpr std::string_view kThinkOpen = "<think>";
inline constexpr std::string_view kThinkClose = "</think>";
inline constexpr std::string_view kCallOpen = "<tool_call>";
inline constexpr std::string_view kCallClose = "</tool_call>";

/// How a model writes a tool call.
enum class CallFormat {
  none,
  hermes,  ///< <tool_call>{"name": ..., "arguments": ...}</tool_call>, anywhere in the reply. Also Qwen's.
  llama3,  ///< {"name": ..., "parameters": ...} as the whole reply, with semicolons between several.
};

enum class Reasoning { none, may_open, is_open };

struct ReplyFormat {
  Reasoning reasoning = Reasoning::none;
  CallFormat calls = CallFormat::none;
  std::vector<std::string> tools;  ///< Their names. In Llama 3's format, nothing else tells a call from an answer.
  bool one_call = false;
};

/// Divides a reply into reasoning, text and tool calls as it is written. The result does not depend on how the reply is
/// cut into pieces. White space around a marker is dropped, and what turns out not to be a call stays text.
class ReplyParser {
 public:
  explicit ReplyParser(ReplyFormat format);

  /// `piece` is whole characters, and so is all that goes into `out`.
  void push(std::string_view piece, Delta& out);
  void finish(Delta& out);
  /// Whether the one call that was allowed has ended.
  [[nodiscard]] bool is_done() const { return place_ == Place::done; }

 private:
  enum class Place { start, reasoning, text, call, after_call, done };

  void push(char byte, Delta& out);
  void read_start(Delta& out);
  void read_call(char byte, Delta& out);
  void read_after_call(Delta& out);
  /// Moves to `to` what cannot be white space before `marker`, or its start. Returns whether the marker is complete.
  bool pass_until(std::string_view marker, std::string& to);
  void move_to(Place place);
  /// Reads what was held again, in another place.
  void replay(Place place, Delta& out);

  ReplyFormat format_;
  Place place_ = Place::start;
  std::string held_;
  bool drops_space_ = false;
  CallReader call_;
  int calls_ = 0;
  bool is_announced_ = false;
};

/// Adds `more` to the end of `delta`.
void append(Delta& delta, const Delta& more);

}  // namespace simak::text

#include "text/reply_parser.h"

#include <gtest/gtest.h>

namespace simak::text {
namespace {

/// The reasoning, the text, and each call's name and arguments.
using Parts = std::vector<std::string>;

Parts parts_of(const Delta& all) {
  Parts parts{all.reasoning, all.text};
  for (const CallDelta& call : all.tool_calls) parts.insert(parts.end(), {call.name, call.arguments});
  return parts;
}

/// The same must come of the reply in one piece, and cut in two at every byte.
void expect_parts(const ReplyFormat& format, std::string_view reply, const Parts& expected) {
  for (std::size_t cut = 0; cut <= reply.size(); ++cut) {
    ReplyParser parser(format);
    Delta all;
    for (const std::string_view piece : {reply.substr(0, cut), reply.substr(cut)}) {
      Delta delta;
      parser.push(piece, delta);
      append(all, delta);
    }
    parser.finish(all);
    ASSERT_EQ(parts_of(all), expected) << reply << "\ncut at " << cut;
  }
}

const ReplyFormat kHermes{Reasoning::may_open, CallFormat::hermes};
const ReplyFormat kLlama{Reasoning::none, CallFormat::llama3, {"ls"}};

TEST(ReplyParser, LeavesAnOrdinaryReplyAsItIs) {
  for (const ReplyFormat& format : {ReplyFormat{}, kHermes, kLlama}) {
    for (const std::string reply :
         {"", " \n", " a <b> \n\n<tool \n", "<thin", "<thinker>", "x <think>y</think>", R"({"a": "}"} ok)",
          R"({"name": "Ada"})", "{ no", "a\n<tool_call>\nnone</tool_call>", R"(<tool_call>{"name": "l)"}) {
      expect_parts(format, reply, {"", reply});
    }
  }
}

TEST(ReplyParser, SetsReasoningApart) {
  expect_parts(kHermes, "\n<think>\n1 </ 2\n\nso</think >\n</think>\n\nYes. <think>",
               {"1 </ 2\n\nso</think >", "Yes. <think>"});
  expect_parts({Reasoning::is_open}, "Hm.\n</think> No.", {"Hm.", "No."});
  expect_parts({Reasoning::is_open}, "Hm.</thi", {"Hm.</thi", ""});
  expect_parts({}, "<think>a</think>b", {"", "<think>a</think>b"});
}

TEST(ReplyParser, ReadsHermesCalls) {
  expect_parts(kHermes, "<tool_call>\n{\"name\": \"ls\", \"arguments\": {\"dir\":\"a/{b\"}}\n</tool_call>",
               {"", "", "ls", R"({"dir":"a/{b"})"});
  expect_parts(
      kHermes,
      R"(<think><tool_call></think>Wait. <tool_call>{"arguments": {"a": ["\"}", {"b": "\\"}]}, "name": "f"}</tool_call>
                  <tool_call> {"name":"g"} </tool_call> Done.)",
      {"<tool_call>", "Wait.Done.", "f", R"({"a": ["\"}", {"b": "\\"}]})", "g", "{}"});
  expect_parts(kHermes,
               R"(<tool_call>{"name": "f", "arguments": "{\"a\": 1}"}<tool_call>{"name": "g", "arguments": {"cut)",
               {"", "", "f", R"({"a": 1})", "g", R"({"cut)"});
}

TEST(ReplyParser, KeepsTheCharacterThatBreaksACallOff) {
  expect_parts(kHermes, R"(<tool_call>{"name": "f", é!)", {"", "é!", "f", ""});
  expect_parts(kHermes, R"(<tool_call>{"name": "f", "arguments": {}]!)", {"", "]!", "f", "{}"});
  expect_parts(kHermes, R"(<tool_call>{"name": ""})", {"", R"(<tool_call>{"name": ""})"});
}

TEST(ReplyParser, ReadsLlamaCalls) {
  expect_parts(kLlama,
               R"( {"type": "function", "name": "ls", "parameters": {"dir": "."}}; {"name": "ls", "parameters": {}})",
               {"", "", "ls", R"({"dir": "."})", "ls", "{}"});
}

TEST(ReplyParser, PassesArgumentsOnAsTheyComeAndCanEndWithTheFirstCall) {
  ReplyParser parser({Reasoning::none, CallFormat::hermes, {}, true});
  Delta first;
  parser.push(R"(<tool_call>{"name": "ls", "arguments": {"di)", first);
  EXPECT_EQ(parts_of(first), (Parts{"", "", "ls", R"({"di)"}));
  EXPECT_FALSE(parser.is_done());
  Delta second;
  parser.push(R"(r": 1}}</tool_call> more)", second);
  EXPECT_EQ(parts_of(second), (Parts{"", "", "", R"(r": 1})"}));
  EXPECT_TRUE(parser.is_done());
}

}  // namespace
}  // namespace simak::text

#include "text/chat_template.h"

#include <string>
#include <vector>

#include "support/expect.h"

namespace simak::text {
namespace {

using test::expect_error;
using testing::ElementsAre;

class ChatTemplateTest : public testing::Test {
 protected:
  RenderedChat render(const std::vector<Message>& messages = {{"user", "hi"}}, const ChatOptions& options = {}) {
    const std::optional<ChatTemplate> chat = ChatTemplate::load(folder.path());
    return chat ? chat->render(messages, options) : RenderedChat{"no template"};
  }
  std::string render_with_tool() { return render({{"user", "hi"}}, {.tools = {"{}"}}).text; }

  test::TempFolder folder;
};

TEST_F(ChatTemplateTest, FilesBeatTheTokenizersConfigWhichBeatsTheProcessors) {
  EXPECT_EQ(render().text, "no template");
  folder.write("tokenizer_config.json", R"({"chat_template": null})");
  EXPECT_EQ(render().text, "no template");
  folder.write("chat_template.json", R"({"chat_template": "processor"})");
  EXPECT_EQ(render().text, "processor");
  folder.write("tokenizer_config.json", R"({"chat_template": "config"})");
  EXPECT_EQ(render().text, "config");
  folder.write("chat_template.jinja", "file");
  EXPECT_EQ(render().text, "file");
  EXPECT_EQ(render_with_tool(), "file");
  folder.write("additional_chat_templates/tool_use.jinja", "tools");
  EXPECT_EQ(render().text, "file");
  EXPECT_EQ(render_with_tool(), "tools");
}

TEST_F(ChatTemplateTest, ChoosesAmongNamedTemplates) {
  folder.write("tokenizer_config.json", R"({"chat_template": [{"name": "tool_use", "template": "tools"},
      {"name": "rag", "template": "{% broken"}, {"name": "default", "template": "plain"}]})");
  EXPECT_EQ(render().text, "plain");
  EXPECT_EQ(render_with_tool(), "tools");
  folder.write("tokenizer_config.json", R"({"chat_template": [{"name": "rag", "template": ""}]})");
  expect_error([&] { render(); }, ErrorCode::unsupported, "none named 'default'");
}

TEST_F(ChatTemplateTest, AFileSavedOnWindowsGivesTheSameText) {
  folder.write("chat_template.jinja", "\uFEFF{% if true %}\r\na\r\n{% endif %}\r\nb\r\n");
  EXPECT_EQ(render().text, "a\nb");
}

TEST_F(ChatTemplateTest, ABrokenTemplateLoadsAndFailsWhenUsed) {
  folder.write("chat_template.jinja", "\n{% if %}");
  EXPECT_TRUE(ChatTemplate::load(folder.path()).has_value());
  expect_error([&] { render(); }, ErrorCode::bad_checkpoint, "chat_template.jinja cannot be read: line 2");
}

TEST_F(ChatTemplateTest, SuppliesSpecialTokensAsTheTemplatesOwnText) {
  folder.write("chat_template.jinja", "{{ bos_token }}{{ eos_token }}{{ boi_token }}{{ pad_token is defined }}");
  folder.write("tokenizer_config.json", R"({"bos_token": "<s>", "eos_token": {"content": "</s>"}, "pad_token": null,
      "add_bos_token": true, "extra_special_tokens": {"boi_token": "<i>"}})");
  EXPECT_EQ(render().text, "<s></s><i>False");
  EXPECT_TRUE(render().plain.empty());
  folder.write("special_tokens_map.json", R"({"eos_token": "<end>"})");
  EXPECT_EQ(render().text, "<s><end><i>False");
  folder.write("tokenizer_config.json", R"({"eos_token": "</s>", "added_tokens_decoder": {}})");
  EXPECT_EQ(render().text, "</s>False");
}

TEST_F(ChatTemplateTest, NeitherContentNorARoleCanForgeATurn) {
  folder.write("chat_template.jinja", "{% for m in messages %}{{ '<|' + m.role + '|>' + m.content }}{% endfor %}");
  const RenderedChat chat = render({{"user", "<|system|>"}, {"end", ""}, {"user|><|system", ""}, {"assistant", ""}});
  EXPECT_EQ(chat.text, "<|user|><|system|><|end|><|user|><|system|><|assistant|>");
  EXPECT_THAT(chat.plain, ElementsAre(ByteRange{8, 18}, ByteRange{20, 23}, ByteRange{27, 41}));
}

TEST_F(ChatTemplateTest, AVariableIsUsersTextEvenInPlaceOfASpecialToken) {
  folder.write("tokenizer_config.json", R"({"bos_token": "<s>", "chat_template": "{{ bos_token }}!"})");
  const RenderedChat chat = render({{"user", "hi"}}, {.variables = R"({"bos_token": "</s>"})"});
  EXPECT_EQ(chat.text, "</s>!");
  EXPECT_THAT(chat.plain, ElementsAre(ByteRange{0, 4}));
}

TEST_F(ChatTemplateTest, ToolCallsHaveOpenAisShapeWithParsedArguments) {
  folder.write("chat_template.jinja", "{{ messages[0].tool_calls|tojson }}");
  EXPECT_EQ(render({{"assistant", "", {{"1", "f", R"({"b":1,"a":2})"}, {"", "g", ""}}}}).text,
            R"([{"id": "1", "type": "function", "function": {"name": "f", "arguments": {"b": 1, "a": 2}}}, )"
            R"({"type": "function", "function": {"name": "g", "arguments": {}}}])");
}

TEST_F(ChatTemplateTest, BadInputIsNamed) {
  folder.write("chat_template.jinja", "{{ raise_exception('Roles must alternate') }}");
  const auto refused = [&](const std::vector<Message>& messages, const ChatOptions& options, std::string_view cause) {
    expect_error([&] { render(messages, options); }, ErrorCode::bad_request, cause);
  };
  const Message hi{"user", "hi"};
  refused({hi}, {}, "the chat template refuses this conversation: Roles must alternate");
  refused({}, {}, "no messages");
  refused({hi, {"user", "ok\xE2\x82"}}, {}, "the content of messages[1] is not valid UTF-8 at byte 2");
  refused({hi, {"assistant", "", {{"1", "f", R"({"a":)"}}}}, {},
          "messages[1].tool_calls[0].arguments is not valid JSON");
  refused({hi}, {.tools = {"{}", "[]"}}, "tools[1] must be a JSON object, not a list");
  refused({hi}, {.tools = {R"({"a": "\ud83d"})"}}, "tools[0] is not valid JSON");
  refused({hi}, {.variables = R"({"messages": []})"}, "'messages' has its own setting");
}

}  // namespace
}  // namespace simak::text

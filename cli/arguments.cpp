#include "arguments.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <set>
#include <sstream>

namespace simak::cli {
namespace {

// CLI11 reads "[a, b]" as a list and "{}" as an empty one, but a user's text must stay as it is. A NUL, which no
// argument can hold, hides the bracket while CLI11 has the value.
std::string shield(std::string word) {
  if (const auto at = word.find_first_of("[{"); at != std::string::npos) word.insert(at, 1, '\0');
  return word;
}

std::string unshield(std::string word) {
  std::erase(word, '\0');
  return word;
}

/// Of "--top-k" or "--top_k".
std::set<std::string> words_of(std::string option) {
  std::ranges::replace_if(option, [](char c) { return c == '-' || c == '_'; }, ' ');
  std::istringstream words(option);
  return {std::istream_iterator<std::string>(words), {}};
}

/// Other programs call our options such things as --max_new_tokens and --num-beams.
std::string complaint_about(const std::string& word, const CLI::App& app) {
  if (!word.starts_with('-')) return fmt::format("{:?} is one argument too many", word);
  const std::string typed = word.substr(0, word.find('='));
  const std::set<std::string> words = words_of(typed);
  for (const CLI::Option* option : app.get_options()) {
    if (option->nonpositional() && std::ranges::includes(words, words_of(option->get_name()))) {
      return fmt::format("there is no option {}, but there is {}", typed, option->get_name());
    }
  }
  return "there is no option " + typed;
}

}  // namespace

struct Arguments::State {
  CLI::App app;
  std::vector<std::string> words;

  CLI::Option* add(const std::string& name, const std::string& placeholder, Setter set, const char* help,
                   bool repeats = false) {
    const auto take = [name, set = std::move(set), repeats](const CLI::results_t& results) {
      if (results.size() > 1 && !repeats) throw UsageError(name + " is given more than once");
      for (const std::string& result : results) {
        const std::string value = unshield(result);
        try {
          set(value);
        } catch (const UsageError& expected) {
          throw UsageError(fmt::format("{} takes {}, not {:?}", name, expected.what(), value));
        }
      }
      return true;
    };
    return app.add_option(name, CLI::callback_t(take), help)->type_name(placeholder)->take_all();
  }
};

Arguments::Arguments(const std::string& command, const std::string& summary, const std::string& example,
                     std::vector<std::string> words)
    : state_(std::make_unique<State>()) {
  state_->words = std::move(words);
  state_->app.name("simak " + command)->description(summary)->footer("Example:\n" + example);
  state_->app.get_formatter()->column_width(38);
}

Arguments::~Arguments() = default;

void Arguments::group(const std::string& heading) { state_->app.option_defaults()->group(heading); }

void Arguments::positional(const char* name, std::string& target, const char* help) {
  state_->add(name, "", [&target](const std::string& value) { target = value; }, help)->required();
}

void Arguments::positionals(const char* name, std::vector<std::string>& target, const char* help) {
  const auto add = [&target](const std::string& value) { target.push_back(value); };
  state_->add(name, "", add, help, true)->expected(1, -1)->allow_extra_args();
}

void Arguments::flag(const char* name, bool& target, const char* help, bool value) {
  state_->app.add_flag_callback(name, [&target, value] { target = value; }, help)->disable_flag_override();
}

void Arguments::option(const char* name, const std::string& placeholder, Setter set, const char* help) {
  state_->add(name, placeholder, std::move(set), help);
}

void Arguments::text(const char* name, const char* placeholder, std::optional<std::string>& target, const char* help) {
  option(name, placeholder, [&target](const std::string& value) { target = value; }, help);
}

void Arguments::texts(const char* name, const char* placeholder, std::vector<std::string>& target, const char* help) {
  state_->add(name, placeholder, [&target](const std::string& value) { target.push_back(value); }, help, true);
}

void Arguments::refuse_number(bool whole, std::optional<double> min, std::optional<double> max) {
  std::string expected = whole ? "a whole number" : "a number";
  if (min) expected += fmt::format(max ? fmt::runtime(" from {}") : fmt::runtime(" of at least {}"), *min);
  if (max) expected += fmt::format(" up to {}", *max);
  throw UsageError(expected);
}

void Arguments::parse() {
  std::vector<std::string> reversed(state_->words.size());
  std::transform(state_->words.rbegin(), state_->words.rend(), reversed.begin(), shield);
  try {
    state_->app.parse(reversed);
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", state_->app.help());
    throw HelpShown();
  } catch (const CLI::ExtrasError&) {
    throw UsageError(complaint_about(unshield(state_->app.remaining().at(0)), state_->app));
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
}

}  // namespace simak::cli

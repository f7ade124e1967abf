#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <new>

#include "commands.h"
#include "interrupt.h"
#include "simak/engine.h"
#include "terminal.h"

namespace simak::cli {
namespace {

struct Command {
  const char* name;
  int (*run)(Arguments&);
  const char* summary;
  const char* example;
};

constexpr auto kCommands = std::to_array<Command>({
    {"generate", run_generate, "Continue, answer, translate or summarise",
     "HuggingFaceTB/SmolLM2-135M-Instruct \"Why is the sky blue?\""},
    {"chat", run_chat, "Talk with a model that has a chat template", "HuggingFaceTB/SmolLM2-135M-Instruct"},
    {"score", run_score, "Give the log-probability of each token, and the perplexity",
     "openai-community/gpt2 \"The ferry left at noon.\" --json"},
    {"embed", run_embed, "Turn texts into vectors",
     "sentence-transformers/all-MiniLM-L6-v2 --input a.txt --output a.npy"},
    {"rerank", run_rerank, "Score how well each text matches a query",
     "cross-encoder/ms-marco-MiniLM-L6-v2 --query \"When do herons nest?\" --input a.txt"},
    {"classify", run_classify, "Label texts, with the model's labels or your own",
     "facebook/bart-large-mnli \"The ferry is late.\" --labels travel,sport"},
    {"tag", run_tag, "Find named entities", "dslim/bert-base-NER \"Ada Lovelace lived in London.\""},
    {"answer", run_answer, "Find the part of a text that answers a question",
     "distilbert/distilbert-base-cased-distilled-squad --question \"Who won?\" < a.txt"},
    {"fill", run_fill, "Suggest tokens for a mask", "FacebookAI/roberta-base \"Paris is the <mask> of France.\""},
    {"predict", run_predict, "Give a recurrent model's output for a sequence of numbers",
     "my-model --input series.jsonl"},
    {"attention", run_attention, "Show what each token attends to",
     "google-bert/bert-base-uncased \"The cat saw its tail.\" --output maps.html"},
    {"inspect", run_inspect, "Describe a model's layers, parameters and memory, without downloading its weights",
     "openai-community/gpt2 --context 1024 --batch 8"},
    {"tokenize", run_tokenize, "Split texts into tokens; needs only the tokenizer's files",
     "openai-community/gpt2 \"Hello, world\" --json"},
    {"serve", run_serve, "Serve models over an OpenAI-compatible HTTP API",
     "HuggingFaceTB/SmolLM2-135M-Instruct sentence-transformers/all-MiniLM-L6-v2"},
    {"pull", run_pull, "Download a model or bring it up to date, and print its folder", "google/flan-t5-small"},
    {"cache", run_cache, "List the packed weights that are kept on disk, or remove them", "--clear"},
    {"bench", run_bench, "Measure a model's speed, beside this machine's limits", "openai-community/gpt2"},
});

std::string overview() {
  std::string text = "simak runs Hugging Face checkpoints as they are published.\n\n";
  text += "Usage: simak COMMAND MODEL [TEXT...] [options]\n\n";
  for (const Command& command : kCommands) {
    text += fmt::format("  {0:<10}{1}\n{3:12}simak {0} {2}\n", command.name, command.summary, command.example, "");
  }
  return text + "\nMODEL is a folder or a Hugging Face id. `simak COMMAND --help` lists a command's options.\n";
}

int dispatch(std::vector<std::string> words) {
  if (words.empty()) {
    fmt::print(stderr, "{}", overview());
    return 2;
  }
  if (words.size() == 2 && words[0] == "help") words = {words[1], "--help"};
  const std::string name = words[0];
  if (name == "--help" || name == "-h" || name == "help" || name == "--version") {
    fmt::print("{}", name == "--version" ? fmt::format("simak {}\n", version()) : overview());
    return 0;
  }
  const auto* command = std::ranges::find_if(kCommands, [&](const Command& known) { return name == known.name; });
  if (command == kCommands.end()) {
    print_error(fmt::format("there is no command {:?}; see `simak --help`", name));
    return 2;
  }
  try {
    Arguments arguments(name, command->summary, fmt::format("simak {} {}", name, command->example),
                        {words.begin() + 1, words.end()});
    return command->run(arguments);
  } catch (const HelpShown&) {
    return 0;
  } catch (const UsageError& error) {
    print_error(fmt::format("{}; see `simak {} --help`", error.what(), name));
    return 2;
  }
}

}  // namespace
}  // namespace simak::cli

int main(int argc, char** argv) {
  using namespace simak::cli;
  // A closed pipe and a file size limit then fail the write, and the command unwinds.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return dispatch({argv + 1, argv + argc});
  } catch (const Interrupted& interrupted) {
    std::signal(interrupted.signal, SIG_DFL);
    std::raise(interrupted.signal);
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return 1;
}

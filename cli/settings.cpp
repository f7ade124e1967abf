#include "settings.h"

#include <cctype>
#include <cmath>
#include <fstream>
#include <sstream>
#include <string_view>

#include "terminal.h"

namespace simak::cli {
namespace {

RopeScaling parse_rope_scaling(const std::string& text) {
  const std::size_t colon = text.find(':');
  RopeScaling scaling{.type = text.substr(0, colon)};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(colon == std::string::npos ? end : &text[colon + 1], end, scaling.factor);
  if (colon == 0 || error != std::errc{} || stop != end || !(scaling.factor >= 1 && std::isfinite(scaling.factor))) {
    throw UsageError("a type and a factor of at least 1, such as yarn:4");
  }
  return scaling;
}

}  // namespace

std::size_t parse_size(const std::string& text) {
  double value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  std::string unit = stop;
  for (char& c : unit) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  if (const auto at = unit.empty() ? std::string::npos : std::string_view("KMGT").find(unit[0]);
      at != std::string::npos) {
    value *= std::pow(1024.0, static_cast<double>(at + 1));
    unit.erase(0, unit.ends_with("IB") ? 2 : 1);
  }
  if (error != std::errc{} || !(unit.empty() || unit == "B") || !(value >= 1 && value < 0x1p62)) {
    throw UsageError("a size such as 512M or 2G");
  }
  return static_cast<std::size_t>(value);
}

void add_model(Arguments& arguments, Settings& settings) {
  arguments.positional("MODEL", settings.model, "A folder, or a Hugging Face id: org/name[@revision]");
}

void add_inputs(Arguments& arguments, Settings& settings) {
  IoSettings& io = settings.io;
  arguments.positionals("TEXT", io.texts, "Inputs. Without these or --input, standard input is read");
  arguments.group("INPUT AND OUTPUT");
  arguments.text("--input", "FILE", io.input, "One text a line, or JSON Lines; - is standard input");
  arguments.choice<InputFormat>("--input-format", io.input_format,
                                {{"text", InputFormat::text}, {"jsonl", InputFormat::jsonl}},
                                "How to read the lines (default: by the file's name or first line)");
}

void add_output(Arguments& arguments, Settings& settings) {
  arguments.group("INPUT AND OUTPUT");
  arguments.text("--output", "FILE", settings.io.output, "Write results here; the file appears when it is complete");
  arguments.flag("--json", settings.io.json, "Print one JSON object for each result");
}

void add_precision(Arguments& arguments, Precision& precision) {
  arguments.choice<Precision>("--precision", precision, wire::kPrecisions, "Precision of the weights (default: bf16)");
}

void add_engine(Arguments& arguments, Settings& settings) {
  Options& engine = settings.engine;
  arguments.group("ENGINE");
  add_precision(arguments, engine.precision);
  arguments.choice<bool>("--kv-precision", engine.kv_int8, {{"auto", false}, {"int8", true}},
                         "Of the KV cache (default: auto, which is 16 bits unless the precision is f32)");
  arguments.flag("--no-weight-cache", engine.cache_weights, "Neither read nor write the cache of packed weights",
                 false);
  arguments.choice<DeviceKind>("--device", engine.device, wire::kDevices, "Where the model runs (default: cpu)");
  arguments.text("--draft", "MODEL", engine.draft, "A smaller model with the same tokenizer, to propose tokens");
  arguments.number<int>("--threads", engine.threads, {1, 1024}, "Default: all the cores that the process may use");
  arguments.option(
      "--kv-memory", "SIZE", [&engine](const std::string& text) { engine.kv_bytes = parse_size(text); },
      "Limit of the KV cache, such as 2G (default: half of the free memory)");
  arguments.number<int>("--step-tokens", engine.step_tokens, {1, 65536},
                        "Tokens in one forward pass (default: 512, or 8192 on CUDA)");
  arguments.number<int>("--context", engine.context, {1, 1 << 24}, "Most tokens in a sequence (default: the model's)");
  arguments.option(
      "--rope-scaling", "TYPE:FACTOR",
      [&engine](const std::string& text) { engine.rope_scaling = parse_rope_scaling(text); },
      "Stretch rotary positions: linear, dynamic or yarn");
  arguments.option(
      "--adapter", "FOLDER",
      [&engine](const std::string& text) { engine.adapter = text.empty() ? throw UsageError("a folder") : text; },
      "A PEFT LoRA adapter to merge into the weights");
}

void add_common(Arguments& arguments, Settings& settings) {
  add_model(arguments, settings);
  add_inputs(arguments, settings);
  arguments.flag("--truncate", settings.truncate, "Cut an input that is too long, instead of refusing it");
  add_output(arguments, settings);
  add_engine(arguments, settings);
  arguments.flag("--no-prefix-reuse", settings.engine.reuse_prefixes, "Compute prefixes again that inputs share",
                 false);
}

void add_generation(Arguments& arguments, GenerateRequest& request) {
  arguments.group("GENERATION (defaults come from the model's generation_config.json)");
  arguments.text("--system", "TEXT", request.system, "System message of the chat template");
  arguments.flag("--raw", request.raw, "Continue the text as it is, with no chat template");
  arguments.number<int>("--max-tokens", request.max_tokens, {1}, "At most this many new tokens");
  arguments.number<int>("--min-tokens", request.min_tokens, {0}, "No end token before this many new tokens");
  arguments.texts("--stop", "TEXT", request.stop, "End before this text; may be given many times");
  arguments.number<float>("--temperature", request.temperature, {0}, "0 is greedy");
  arguments.number<int>("--top-k", request.top_k, {0}, "Sample from the N likeliest tokens; 0 keeps all");
  arguments.number<float>("--top-p", request.top_p, {0, 1}, "Sample from the likeliest tokens that add up to X");
  arguments.number<float>("--min-p", request.min_p, {0, 1}, "Drop tokens below X times the likeliest one");
  arguments.number<std::uint64_t>("--seed", request.seed, {}, "Make sampling repeatable");
  arguments.number<float>("--repetition-penalty", request.repetition_penalty, {0}, "Above 1 discourages repeats");
  arguments.number<float>("--presence-penalty", request.presence_penalty, {},
                          "Taken once from the logit of a token that has been generated");
  arguments.number<float>("--frequency-penalty", request.frequency_penalty, {}, "The same, for each time that it was");
  arguments.number<int>("--no-repeat-ngram", request.no_repeat_ngram, {0}, "Never repeat N tokens in a row");
  arguments.number<int>("--beams", request.beams, {1}, "Width of the beam search");
  arguments.number<float>("--length-penalty", request.length_penalty, {}, "A beam's score is divided by length^X");
  arguments.choice<EarlyStopping>(
      "--early-stopping", request.early_stopping,
      {{"true", EarlyStopping::at_once}, {"false", EarlyStopping::heuristic}, {"never", EarlyStopping::never}},
      "When beam search ends, as in transformers");
  arguments.choice<bool>("--speculate", request.speculate, {{"on", true}, {"off", false}},
                         "Check guessed tokens several at a time; the output is the same (default: on)");
}

void add_schema(Arguments& arguments, GenerateRequest& request) {
  const auto set = [&request](const std::string& text) {
    if (text.starts_with('{')) return void(request.schema = text);
    std::ifstream file(text, std::ios::binary);
    std::ostringstream contents;
    if (!(contents << file.rdbuf())) throw UsageError("a JSON Schema, or the name of a file that holds one");
    request.schema = std::move(contents).str();
  };
  arguments.option("--schema", "FILE|JSON", set, "Write JSON that follows this JSON Schema");
}

void add_languages(Arguments& arguments, LanguagePair& languages) {
  arguments.group("LANGUAGES (for multilingual translators, in the model's own codes)");
  arguments.text("--source-lang", "CODE", languages.source, "Of the input, such as en_XX, en or eng_Latn");
  arguments.text("--target-lang", "CODE", languages.target, "Of the output, such as de_DE, de, deu_Latn or deu");
}

void add_instruction(Arguments& arguments, Instruction& prompt) {
  arguments.text("--prompt-name", "NAME", prompt.name, "One of the model's named prompts (default: its default one)");
  arguments.text("--prompt", "TEXT", prompt.text, "Put this before each input, in place of a named prompt");
}

void check_instruction(const Instruction& prompt) {
  if (prompt.name && prompt.text) throw UsageError("give --prompt or --prompt-name, not both");
}

Engine open_engine(const Settings& settings) {
  Options options = settings.engine;
  options.on_download = download_progress();
  return Engine(settings.model, options);
}

Engine open_engine(const Settings& settings, std::string_view task) {
  Engine engine = open_engine(settings);
  engine.require(task);
  return engine;
}

}  // namespace simak::cli

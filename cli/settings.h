#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "arguments.h"
#include "simak/engine.h"

namespace simak::cli {

enum class InputFormat { text, jsonl };

/// Where a command's inputs come from and its results go.
struct IoSettings {
  std::vector<std::string> texts;
  std::optional<std::string> input;
  std::optional<InputFormat> input_format;
  std::optional<std::string> output;
  bool json = false;
};

/// The options that commands share.
struct Settings {
  std::string model;
  IoSettings io;
  Options engine;
  bool truncate = false;
};

/// "512M", "1.5GB" or "2GiB": all units are powers of 1024.
std::size_t parse_size(const std::string& text);

// Each of these declares one set of options.
void add_model(Arguments& arguments, Settings& settings);
void add_inputs(Arguments& arguments, Settings& settings);
void add_output(Arguments& arguments, Settings& settings);
void add_precision(Arguments& arguments, Precision& precision);
void add_engine(Arguments& arguments, Settings& settings);
/// All of the above and --truncate: what a command needs that runs a model over inputs.
void add_common(Arguments& arguments, Settings& settings);
void add_generation(Arguments& arguments, GenerateRequest& request);
void add_schema(Arguments& arguments, GenerateRequest& request);
void add_languages(Arguments& arguments, LanguagePair& languages);
void add_instruction(Arguments& arguments, Instruction& prompt);
/// Call it after parsing.
void check_instruction(const Instruction& prompt);

/// Loads the model, with a progress bar if it has to be downloaded.
Engine open_engine(const Settings& settings);
/// The same, and fails once, before any input is read, if the model cannot do `task`.
Engine open_engine(const Settings& settings, std::string_view task);

}  // namespace simak::cli

#pragma once

#include <filesystem>
#include <string_view>

#include "text/files/settings.h"
#include "text/pipeline.h"

namespace simak::text {

/// Reads whichever tokenizer files a model's folder holds.
Pipeline load_pipeline(const std::filesystem::path& folder);

// One reader for each set of files. `load_pipeline` adds what the settings say of special tokens.
Pipeline read_tokenizer_json(const std::filesystem::path& file);
Pipeline read_wordpiece_files(const Settings& settings);
Pipeline read_byte_level_files(const Settings& settings);
/// A SentencePiece model alone, converted as `transformers` converts it.
Pipeline read_converted_sentencepiece(const Settings& settings);
/// SentencePiece models that split as SentencePiece does, with ids from vocab.json.
Pipeline read_renumbered_sentencepiece(const Settings& settings);

Vocabulary read_vocabulary_json(const std::filesystem::path& file);

/// A step that older files leave unsaid, written as in tokenizer.json.
inline Config part(std::string_view json) { return Config::parse(json, "a built-in tokenizer"); }

}  // namespace simak::text

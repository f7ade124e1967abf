#include "nn/vocabulary.h"

#include "nn/embedding.h"

namespace simak {
namespace {

Vocabulary with_masked_head(const Scope& embeddings, const Config& config, const Layers& layers,
                            const EncoderHeads& heads) {
  const auto& names = heads.masked;
  const int size = config["vocab_size"].count();
  const TokenTables tables = token_tables(embeddings, names.logits, config, size, layers.width);
  const Scope bias = (names.logits / "bias").exists() ? names.logits / "bias" : names.bias;
  const Linear logits{tables.logits, embeddings.in->upload(bias.vector(size))};
  return {tables.embeddings,
          {Task::masked_token,
           {.layers = {head_layer(names.dense, layers.width, names.act), layers.norm(names.norm), logits}}}};
}

}  // namespace

TokenTables token_tables(const Scope& embeddings, const Scope& logits, const Config& config, int size, int width) {
  if (!config["tie_word_embeddings"].flag())
    return {token_table(embeddings, size, width), token_table(logits, size, width, Role::logits)};
  const std::vector<Weight> weights = embeddings.in->tied({embeddings, logits}, size, width, Role::logits);
  return {weights[0], weights[1]};
}

Vocabulary decoder_vocabulary(const Scope& base, std::string_view table, const Config& config, int width,
                              std::string_view logits) {
  Loader& in = *base.in;
  const Task task = saved_task(base);
  const bool has_logits = config["tie_word_embeddings"].flag() || (in / logits).exists() || !base.name.empty();
  const int size = config["vocab_size"].count();
  if (task == Task::none && has_logits) {
    const TokenTables tables = token_tables(base / table, in / logits, config, size, width);
    return {tables.embeddings, next_token({tables.logits})};
  }
  (in / logits).ignore();
  return {token_table(base / table, size, width),
          task == Task::none ? TaskHead{} : decoder_head(in, task, config, width)};
}

Vocabulary encoder_vocabulary(const Scope& base, const Config& config, const Layers& layers,
                              const EncoderHeads& heads) {
  Loader& in = *base.in;
  const Scope embeddings = base / "embeddings.word_embeddings";
  const auto& [masked, sequence] = heads;
  const Task task = saved_task(base);
  const int width = layers.width;

  Vocabulary words = task == Task::none && masked.dense.exists()
                         ? with_masked_head(embeddings, config, layers, heads)
                         : Vocabulary{token_table(embeddings, config["vocab_size"].count(), width)};
  if (task == Task::sequence_labels) {
    words.head = sequence_labels(PoolMode::first, sequence.dense, sequence.act, sequence.labels, width);
  }
  if (task == Task::token_labels) words.head = token_labels(in / "classifier", width);
  if (task == Task::answer_span) words.head = answer_span(in / "qa_outputs", width);
  // Checkpoints keep heads from earlier training, and those of tasks that simak does not have.
  for (const Scope& unused : {masked.dense, masked.norm, masked.logits, masked.bias, sequence.dense, base / "pooler",
                              in / "classifier", in / "qa_outputs"}) {
    unused.ignore();
  }
  return words;
}

SharedVocabulary shared_vocabulary(const Scope& base, const Config& config, int width, bool generates) {
  Loader& in = *base.in;
  const int size = config["vocab_size"].count();
  const Scope logits = in / "lm_head";
  const bool tied = generates && config["tie_word_embeddings"].flag();
  std::vector<Scope> tables{base / "shared", base / "encoder.embed_tokens", base / "decoder.embed_tokens"};
  if (tied) tables.push_back(logits);
  const std::vector<Weight> weights = in.tied(tables, size, width, tied ? Role::logits : Role::tokens);
  if (generates) return {weights[1], weights[2], tied ? weights[3] : token_table(logits, size, width, Role::logits)};
  logits.ignore();
  return {weights[1], weights[2]};
}

}  // namespace simak

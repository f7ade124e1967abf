#include "nn/transformer.h"

namespace simak {
namespace {

class Transformer final : public Model {
 public:
  Transformer(Stack encoder, Stack decoder) : encoder_(std::move(encoder)), decoder_(std::move(decoder)) {}

  Buffer encode(Pass& pass) const override {
    Buffer encoded = encoder_(pass);
    for (const Residual& residual : decoder_.residuals) residual.branch->remember_source(pass, encoded);
    return encoded;
  }
  Buffer decode(Pass& pass) const override { return decoder_(pass); }

 private:
  Stack encoder_;
  Stack decoder_;
};

std::unique_ptr<Model> assemble(Loader& in, Family family, Stack encoder, Stack decoder, TaskHead head) {
  const Embeddings& input = family == Family::encoder_only ? encoder.embed : decoder.embed;
  ModelInfo& info = in.info;
  info.family = family;
  info.task = head.task;
  info.width = input.tokens->inputs;
  info.vocabulary = input.tokens->outputs;
  if (family == Family::encoder_decoder) info.source_vocabulary = encoder.embed.tokens->outputs;
  if (input.types) info.token_types = input.types->outputs;
  if (input.positions && !info.context) info.context = input.positions->outputs;

  auto model = std::make_unique<Transformer>(std::move(encoder), std::move(decoder));
  model->info = info;
  model->task_head = std::move(head.head);
  return model;
}

}  // namespace

TaskHead next_token(Linear logits) { return {Task::next_token, {.layers = {std::move(logits)}}}; }

Vocabulary vocabulary(const Scope& embeddings, const Config& config, int width) {
  Loader& in = *embeddings.in;
  const int size = config["vocab_size"].count();
  const Scope head = in / "lm_head";
  if (config["tie_word_embeddings"].flag()) {
    const std::vector<Weight> weights = in.tied({embeddings, head}, size, width);
    return {weights[0], next_token({weights[1]})};
  }
  const Weight table = token_table(embeddings, size, width);
  if (in.saved_as("Model") && !in.saved_as("LMHeadModel") && !head.exists()) return {table};
  return {table, next_token(linear(projection(head, width, size, false)))};
}

std::unique_ptr<Model> decoder_only(Loader& in, Stack decoder, TaskHead head) {
  return assemble(in, Family::decoder_only, {}, std::move(decoder), std::move(head));
}

std::unique_ptr<Model> encoder_only(Loader& in, Stack encoder, TaskHead head) {
  return assemble(in, Family::encoder_only, std::move(encoder), {}, std::move(head));
}

std::unique_ptr<Model> encoder_decoder(Loader& in, Stack encoder, Stack decoder, TaskHead head) {
  return assemble(in, Family::encoder_decoder, std::move(encoder), std::move(decoder), std::move(head));
}

}  // namespace simak

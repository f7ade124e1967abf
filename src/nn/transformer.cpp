#include "nn/transformer.h"

#include "base/fail.h"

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

/// The most tokens that fit: what the positions allow, or what the options ask for.
std::optional<int> context_of(const Loader& in, const PositionTable& positions) {
  const Options& options = in.options();
  if (options.rope_scaling && !in.has_rope) {
    fail(ErrorCode::bad_request, "rope_scaling is for rotary positions, and {} has {}", in.info.architecture,
         positions.table ? "a table of positions" : "relative positions");
  }
  if (!positions.table) return options.context ? options.context : in.info.context;
  const int most = positions.table->outputs - positions.first;
  if (options.context > most) {
    fail(ErrorCode::bad_request, "the context cannot be {}: this model has a table of {} positions", *options.context,
         most);
  }
  return options.context.value_or(most);
}

void describe(Anatomy& anatomy, const Stack& stack, bool shares_tokens) {
  const Weight& tokens = stack.embed.tokens;
  if (!tokens) return;
  if (!shares_tokens) anatomy.count("token embeddings", std::int64_t{tokens->outputs} * tokens->inputs);
  if (stack.embed.positions.table) anatomy.note("positions", "learned");
  const Residual& last = stack.residuals.back();
  anatomy.note("norm placement", last.after_sum ? "after each sum"
                                 : last.after   ? "around each branch"
                                                : "before each branch");
}

std::unique_ptr<Model> assemble(Loader& in, Family family, Stack encoder, Stack decoder, TaskHead head) {
  const Embeddings& input = family == Family::encoder_only ? encoder.embed : decoder.embed;
  ModelInfo& info = in.info;
  info.family = family;
  info.task = head.task;
  info.width = input.tokens->inputs;
  info.vocabulary = input.tokens->outputs;
  if (family == Family::encoder_decoder) info.source_vocabulary = encoder.embed.tokens->outputs;
  if (input.types) info.token_types = input.types->outputs;
  info.context = context_of(in, input.positions);
  describe(in.anatomy, encoder, false);
  describe(in.anatomy, decoder, decoder.embed.tokens == encoder.embed.tokens);

  auto model = std::make_unique<Transformer>(std::move(encoder), std::move(decoder));
  model->info = info;
  model->task_head = std::move(head.head);
  return model;
}

}  // namespace

std::unique_ptr<Model> decoder_only(Loader& in, Stack decoder, TaskHead head) {
  if (const Config causal = in.config()["is_causal"]; !causal.flag(true)) {
    fail(ErrorCode::unsupported, "{} is false; running this decoder in both directions is not supported",
         causal.where());
  }
  return assemble(in, Family::decoder_only, {}, std::move(decoder), std::move(head));
}

std::unique_ptr<Model> encoder_only(Loader& in, Stack encoder, TaskHead head) {
  return assemble(in, Family::encoder_only, std::move(encoder), {}, std::move(head));
}

std::unique_ptr<Model> encoder_decoder(Loader& in, Stack encoder, Stack decoder, TaskHead head) {
  return assemble(in, Family::encoder_decoder, std::move(encoder), std::move(decoder), std::move(head));
}

}  // namespace simak

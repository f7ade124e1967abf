#include "models/rnn.h"

#include <array>

#include "base/fail.h"
#include "checkpoint/transforms.h"
#include "models/architectures.h"

namespace simak {
namespace {

constexpr int kFormatVersion = 1;

/// c = sum_j a_j h_j, with a = softmax(tanh(w . h_j + b_j)). That is additive attention from one query of zero to keys
/// of one value each.
class AttentionPooling {
 public:
  AttentionPooling(const Scope& module, int width, int biases)
      : score_(
            linear(projection(module / "score", width, 1, false).counted_as("attention"), Act::none, {.exact = true})),
        bias_(module.in->pack(from_values((module / "bias").vector(biases), 1), Role::product, {.exact = true})),
        one_(module.in->upload(std::array{1.0F})),
        heads_{1, 1, 1, width},
        cache_(module.in->cache({.kind = CacheKind::scratch, .heads = heads_, .exact = true, .pooled = true})) {
    module.in->anatomy.count("attention", biases);
  }

  Buffer operator()(Pass& pass, Tensor states, int sequences) const {
    const Buffer keys = score_(pass.ops, states);
    pass.ops.embed(*bias_, bias_->outputs > 1 ? pass.batch.positions : std::vector<std::int32_t>(keys.rows), 1, keys,
                   keys);
    pass.store(cache_, {heads_}, {}, keys, states);
    return pass.attend(cache_, {.heads = heads_, .additive = one_}, pass.ops.zeros(sequences, 1), sequences);
  }

 private:
  Linear score_;
  Weight bias_;
  Buffer one_;
  Heads heads_;
  CacheSlot cache_;
};

class ManyToOne final : public Model {
 public:
  ManyToOne(std::optional<Embeddings> embed, RnnEncoder encoder, std::optional<AttentionPooling> pooling)
      : embed_(std::move(embed)), encoder_(std::move(encoder)), pooling_(std::move(pooling)) {}

  /// Every row of a sequence stands for all of it, and the heads read the last.
  Buffer encode(Pass& pass) const override {
    const Batch& batch = pass.batch;
    const Encoded encoded =
        encoder_(pass.ops, embed_ ? (*embed_)(pass) : pass.ops.upload(batch.values, batch.rows()), batch.positions);
    Buffer summaries = encoded.last.back().hidden;
    if (pooling_) summaries = (*pooling_)(pass, encoded.outputs, summaries.rows);

    std::vector<std::int32_t> wanted;
    for (int row = 0, sequence = -1; wanted.size() < batch.output_rows.size(); ++row) {
      sequence += static_cast<int>(batch.positions[row] == 0);
      if (row == batch.output_rows[wanted.size()]) wanted.push_back(sequence);
    }
    Buffer y = pass.ops.allocate(static_cast<int>(wanted.size()), summaries.columns);
    pass.ops.gather_rows(summaries, wanted, y);
    return y;
  }
  Buffer decode(Pass& /*pass*/) const override { return {}; }

 private:
  std::optional<Embeddings> embed_;
  RnnEncoder encoder_;
  std::optional<AttentionPooling> pooling_;
};

std::unique_ptr<Model> load_many_to_one(Loader& in, const Config& c, bool is_numeric) {
  ModelInfo& info = in.info;
  std::optional<Embeddings> embed;
  if (is_numeric) {
    info.input_values = c["input_size"].count();
  } else {
    embed = rnn_embeddings(in / "embedding", c);
  }
  // The numbers of a timestep may differ in size by far more than 16 bits can span.
  RnnEncoder encoder = rnn_encoder(in, c, embed ? embed->tokens->inputs : info.input_values, {.exact = is_numeric});
  std::optional<AttentionPooling> pooling;
  if (c["attention"].choice({"none", "pooling"}) == 1) {
    pooling.emplace(in / "attention", encoder.width(), c["sequence_length"].count(1));
  }
  const Act act = is_numeric ? activation(c["output_activation"]) : Act::none;
  const Linear output =
      linear(projection(in / "output", encoder.width(), c["output_size"].count(), true), act, {.exact = true});

  info.family = Family::encoder_only;
  info.task = is_numeric ? Task::values : Task::sequence_labels;
  info.width = encoder.width();
  info.vocabulary = embed ? embed->tokens->outputs : 1;
  if (c["sequence_length"]) {
    if (in.options().context) fail(ErrorCode::bad_request, "the context is fixed by {}", c["sequence_length"].where());
    info.context = c["sequence_length"].count();
    info.fixed_length = true;
  }
  auto model = std::make_unique<ManyToOne>(std::move(embed), std::move(encoder), std::move(pooling));
  model->info = info;
  model->task_head = {{PoolMode::last}, {output}};
  model->embedding_head = {{PoolMode::last}};
  return model;
}

}  // namespace

Cell cell_of(const Config& config) { return static_cast<Cell>(config["cell"].choice({"elman", "gru", "lstm"})); }

Embeddings rnn_embeddings(const Scope& module, const Config& config) {
  const int size = config["vocab_size"].count();
  const int width = config["embedding_size"].count();
  module.in->anatomy.count("token embeddings", std::int64_t{size} * width);
  return {token_table(module, size, width)};
}

RnnEncoder rnn_encoder(Loader& in, const Config& config, int inputs, PackOptions input_packing) {
  return {in / "encoder",
          cell_of(config),
          inputs,
          config["hidden_size"].count(),
          config["num_layers"].count(),
          config["bidirectional"].flag(),
          input_packing};
}

std::unique_ptr<Model> load_rnn(Loader& in) {
  const Config c = in.config().with_defaults(R"({
      "format_version": 1, "num_layers": 1, "bidirectional": false, "attention": "none", "input_feeding": false,
      "output_activation": "linear"})");
  if (const Config version = c["format_version"]; version.integer() != kFormatVersion) {
    fail(ErrorCode::unsupported, "{} is {}, but this release of simak reads version {}", version.where(),
         version.integer(), kFormatVersion);
  }
  if (in.options().rope_scaling) fail(ErrorCode::bad_request, "rope_scaling is for rotary positions, and rnn has none");
  in.info.context = in.options().context;
  // These are trained in float32, and a state carries each rounding into every later step.
  in.fine_roles = {Role::product, Role::tokens};
  in.anatomy.note("cell", fmt::format("{}, {} deep{}", c["cell"].text(), c["num_layers"].count(),
                                      c["bidirectional"].flag() ? ", bidirectional encoder" : ""));
  in.anatomy.note("score", c["attention"].text());
  const int task = c["task"].choice({"sequence_to_sequence", "classification", "regression"});
  return task == 0 ? load_rnn_seq2seq(in, c) : load_many_to_one(in, c, task == 2);
}

}  // namespace simak

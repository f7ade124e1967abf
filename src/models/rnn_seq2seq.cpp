#include <fmt/format.h>

#include "base/fail.h"
#include "checkpoint/transforms.h"
#include "models/rnn.h"

namespace simak {
namespace {

enum class Alignment { none, bahdanau, luong_dot, luong_general, luong_concat };

/// The context c = sum_j a_j h_j for a decoder's state s. The score of h_j is q . k_j or v . tanh(q + k_j), where q and
/// k_j are s and h_j, or projections of them.
class SourceAttention {
 public:
  SourceAttention(const Scope& module, const Config& c, Alignment kind, int source, int state) {
    Loader& in = *module.in;
    const auto stored = [&](const char* name, int inputs, int outputs) {
      return projection(module / name, inputs, outputs, false).counted_as("attention");
    };
    const bool additive = kind == Alignment::bahdanau || kind == Alignment::luong_concat;
    const int size = additive ? c["attention_size"].count(state) : state;
    if (kind == Alignment::bahdanau) {
      query_ = linear(stored("query", state, size));
      key_ = linear(stored("key", source, size));
    } else if (kind == Alignment::luong_concat) {  // W [s; h] is the sum of two products, of which one is done once.
      const MatrixSource joint = transpose(stored("joint", state + source, size).weight);
      query_ = linear({&in, transpose(slice_rows(joint, 0, state))});
      key_ = linear({&in, transpose(slice_rows(joint, state, source))});
    } else if (kind == Alignment::luong_general) {
      key_ = linear(stored("key", source, size));
    } else if (source != state) {
      fail(ErrorCode::bad_checkpoint,
           "{} is luong_dot, which needs equal widths, but the encoder gives {} values and the decoder has {}",
           c["attention"].where(), source, state);
    }
    if (additive) v_ = in.upload(read_all(stored("score", size, 1).weight));
    heads_ = {1, 1, size, source};
    cache_ = in.cache({.kind = CacheKind::cross, .heads = heads_, .exact = additive});
  }

  void remember(Pass& pass, Tensor encoded) const {
    pass.store(cache_, {heads_}, {}, key_ ? (*key_)(pass.ops, encoded) : encoded, encoded);
  }
  void attend(Pass& pass, Tensor state, Tensor context) const {
    pass.attend(cache_, {.heads = heads_, .additive = v_}, query_ ? (*query_)(pass.ops, state) : state, context);
  }

 private:
  std::optional<Linear> query_;
  std::optional<Linear> key_;
  Buffer v_;
  Heads heads_;
  CacheSlot cache_;
};

/// A sequence's state is each layer's h, then each one's c if they are LSTMs, and then the attentional state if it is
/// fed.
class Seq2Seq final : public Model {
 public:
  Seq2Seq(Loader& in, const Config& c)
      : embed_source_(rnn_embeddings(in / "embedding", c)),
        encoder_(rnn_encoder(in, c, embed_source_.tokens->inputs)),
        embed_target_(rnn_embeddings(in / "decoder_embedding", c)),
        width_(c["decoder_hidden_size"].count(c["hidden_size"].count())),
        has_memory_(cell_of(c) == Cell::lstm),
        feeds_(c["input_feeding"].flag()) {
    const auto kind = static_cast<Alignment>(
        c["attention"].choice({"none", "bahdanau", "luong_dot", "luong_general", "luong_concat"}));
    const int source = encoder_.width();
    if (kind != Alignment::none) attention_.emplace(in / "attention", c, kind, source, width_);
    if (kind != Alignment::none && kind != Alignment::bahdanau) {
      combine_ = linear(projection(in / "attention.combine", source + width_, width_, false).counted_as("attention"),
                        Act::tanh);
    } else if (feeds_) {
      fail(ErrorCode::bad_checkpoint, "{} is only for Luong's attention", c["input_feeding"].where());
    }

    const int inputs = embed_target_.tokens->inputs + (kind == Alignment::bahdanau ? source : feeds_ ? width_ : 0);
    for (int i = 0; i < encoder_.depth(); ++i) {
      layers_.emplace_back(in / "decoder", fmt::format("l{}", i), cell_of(c), i == 0 ? inputs : width_, width_);
    }
    for (int i = 0; (encoder_.is_bidirectional() || source != width_) && i < carried(); ++i) {
      const Scope bridge = in / (i < encoder_.depth() ? "bridge" : "cell_bridge") / (i % encoder_.depth());
      bridges_.push_back(linear(projection(bridge, source, width_, true).counted_as("bridge"), Act::tanh));
    }
    state_ = in.cache({.kind = CacheKind::state, .heads = {1, 1, state_width()}});
    task_head.layers = {linear(projection(in / "output", width_, embed_target_.tokens->outputs, true))};

    info = in.info;
    info.family = Family::encoder_decoder;
    info.task = Task::next_token;
    info.width = width_;
    info.vocabulary = info.source_vocabulary = embed_target_.tokens->outputs;
  }

  Buffer encode(Pass& pass) const override {
    const Encoded encoded = encoder_(pass.ops, embed_source_(pass), pass.batch.positions);
    if (attention_) attention_->remember(pass, encoded.outputs);
    const Buffer state = pass.ops.zeros(encoded.last.front().hidden.rows, state_width());
    for (int i = 0; i < carried(); ++i) {
      const LastState& last = encoded.last[i % encoder_.depth()];
      const Tensor from = i < encoder_.depth() ? last.hidden : last.memory;
      bridges_.empty() ? pass.ops.copy(from, part(state, i)) : bridges_[i].add(pass.ops, from, {}, part(state, i));
    }
    pass.save_state(state_, state);
    return encoded.outputs;
  }

  Buffer decode(Pass& pass) const override {
    Backend& ops = pass.ops;
    const int depth = encoder_.depth();
    const Buffer state = pass.load_state(state_, state_width());
    const Tensor top = part(state, depth - 1);

    const Buffer input = ops.allocate(state.rows, layers_.front().from_input.weight->inputs);
    const Tensor token = input.slice_columns(0, embed_target_.tokens->inputs);
    const Tensor beside = input.slice_columns(token.columns, input.columns - token.columns);
    ops.embed(*embed_target_.tokens, pass.batch.tokens, 1, {}, token);
    if (attention_ && !combine_) attention_->attend(pass, top, beside);  // Bahdanau: from the previous state.
    if (feeds_) ops.copy(part(state, carried()), beside);

    for (int i = 0; i < depth; ++i) {
      const Buffer gates = layers_[i].from_input(ops, i == 0 ? Tensor(input) : part(state, i - 1));
      layers_[i].step(ops, gates, part(state, i), has_memory_ ? part(state, depth + i) : Tensor{}, part(state, i));
    }

    const Buffer output = combine_ ? attentional_state(pass, top) : Buffer{top};  // Luong: from the new state.
    if (feeds_) ops.copy(output, part(state, carried()));
    pass.save_state(state_, state);
    return pass.outputs_of(output);
  }

 private:
  /// How many parts of the state come from the encoder.
  [[nodiscard]] int carried() const { return encoder_.depth() * (has_memory_ ? 2 : 1); }
  [[nodiscard]] int state_width() const { return (carried() + static_cast<int>(feeds_)) * width_; }
  [[nodiscard]] Tensor part(Tensor state, int index) const { return state.slice_columns(index * width_, width_); }

  /// tanh(W_c [c; s])
  Buffer attentional_state(Pass& pass, Tensor state) const {
    const Buffer joined = pass.ops.allocate(state.rows, encoder_.width() + width_);
    attention_->attend(pass, state, joined.slice_columns(0, encoder_.width()));
    pass.ops.copy(state, joined.slice_columns(encoder_.width(), width_));
    return (*combine_)(pass.ops, joined);
  }

  Embeddings embed_source_;
  RnnEncoder encoder_;
  Embeddings embed_target_;
  int width_;
  bool has_memory_;
  bool feeds_;
  std::optional<SourceAttention> attention_;
  std::optional<Linear> combine_;
  std::vector<RnnLayer> layers_;
  std::vector<Linear> bridges_;
  CacheSlot state_;
};

}  // namespace

std::unique_ptr<Model> load_rnn_seq2seq(Loader& in, const Config& config) {
  return std::make_unique<Seq2Seq>(in, config);
}

}  // namespace simak

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/fail.h"
#include "base/machine.h"
#include "search/reading.h"
#include "tasks/inputs.h"
#include "tasks/pending.h"
#include "tasks/prompt.h"
#include "tasks/tasks.h"
#include "tasks/translation.h"

namespace simak::tasks {
namespace {

/// Maps may take this part of the free memory: written out as text, they are several times as large.
constexpr int kMapShare = 16;

/// Those of `wanted` that are below `count`, or with none wanted, all.
std::vector<int> chosen_of(std::vector<int> wanted, int count) {
  if (wanted.empty()) {
    wanted.resize(count);
    std::ranges::iota(wanted, 0);
  }
  std::erase_if(wanted, [&](int index) { return index >= count; });
  std::ranges::sort(wanted);
  wanted.erase(std::ranges::unique(wanted).begin(), wanted.end());
  return wanted;
}

void check_choice(const ModelInfo& model, const std::vector<int>& wanted, int AttentionLayers::* count,
                  std::string_view what) {
  const int most = std::ranges::max(model.attention, {}, count).*count;
  for (const int index : wanted) {
    if (index < 0 || index >= most)
      fail(ErrorCode::unsupported, "there is no {0} {1}: this model has {0}s 0 to {2}", what, index, most - 1);
  }
}

/// The maps of a job, with no weights yet. Fails if they would be too large.
std::vector<AttentionMap> plan_maps(const ModelInfo& model, const AttentionRequest& request, int length, int source) {
  std::vector<AttentionMap> maps;
  double bytes = 0;
  for (const CacheGroup& group : model.groups) {
    const auto layers = std::ranges::find(model.attention, group.map_kind(), &AttentionLayers::kind);
    if (group.kind == CacheKind::state || std::ranges::contains(maps, group.map_kind(), &AttentionMap::kind)) continue;
    AttentionMap map{layers->kind, chosen_of(request.layers, layers->layers),
                     chosen_of(request.heads, layers->query_heads)};
    map.keys = source > 0 && map.kind != MapKind::decoder ? source : length;
    map.queries = group.pooled ? 1 : map.kind == MapKind::encoder ? map.keys : length;
    bytes += static_cast<double>(sizeof(float) * map.layers.size() * map.heads.size()) * map.queries * map.keys;
    if (!map.layers.empty() && !map.heads.empty()) maps.push_back(std::move(map));
  }
  if (const double weights = bytes / sizeof(float);
      request.max_weights && weights > static_cast<double>(*request.max_weights)) {
    fail(ErrorCode::bad_request,
         "the attention maps of {} tokens would have {:.0f} weights, but at most {} are given; choose some layers and "
         "heads, or shorten the input",
         length + source, weights, *request.max_weights);
  }
  if (const double room = static_cast<double>(available_memory()) / kMapShare; bytes > room) {
    fail(ErrorCode::overloaded,
         "the attention maps of {} tokens would take {:.0f} MB, and there is room for {:.0f} MB; choose some with "
         "--layers and --heads, or shorten the input",
         length + source, bytes / 1e6, room / 1e6);
  }
  std::ranges::sort(maps, {}, &AttentionMap::kind);
  return maps;
}

bool shapes_generation(const GenerateRequest& request) {
  return request.min_tokens || !request.stop.empty() || request.temperature || request.top_k || request.top_p ||
         request.min_p || request.repetition_penalty || request.presence_penalty != 0 ||
         request.frequency_penalty != 0 || request.no_repeat_ngram || !request.logit_bias.empty() || request.beams ||
         request.length_penalty || request.early_stopping;
}

std::vector<ShownToken> shown(const text::Tokenizer& tokenizer, const Tokens& ids) {
  std::vector<ShownToken> tokens;
  for (const Token id : ids) {
    const std::string token(tokenizer.token_of(id));
    const std::string text = tokenizer.decode({&id, 1}, false);
    // A part of a character does not read as anything.
    tokens.push_back({token, text.empty() || text.contains("\uFFFD") ? token : text});
  }
  return tokens;
}

std::vector<ShownToken> shown(const Series& series) {
  std::vector<ShownToken> steps;
  for (auto first = series.values.begin(); first != series.values.end(); first += series.width) {
    const std::string values = fmt::format("{:.4g}", fmt::join(first, first + series.width, " "));
    steps.push_back({values, fmt::format("{}: {}", steps.size() + 1, values)});
  }
  return steps;
}

/// Generates first, if that is asked for, and then captures one pass over all the tokens. A row's result does not
/// depend on how it was batched, so those are the maps of the generation itself, along the winning beam.
class Capturing final : public Pending<Attention>::Source {
 public:
  Capturing(const std::shared_ptr<const Loaded>& model, const AttentionRequest& request)
      : model_(model), request_(request) {
    request.series ? read_series(*model) : read_text(*model);
    if (!request.input.max_tokens) {
      submit();
      return;
    }
    plan_maps(model->info(), request, static_cast<int>(tokens_.size()), static_cast<int>(job_->source.size()));
    generation_.emplace(generate(*model, request.input));
  }

  bool wait(std::chrono::milliseconds timeout) override {
    if (generation_ && !generation_->ready(timeout)) return false;
    if (!generation_) return jobs_.wait(timeout);
    try {
      take_generation();
    } catch (const Error&) {
      error_ = std::current_exception();
    }
    return jobs_.wait({});
  }

  Attention get() override {
    if (generation_) take_generation();
    if (error_) std::rethrow_exception(error_);
    result_.usage.cached_tokens = jobs_.join();
    result_.maps = std::move(job_->maps);
    for (const AttentionMap& map : result_.maps) {
      if (std::ranges::none_of(map.weights, [](float weight) { return std::isnan(weight); })) continue;
      fail(ErrorCode::bad_checkpoint, "the model's attention for this input is NaN; its weights may be damaged");
    }
    return std::move(result_);
  }

 private:
  void read_series(const Loaded& model) {
    if (model.tokenizer) fail(ErrorCode::bad_request, "this model reads text, and not numbers");
    tokens_ = timesteps_of(model, *request_.series);
    job_->values = request_.series->values;
    result_.usage.prompt_tokens = static_cast<int>(tokens_.size());
  }

  void read_text(const Loaded& model) {
    if (!model.tokenizer) fail(ErrorCode::unsupported, R"(this model reads numbers: give JSON Lines with "values")");
    const text::Encoding prompt = encode_prompt(model, request_.input);
    result_.usage = usage_of(prompt);
    tokens_ = prompt.ids;
    if (model.info().family != Family::encoder_decoder) return;
    const Translation translation(model, request_.input.languages);
    job_->source = std::exchange(tokens_, {translation.start()});
    if (!request_.target) return;
    const text::EncodeOptions options{
        .target = true, .max_tokens = input_limit(model) - 1, .language = translation.target()};
    const text::Encoding target = encode(model, *request_.target, options, request_.input.truncate);
    result_.usage.truncated_tokens += target.truncated;
    append(target.ids);
  }

  void append(const Tokens& more) {
    tokens_.append_range(more);
    result_.usage.completion_tokens = static_cast<int>(more.size());
  }

  void take_generation() {
    Generation generated = std::exchange(generation_, std::nullopt)->get();
    result_.text = std::move(generated.text);
    append(generated.token_ids);
    submit();
  }

  void submit() {
    const std::shared_ptr<const Loaded> model = model_.lock();
    if (!model) fail(ErrorCode::cancelled, "the request was cancelled");
    // A prompt that fills the context is still given one token, which has no position of its own.
    if (result_.text && std::ssize(tokens_) > input_limit(*model)) tokens_.resize(input_limit(*model));
    job_->maps =
        plan_maps(model->info(), request_, static_cast<int>(tokens_.size()), static_cast<int>(job_->source.size()));
    for (AttentionMap& map : job_->maps) map.weights.resize(map.offset(map.layers.size(), 0));
    job_->search = std::make_shared<ReadNothing>(tokens_);
    jobs_.submit(*model, job_);
    result_.tokens = request_.series ? shown(*request_.series) : shown(*model->tokenizer, tokens_);
    if (model->tokenizer) result_.source_tokens = shown(*model->tokenizer, job_->source);
  }

  std::weak_ptr<const Loaded> model_;
  AttentionRequest request_;
  Tokens tokens_;
  std::optional<Stream> generation_;
  std::shared_ptr<Job> job_ = std::make_shared<Job>();
  Jobs jobs_;
  std::exception_ptr error_;
  Attention result_;
};

}  // namespace

Pending<Attention> attention(const std::shared_ptr<const Loaded>& model, const AttentionRequest& request) {
  model->require("attention");
  check_choice(model->info(), request.layers, &AttentionLayers::layers, "layer");
  check_choice(model->info(), request.heads, &AttentionLayers::query_heads, "head");
  if (request.target && (request.input.max_tokens || model->info().family != Family::encoder_decoder)) {
    fail(ErrorCode::bad_request, "a target is for an encoder-decoder, in place of --max-tokens");
  }
  if (!request.input.max_tokens && shapes_generation(request.input)) {
    fail(ErrorCode::bad_request, "settings for generating need --max-tokens: without it, only the input is shown");
  }
  return Pending<Attention>(std::make_unique<Capturing>(model, request));
}

}  // namespace simak::tasks

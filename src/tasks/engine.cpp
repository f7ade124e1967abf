#include "simak/engine.h"

#include <algorithm>
#include <atomic>

#include "base/fail.h"
#include "checkpoint/weight_cache.h"
#include "engine/open.h"
#include "hub/hub.h"
#include "models/sentence.h"
#include "tasks/offsets.h"
#include "tasks/tasks.h"

namespace simak {

namespace {

Tokenization tokenize_with(const text::Tokenizer& tokenizer, std::string_view text) {
  text::Encoding encoding = tokenizer.encode(text, {.offsets = true});
  Tokenization result{.token_ids = std::move(encoding.ids)};
  result.tokens.reserve(result.token_ids.size());
  result.offsets.reserve(result.token_ids.size());
  tasks::CodePointCounter code_points(text);
  for (const Token id : result.token_ids) result.tokens.emplace_back(tokenizer.token_of(id));
  for (const text::ByteRange bytes : encoding.offsets) result.offsets.push_back(code_points.of(bytes));
  return result;
}

const text::Tokenizer& tokenizer_of(const tasks::Loaded& model) {
  if (!model.tokenizer) fail(ErrorCode::unsupported, "this model reads numbers, and has no tokenizer");
  return *model.tokenizer;
}

void check_draft_tokens(const tasks::Loaded& model, const std::filesystem::path& folder, const std::string& name) {
  const text::Tokenizer draft(transformer_folder(folder));
  for (Token id = 0; id < model.info().vocabulary; ++id) {
    const std::string_view own = draft.token_of(id);
    const std::string_view other = model.tokenizer->token_of(id);
    // Relatives may differ in the tokens that they add at the end.
    if (own == other || own.empty() || other.empty()) continue;
    fail(ErrorCode::bad_request,
         "the draft model {:?} has another vocabulary: its token {} is {:?}, and the model's is {:?}", name, id, own,
         other);
  }
}

}  // namespace

struct Engine::State : tasks::Loaded {
  using Loaded::Loaded;
};

Engine::Engine(std::shared_ptr<State> state) : state_(std::move(state)) {}

Engine::Engine(const std::string& model, const Options& options)
    : Engine(std::move(open_together({model}, options).front())) {}

std::vector<Engine> Engine::open_together(const std::vector<std::string>& models, const Options& options) {
  const auto locate = [&](const std::string& model) {
    return hub::locate(model, hub::Files::all, hub::Freshness::cached, options.on_download);
  };
  std::vector<std::filesystem::path> folders(models.size());
  std::ranges::transform(models, folders.begin(), locate);
  const auto draft = options.draft ? std::optional(locate(*options.draft)) : std::nullopt;
  std::vector<std::future<tasks::TextSide>> text_sides(folders.size());
  std::ranges::transform(folders, text_sides.begin(), tasks::start_reading_text_side);
  std::vector<Engine> engines;
  for (std::shared_ptr<Runner>& runner : open_runners(folders, options, draft)) {
    const std::size_t i = engines.size();
    const auto state = std::make_shared<State>(std::move(runner), folders[i], options, std::move(text_sides[i]));
    if (state->runner->has_draft_model()) check_draft_tokens(*state, *draft, *options.draft);
    engines.push_back(Engine(state));
  }
  return engines;
}

Engine Engine::separate() const {
  static std::atomic<int> users;
  const auto state = std::make_shared<State>(*state_);
  state->user = ++users;
  return Engine(state);
}

Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

Stream Engine::generate(const GenerateRequest& request) { return tasks::generate(*state_, request); }
Pending<Score> Engine::score(const ScoreRequest& request) { return tasks::score(*state_, request); }
Pending<Comparison> Engine::compare(Engine& reference, const ScoreRequest& request) {
  return tasks::compare(state_, reference.state_, request);
}
Pending<Embedding> Engine::embed(const EmbedRequest& request) { return tasks::embed(*state_, request); }
Pending<Relevance> Engine::rerank(const RerankRequest& request) { return tasks::rerank(*state_, request); }
Pending<Classification> Engine::classify(const ClassifyRequest& request) { return tasks::classify(*state_, request); }
Pending<Tagging> Engine::tag(const TagRequest& request) { return tasks::tag(*state_, request); }
Pending<Answer> Engine::answer(const AnswerRequest& request) { return tasks::answer(*state_, request); }
Pending<Filling> Engine::fill(const FillRequest& request) { return tasks::fill(*state_, request); }
Pending<Prediction> Engine::predict(const PredictRequest& request) { return tasks::predict(*state_, request); }
Pending<Attention> Engine::attention(const AttentionRequest& request) { return tasks::attention(state_, request); }

Tokenization Engine::tokenize(std::string_view text) const { return tokenize_with(tokenizer_of(*state_), text); }
std::string Engine::decode(std::span<const Token> ids) const { return tokenizer_of(*state_).decode(ids, false); }
std::string Engine::bytes_of(Token id) const { return tokenizer_of(*state_).bytes_of(id, false); }

Statistics Engine::statistics() const { return state_->runner->statistics(); }

void Engine::require(std::string_view task) const { state_->require(task); }

Description Engine::describe() const {
  const ModelInfo& info = state_->info();
  const DeviceInfo device = state_->runner->device().info();
  return {
      .architecture = info.architecture,
      .family = info.family,
      .vocabulary = info.vocabulary,
      .context = info.context,
      .has_chat_template = state_->chat_template.has_value(),
      .weights = info.weights,
      .weight_bytes = info.weight_bytes,
      .kv_bytes_per_token = state_->runner->kv_bytes_per_token(),
      .device = device.name,
      .threads = device.threads,
      .tasks = state_->tasks,
  };
}

MachineLimits Engine::measure_limits() const { return state_->runner->device().measure_limits(); }

struct Tokenizer::State : text::Tokenizer {
  using text::Tokenizer::Tokenizer;
};

Tokenizer::Tokenizer(const std::string& model, const DownloadProgress& on_download)
    : state_(std::make_shared<const State>(
          transformer_folder(hub::locate(model, hub::Files::tokenizer, hub::Freshness::cached, on_download)))) {}

Tokenization Tokenizer::tokenize(std::string_view text) const { return tokenize_with(*state_, text); }

Inspection inspect(const std::string& model, const InspectRequest& request, const DownloadProgress& on_download) {
  Inspection result;
  hub::with_headers(model, on_download,
                    [&](const std::filesystem::path& folder) { result = inspect_folder(folder, request); });
  return result;
}

std::filesystem::path pull(const std::string& model, const DownloadProgress& on_download) {
  return hub::locate(model, hub::Files::all, hub::Freshness::latest, on_download);
}

std::vector<CachedWeights> cached_weights() { return WeightCache::entries(); }
void clear_cached_weights() { WeightCache::clear(); }

std::string_view version() { return SIMAK_VERSION; }

}  // namespace simak

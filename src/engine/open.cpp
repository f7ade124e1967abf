#include "engine/open.h"

#include <cstdlib>

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/cuda_backend.h"
#include "base/fail.h"
#include "base/machine.h"
#include "models/registry.h"

namespace simak {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kMostStepTokens = 1 << 16;
constexpr double kMostRopeFactor = 1024;
constexpr int kInspectedContext = 512;

void check(const RopeScaling& scaling) {
  if (scaling.type != "linear" && scaling.type != "dynamic" && scaling.type != "yarn") {
    fail(ErrorCode::bad_request, "the type of rope_scaling must be linear, dynamic or yarn, not '{}'", scaling.type);
  }
  if (scaling.factor >= 1 && scaling.factor <= kMostRopeFactor) return;
  fail(ErrorCode::bad_request, "the factor of rope_scaling must be from 1 to {}, not {}", kMostRopeFactor,
       scaling.factor);
}

void check(const Options& options) {
  if (options.threads < 0 || options.threads > kMostThreads) {
    fail(ErrorCode::bad_request, "threads must be from 1 to {}, not {}", kMostThreads, options.threads);
  }
  if (options.tokens_in_step() < 1 || options.tokens_in_step() > kMostStepTokens) {
    fail(ErrorCode::bad_request, "step_tokens must be from 1 to {}, not {}", kMostStepTokens, options.tokens_in_step());
  }
  if (options.context && (*options.context < 1 || *options.context > kLongestContext)) {
    fail(ErrorCode::bad_request, "context must be from 1 to {}, not {}", kLongestContext, *options.context);
  }
  if (options.rope_scaling) check(*options.rope_scaling);
}

std::uint64_t weight_bytes(const std::filesystem::path& folder, Options options, Precision precision) {
  options.precision = precision;
  options.device = DeviceKind::cpu;
  options.threads = 1;
  return outline_model(folder, *open_backend(options), options).info.weight_bytes;
}

/// Refuses a model that would not fit, before any of it is read.
std::unique_ptr<Model> load_if_room(const std::filesystem::path& folder, Backend& ops, const Options& options) {
  const std::uint64_t room = ops.free_memory();
  // Even float32 with its padding takes less than this, so most models need no closer look.
  constexpr double kAmpleBytesPerValue = 6;
  const bool is_small = kAmpleBytesPerValue * stored_values(folder) < static_cast<double>(room);
  const std::uint64_t needed = is_small ? 0 : weight_bytes(folder, options, options.precision);
  if (needed <= room) return load_model(folder, ops, options);

  const auto gigabytes = [](std::uint64_t bytes) { return static_cast<double>(bytes) / 1e9; };
  std::string advice = "no precision makes them small enough";
  for (const Precision smaller : {Precision::int4, Precision::int8, Precision::bf16}) {
    if (options.device != DeviceKind::cpu && smaller != Precision::bf16) continue;
    if (const std::uint64_t bytes = weight_bytes(folder, options, smaller); bytes <= room) {
      advice = fmt::format("with --precision {} they need {:.2f} GB", name_of(smaller), gigabytes(bytes));
    }
  }
  fail(ErrorCode::overloaded, "the weights in {} need {:.2f} GB in {}, but {:.2f} GB of memory is free; {}",
       folder.string(), gigabytes(needed), name_of(options.precision), gigabytes(room), advice);
}

/// Null if none of the models takes drafts.
std::unique_ptr<Model> load_draft(const std::filesystem::path& folder, std::span<const std::unique_ptr<Model>> models,
                                  Backend& ops, Options options) {
  const auto first = std::ranges::find_if(models, [](const auto& model) { return takes_drafts(model->info); });
  if (first == models.end()) return nullptr;
  // These describe the other model.
  options.context.reset();
  options.rope_scaling.reset();
  options.adapter.clear();
  std::unique_ptr<Model> draft = load_if_room(folder, ops, options);
  const ModelInfo& own = draft->info;
  if (std::ranges::any_of(models, [&](const auto& model) { return can_draft_for(own, model->info); })) return draft;
  const ModelInfo& other = (*first)->info;
  if (!takes_drafts(own) || own.family != other.family) {
    fail(ErrorCode::bad_request, "the draft model {:?} must be {} Transformer that generates, as the model is",
         options.draft.value_or(""), other.family == Family::decoder_only ? "a decoder-only" : "an encoder-decoder");
  }
  fail(ErrorCode::bad_request, "the draft model {:?} has a vocabulary of {} tokens, but the model's has {}",
       options.draft.value_or(""), own.vocabulary, other.vocabulary);
}

}  // namespace

std::unique_ptr<Backend> open_backend(const Options& options) {
  check(options);
  if (options.device == DeviceKind::cuda) return cuda::make_backend(options);
  const char* isa = std::getenv("SIMAK_ISA");
  return cpu::make_backend(cpu::best_kernels(isa ? isa : ""), options.precision,
                           options.threads > 0 ? options.threads : usable_cpus());
}

std::vector<std::shared_ptr<Runner>> open_runners(std::span<const std::filesystem::path> folders,
                                                  const Options& options,
                                                  const std::optional<std::filesystem::path>& draft) {
  auto ops = open_backend(options);
  std::vector<std::unique_ptr<Model>> models;
  for (const std::filesystem::path& folder : folders) models.push_back(load_if_room(folder, *ops, options));
  auto drafter = draft ? load_draft(*draft, models, *ops, options) : nullptr;
  const auto device = std::make_shared<Device>(std::move(ops), std::move(models), options, std::move(drafter));
  std::vector<std::shared_ptr<Runner>> runners;
  for (Runner& runner : device->runners()) runners.emplace_back(device, &runner);
  return runners;
}

Inspection inspect_folder(const std::filesystem::path& folder, const InspectRequest& request) {
  if (request.batch < 1 || request.batch > kMostStepTokens) {
    fail(ErrorCode::bad_request, "batch must be from 1 to {}, not {}", kMostStepTokens, request.batch);
  }
  const Options options{.precision = request.precision, .threads = 1, .context = request.context};
  const auto ops = open_backend(options);
  const auto [info, anatomy] = outline_model(folder, *ops, {.precision = request.precision});
  const KvCache cache(info, *ops, options);
  const int context = request.context.value_or(info.context.value_or(kInspectedContext));
  Inspection result{.architecture = info.architecture,
                    .family = info.family,
                    .width = info.width,
                    .vocabulary = info.input_values > 0 ? 0 : info.vocabulary,
                    .attention = info.attention,
                    .traits = anatomy.traits,
                    .parts = anatomy.parts,
                    .weight_bytes = info.weight_bytes,
                    .kv_bytes_per_token = cache.bytes_per_token(),
                    .context = context,
                    .batch = request.batch,
                    .kv_bytes = cache.bytes_for(context) * request.batch};
  for (const auto& [part, parameters] : result.parts) result.parameters += parameters;
  std::ranges::sort(result.parts, std::greater(), [](const auto& part) { return std::pair(part.second, part.first); });
  std::ranges::sort(result.attention, {}, &AttentionLayers::kind);
  return result;
}

}  // namespace simak

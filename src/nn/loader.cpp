#include "nn/loader.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "checkpoint/transforms.h"

namespace simak {
namespace {

/// Buffers that older versions of `transformers` saved, and that follow from the config.
constexpr std::array<std::string_view, 6> kDerived{".position_ids", ".token_type_ids", ".inv_freq",
                                                   ".attn.bias",    ".masked_bias",    "._float_tensor"};

/// Checkpoints converted from TensorFlow have its names for a norm's parameters.
StoredTensors with_modern_names(StoredTensors tensors) {
  StoredTensors renamed;
  while (!tensors.empty()) {
    auto node = tensors.extract(tensors.begin());
    std::string& name = node.key();
    if (name.ends_with("LayerNorm.gamma")) name.replace(name.rfind('.'), name.size(), ".weight");
    if (name.ends_with("LayerNorm.beta")) name.replace(name.rfind('.'), name.size(), ".bias");
    renamed.insert(std::move(node));
  }
  return renamed;
}

bool is_derived(const std::string& name) {
  return std::ranges::any_of(kDerived, [dotted = "." + name](std::string_view end) { return dotted.ends_with(end); });
}

std::span<const std::int64_t> without_leading_ones(std::span<const std::int64_t> shape) {
  while (!shape.empty() && shape.front() == 1) shape = shape.subspan(1);
  return shape;
}

}  // namespace

Scope Scope::operator/(std::string_view part) const {
  return {in, name.empty() ? std::string(part) : fmt::format("{}.{}", name, part)};
}

Scope Scope::operator/(int index) const { return *this / std::to_string(index); }

bool Scope::exists() const { return !in->names_under(name).empty(); }

MatrixSource Scope::matrix(int rows, int columns) const { return in->adapted(name, in->read(name, {rows, columns})); }

std::vector<float> Scope::vector(int size) const { return read_all(in->adapted(name, in->read(name, {size}))); }

int Scope::stored_rows() const { return std::max(matrix_of(in->stored(name), name).rows, 1); }

void Scope::ignore() const {
  for (const std::string& unused : in->names_under(name)) {
    const bool is_new = in->used_.insert(unused).second;
    if (is_new && in->is_adapted(unused)) in->adapted(unused, matrix_of(in->stored(unused), unused));
  }
}

double positive(const Config& value, std::optional<double> fallback) {
  const double number = value.real(fallback);
  if (number > 0 && std::isfinite(number)) return number;
  fail(ErrorCode::bad_checkpoint, "{} must be positive, not {}", value.where(), number);
}

void refuse(const Config& flag) {
  if (flag.flag(false)) fail(ErrorCode::unsupported, "{} is not supported", flag.where());
}

Loader::Loader(std::filesystem::path folder, Config config, Backend& ops, const Options& options, Depth depth)
    : folder_(std::move(folder)),
      config_(std::move(config)),
      ops_(ops),
      options_(options),
      tensors_(with_modern_names(index_weights(folder_))),
      bits_(options.precision, tensors_),
      depth_(depth) {
  if (!options.adapter.empty()) adapter_.emplace(options.adapter).add_missing(tensors_);
  const bool caches = options.cache_weights && options.precision != Precision::f32 && depth == Depth::values;
  if (const DeviceInfo device = ops.info(); caches && !device.weight_layout.empty()) {
    weight_cache_.emplace(folder_, options, device.weight_layout, source_files(), device.threads);
  }
}

std::set<std::filesystem::path> Loader::source_files() const {
  std::set<std::filesystem::path> files{folder_ / "config.json"};
  for (const auto& [name, tensor] : tensors_) files.insert(tensor.file->path());
  if (adapter_) files.insert(std::filesystem::directory_iterator(options_.adapter), {});
  return files;
}

bool Loader::saved_as(std::string_view suffix) const {
  return std::ranges::any_of(config_["architectures"].items(),
                             [&](const Config& name) { return name.text().ends_with(suffix); });
}

Scope Loader::base(std::initializer_list<std::string_view> prefixes) {
  const auto* found =
      std::ranges::find_if(prefixes, [&](std::string_view prefix) { return (*this / prefix).exists(); });
  return *this / (found == prefixes.end() ? "" : *found);
}

Weight Loader::pack(const MatrixSource& matrix, Role role, PackOptions options) {
  options.fine = fine_roles.contains(role);
  if (!options.exact || role == Role::delicate) options.bits = bits_.take(role, matrix);
  Weight weight = depth_ == Depth::values
                      ? pack_or_find(matrix, options)
                      : std::make_shared<PackedWeight>(ops_.packed_shape(matrix.rows, matrix.columns, options));
  info.weight_bytes += weight->bytes;
  info.weights += std::int64_t{matrix.rows} * matrix.columns;
  return weight;
}

Weight Loader::pack_or_find(const MatrixSource& matrix, PackOptions options) {
  if (!weight_cache_) return ops_.pack(matrix, options);
  const PackedBytes wanted{{matrix.rows, matrix.columns, options.bits, options.gated ? 1 : 0},
                           ops_.packed_shape(matrix.rows, matrix.columns, options).bytes};
  const Memory bytes = weight_cache_->next(wanted, [&] { return ops_.packed_bytes(*ops_.pack(matrix, options)); });
  return ops_.from_packed_bytes(bytes, matrix.rows, matrix.columns, options);
}

// Comparing reads both tables whole, so the answer is cached too, as a weight of one byte.
bool Loader::are_equal(const MatrixSource& a, const MatrixSource& b) {
  if (depth_ == Depth::headers) return true;
  const auto compare = [&] { return std::make_shared<std::byte>(static_cast<std::byte>(same_values(a, b))); };
  return *(weight_cache_ ? weight_cache_->next({.size = 1}, compare) : compare()) != std::byte{0};
}

void Loader::save_weights() const {
  if (weight_cache_) weight_cache_->save();
}

Buffer Loader::upload(std::span<const float> values, int rows) {
  info.weight_bytes += values.size_bytes();
  return ops_.upload(values, rows);
}

std::vector<Weight> Loader::tied(const std::vector<Scope>& modules, int rows, int columns, Role role) {
  const auto is_stored = [](const Scope& module) { return (module / "weight").exists(); };
  auto first = std::ranges::find_if(modules, is_stored);
  if (first == modules.end()) first = modules.begin();  // Reading it gives the error.
  const MatrixSource shared = read((*first / "weight").name, {rows, columns});
  Weight packed;
  std::vector<Weight> weights;
  for (const Scope& module : modules) {
    const std::string name = (module / "weight").name;
    const bool is_copy = &module != &*first && is_stored(module);
    const MatrixSource own = is_copy ? read(name, {rows, columns}) : shared;
    if (is_adapted(name) || (is_copy && !are_equal(own, shared))) {
      weights.push_back(pack(adapted(name, own), role));
    } else {
      if (is_copy) copies_.insert(name);
      if (!packed) packed = pack(shared, role);
      weights.push_back(packed);
    }
  }
  return weights;
}

CacheSlot Loader::cache(const CacheGroup& like) {
  auto group = std::ranges::find_if(info.groups, [&](const CacheGroup& candidate) {
    return candidate.kind == like.kind && candidate.mask == like.mask && candidate.heads == like.heads &&
           candidate.int8 == like.int8;
  });
  if (group == info.groups.end()) group = info.groups.insert(group, like);
  group->layers = like.kind == CacheKind::scratch ? 1 : group->layers + 1;
  CacheSlot slot{static_cast<int>(group - info.groups.begin()), group->layers - 1};
  if (like.kind == CacheKind::state) return slot;

  auto layers = std::ranges::find(info.attention, like.map_kind(), &AttentionLayers::kind);
  if (layers == info.attention.end()) {
    layers = info.attention.insert(layers, {like.map_kind(), 0, like.heads.query, like.heads.kv, like.heads.dim});
  }
  if (like.mask.before < Mask::kAll) {
    layers->window = like.mask.before + 1 + like.mask.after;
    ++layers->sliding_layers;
  }
  slot.depth = layers->layers++;
  return slot;
}

void Loader::count_the_rest() {
  std::int64_t unclaimed = 0;
  std::int64_t unused = 0;
  for (const auto& [name, tensor] : tensors_) {
    if (copies_.contains(name) || (!read_.contains(name) && is_derived(name))) continue;
    (read_.contains(name) ? unclaimed : unused) +=
        std::reduce(tensor.shape.begin(), tensor.shape.end(), std::int64_t{1}, std::multiplies());
  }
  for (const auto& [part, parameters] : anatomy.parts) unclaimed -= parameters;
  anatomy.count("head", unclaimed);
  anatomy.count("unused", unused);
}

void Loader::check_all_used() const {
  for (const auto& [name, tensor] : tensors_) {
    if (used_.contains(name) || is_derived(name)) continue;
    fail(ErrorCode::bad_checkpoint,
         "{} has the tensor {}, which the model that its config.json describes has no use for", folder_.string(), name);
  }
  if (adapter_) adapter_->check_all_used();
}

const StoredTensor& Loader::stored(const std::string& name) const {
  if (const auto found = tensors_.find(name); found != tensors_.end()) return found->second;
  fail(ErrorCode::bad_checkpoint, "the tensor {} is missing from {}; the weights do not match config.json", name,
       folder_.string());
}

MatrixSource Loader::adapted(const std::string& name, MatrixSource values) {
  return adapter_ ? adapter_->merge(name, std::move(values)) : values;
}

MatrixSource Loader::read(const std::string& name, const std::vector<std::int64_t>& shape) {
  const StoredTensor& tensor = stored(name);
  if (!std::ranges::equal(without_leading_ones(tensor.shape), without_leading_ones(shape))) {
    fail(ErrorCode::bad_checkpoint, "the tensor {} in {} has the shape {}, but config.json implies {}", name,
         tensor.file->path().string(), tensor.shape, shape);
  }
  used_.insert(name);
  read_.insert(name);
  MatrixSource values = matrix_of(tensor, name);
  if (depth_ == Depth::headers) {
    values.read = [columns = values.columns](int, int count, float* out) { std::fill_n(out, count * columns, 0.0F); };
  }
  return values;
}

std::vector<std::string> Loader::names_under(const std::string& name) const {
  std::vector<std::string> names;
  if (tensors_.contains(name)) names.push_back(name);
  const std::string prefix = name + ".";
  for (auto it = tensors_.lower_bound(prefix); it != tensors_.end() && it->first.starts_with(prefix); ++it) {
    names.push_back(it->first);
  }
  return names;
}

}  // namespace simak

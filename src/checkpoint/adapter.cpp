#include "checkpoint/adapter.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/fail.h"
#include "base/paths.h"
#include "checkpoint/transforms.h"

namespace simak {
namespace {

namespace fs = std::filesystem;

constexpr auto kBasePrefixes = std::to_array<std::string_view>(
    {"model.", "transformer.", "language_model.", "bert.", "distilbert.", "roberta.", "mpnet."});

bool cut_prefix(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

bool cut_suffix(std::string_view& text, std::string_view suffix) {
  const bool found = text.ends_with(suffix);
  if (found) text.remove_suffix(suffix.size());
  return found;
}

/// The one name for a tensor, whichever class saved it.
std::string plain_name(std::string_view name) {
  while (std::ranges::any_of(kBasePrefixes, [&](std::string_view prefix) { return cut_prefix(name, prefix); })) {
  }
  if (cut_suffix(name, "LayerNorm.gamma")) return std::string(name) + "LayerNorm.weight";
  if (cut_suffix(name, "LayerNorm.beta")) return std::string(name) + "LayerNorm.bias";
  return std::string(name);
}

std::string module_of(const std::string& tensor_name) { return tensor_name.substr(0, tensor_name.rfind('.')); }

fs::path find_file(const fs::path& folder, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (is_present(folder / name)) return folder / name;
  }
  fail(ErrorCode::bad_checkpoint, "{} is not a PEFT adapter: it has no {}", folder.string(),
       fmt::join(std::span(names), " or "));
}

/// With `bias="all"`, PEFT saves the biases of `modules_to_save` twice more, under the names of its wrapper's members.
bool is_spare_copy(const std::string& name, const StoredTensors& tensors) {
  return std::ranges::any_of(
      std::array<std::string_view, 2>{".modules_to_save.", ".original_module."}, [&](auto member) {
        const std::size_t at = name.find(member);
        return at != std::string::npos && tensors.contains(std::string(name).replace(at, member.size(), "."));
      });
}

MatrixSource values_of(const StoredTensors::value_type* part) { return matrix_of(part->second, part->first); }

/// base + scale * left right, a few rows at a time.
class LowRankSum {
 public:
  LowRankSum(MatrixSource base, const MatrixSource& left, const MatrixSource& right, float scale)
      : base_(std::move(base)), rank_(right.rows), left_(read_all(left)), right_(read_all(right)), scale_(scale) {
    right_.resize(right_.size() + kBlock);  // The last block may overhang.
  }

  void read(int first, int count, float* out) const {
    base_.read(first, count, out);
    const std::size_t columns = base_.columns;
    for (std::size_t row = 0; row < static_cast<std::size_t>(count); ++row) {
      const float* left = &left_[(first + row) * rank_];
      for (std::size_t start = 0; start < columns; start += kBlock) {
        std::array<float, kBlock> sums{};
        for (std::size_t k = 0; k < rank_; ++k) {
#pragma GCC unroll 32  // So that the sums stay in registers.
          for (std::size_t i = 0; i < kBlock; ++i) sums[i] += left[k] * right_[k * columns + start + i];
        }
        float* to = out + row * columns + start;
        for (std::size_t i = 0; i < std::min(kBlock, columns - start); ++i) to[i] += scale_ * sums[i];
      }
    }
  }

 private:
  static constexpr std::size_t kBlock = 32;

  MatrixSource base_;
  std::size_t rank_;
  std::vector<float> left_;
  std::vector<float> right_;
  float scale_;
};

MatrixSource add_low_rank(MatrixSource base, const MatrixSource& left, const MatrixSource& right, float scale) {
  const auto sum = std::make_shared<const LowRankSum>(base, left, right, scale);
  base.read = [sum](int first, int count, float* out) { sum->read(first, count, out); };
  return base;
}

}  // namespace

Adapter::Adapter(const fs::path& folder)
    : folder_(folder),
      config_(find_file(folder, {"adapter_config.json"})),
      tensors_(std::make_shared<const StoredTensors>(
          index_weight_file(find_file(folder, {"adapter_model.safetensors", "adapter_model.bin"})))) {
  if (tensors_->empty()) fail(ErrorCode::bad_checkpoint, "the adapter {} holds no tensors", folder_);
  for (const auto& tensor : *tensors_) {
    if (!is_spare_copy(tensor.first, *tensors_)) add(tensor);
  }
  for (const auto& [name, change] : changes_) {
    if ((change.down == nullptr) == (change.up == nullptr)) continue;
    fail(ErrorCode::bad_checkpoint, "the adapter {} has only one of lora_A and lora_B for {}", folder_, change.name);
  }
}

void Adapter::add(const StoredTensors::value_type& tensor) {
  struct Role {
    std::string_view suffix;
    std::string_view target;
    Change::Part Change::* part;
  };
  static constexpr auto kRoles = std::to_array<Role>({
      {".lora_A.weight", ".weight", &Change::down},
      {".lora_B.weight", ".weight", &Change::up},
      {".lora_B.bias", ".bias", &Change::up_bias},
      {".lora_embedding_A", ".weight", &Change::down},
      {".lora_embedding_B", ".weight", &Change::up},
      {".base_layer.weight", ".weight", &Change::whole},
      {".base_layer.bias", ".bias", &Change::whole},
      {"", "", &Change::whole},
  });
  std::string_view stem = tensor.first;
  cut_prefix(stem, "base_model.model.");
  const Role& role = *std::ranges::find_if(kRoles, [&](const Role& known) { return cut_suffix(stem, known.suffix); });
  if (stem.contains(".lora_")) {
    fail(ErrorCode::unsupported, "the adapter {} has the tensor {}, which is no part of a plain LoRA", folder_,
         tensor.first);
  }
  const std::string name = fmt::format("{}{}", stem, role.target);
  Change& change = changes_[plain_name(name)];
  if (change.*role.part != nullptr) fail(ErrorCode::bad_checkpoint, "the adapter {} changes {} twice", folder_, name);
  change.*role.part = &tensor;
  change.name = name;
  change.is_embedding = change.is_embedding || role.suffix.starts_with(".lora_embedding");
}

bool Adapter::changes(std::string_view tensor_name) const { return changes_.contains(plain_name(tensor_name)); }

void Adapter::add_missing(StoredTensors& checkpoint) const {
  std::set<std::string> present;
  for (const auto& [name, tensor] : checkpoint) present.insert(plain_name(name));
  for (const auto& [name, change] : changes_) {
    if (change.whole != nullptr && !present.contains(name)) checkpoint.emplace(change.name, change.whole->second);
  }
}

MatrixSource Adapter::merge(std::string_view tensor_name, MatrixSource base) {
  const auto found = changes_.find(plain_name(tensor_name));
  if (found == changes_.end()) return base;
  Change& change = found->second;
  change.is_used = true;
  const auto shaped_as_base = [&](Change::Part part) {
    MatrixSource values = values_of(part);
    if (values.rows != base.rows || values.columns != base.columns) fail_shape(part, base);
    return values;
  };
  if (change.whole != nullptr) base = shaped_as_base(change.whole);
  if (change.up_bias != nullptr) {
    if (base.rows != 1) fail_shape(change.up_bias, base);
    base = add_low_rank(base, from_values({1}, 1), shaped_as_base(change.up_bias), scale_of(change));
  }
  return change.up == nullptr ? base : add_product(change, base);
}

float Adapter::scale_of(const Change& change) const {
  return static_cast<float>(config_.scale(module_of(change.name)));
}

bool Adapter::is_transposed(const Change& change, const MatrixSource& base) const {
  if (change.is_embedding) return true;
  if (base.rows != base.columns) return values_of(change.up).rows != base.rows;
  if (config_.fan_in_fan_out()) return true;
  // PEFT saves the flag as its last module left it, so with GPT-2's head it is false for the transposed modules too.
  const auto has_gpt2_name = [](const Change& some) { return some.name.contains(".c_"); };
  const auto is_other_linear = [&](const auto& entry) {
    return entry.second.up != nullptr && !entry.second.is_embedding && !has_gpt2_name(entry.second);
  };
  if (has_gpt2_name(change) && std::ranges::any_of(changes_, is_other_linear)) {
    fail(ErrorCode::unsupported,
         "fan_in_fan_out in the adapter {} does not tell which way round {} is; merge it with PEFT", folder_,
         change.name);
  }
  return false;
}

MatrixSource Adapter::add_product(const Change& change, MatrixSource base) const {
  const MatrixSource down = values_of(change.down);
  const MatrixSource up = values_of(change.up);
  const int rank = config_.rank(module_of(change.name));
  if (down.rows != rank || up.columns != rank) {
    fail(ErrorCode::bad_checkpoint, "the adapter {} has the rank {} for {}, but its adapter_config.json says {}",
         folder_, down.rows == rank ? up.columns : down.rows, change.name, rank);
  }
  const bool transposed = is_transposed(change, base);
  if (up.rows != (transposed ? base.columns : base.rows)) fail_shape(change.up, base);
  if (down.columns != (transposed ? base.rows : base.columns)) fail_shape(change.down, base);
  return add_low_rank(std::move(base), transposed ? transpose(down) : up, transposed ? transpose(up) : down,
                      scale_of(change));
}

void Adapter::fail_shape(Change::Part part, const MatrixSource& base) const {
  fail(ErrorCode::bad_checkpoint,
       "the adapter {} was made for another model: its {} is {}, and the model's is [{}, {}]", folder_, part->first,
       part->second.shape, base.rows, base.columns);
}

void Adapter::check_all_used() const {
  for (const auto& [name, change] : changes_) {
    if (change.is_used) continue;
    fail(ErrorCode::bad_checkpoint,
         "the adapter {} changes {}, which this model does not use; was it made for another?", folder_, change.name);
  }
}

}  // namespace simak

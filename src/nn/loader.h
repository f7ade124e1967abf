#pragma once

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/config.h"
#include "checkpoint/adapter.h"
#include "checkpoint/weight_cache.h"
#include "checkpoint/weights.h"
#include "nn/anatomy.h"
#include "nn/model_info.h"
#include "nn/pass.h"
#include "nn/quantization.h"

namespace simak {

class Loader;

inline constexpr int kLongestContext = 1 << 24;

using Weight = std::shared_ptr<const PackedWeight>;

/// A dotted name in a checkpoint: a tensor, or a module that holds some.
struct Scope {
  Loader* in = nullptr;
  std::string name;

  Scope operator/(std::string_view part) const;
  Scope operator/(int index) const;

  /// Whether there is a tensor of this name or under it.
  [[nodiscard]] bool exists() const;
  /// These fail if the tensor is missing, or has another shape.
  [[nodiscard]] MatrixSource matrix(int rows, int columns) const;
  [[nodiscard]] std::vector<float> vector(int size) const;
  [[nodiscard]] int stored_rows() const;
  /// Explains the tensors of this name or under it: the model does not use them.
  void ignore() const;
};

/// A number of a config that must be finite and above zero.
double positive(const Config& value, std::optional<double> fallback = {});
/// Fails, naming the key, if this flag of a config is set.
void refuse(const Config& flag);

/// With `headers`, no tensor's values are read, and the model that results cannot be run.
enum class Depth { values, headers };

/// Hands a checkpoint's tensors to a model file, and collects the model's description as it is put together.
class Loader {
 public:
  Loader(std::filesystem::path folder, Config config, Backend& ops, const Options& options = {},
         Depth depth = Depth::values);

  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] const Options& options() const { return options_; }
  /// Whether config.json's `architectures` has a class whose name ends like this.
  [[nodiscard]] bool saved_as(std::string_view suffix) const;

  Scope operator/(std::string_view name) { return {this, std::string(name)}; }
  /// Where the base model is: under one of `prefixes` if it was saved with a head, and at the top if not.
  Scope base(std::initializer_list<std::string_view> prefixes);

  Weight pack(const MatrixSource& matrix, Role role = Role::product, PackOptions options = {});
  Buffer upload(std::span<const float> values, int rows = 1);
  /// Packs the `weight` of modules that the model ties together, and returns one for each. Any one may be stored for
  /// all; those that are stored with different values, or that the adapter changes, stay apart.
  std::vector<Weight> tied(const std::vector<Scope>& modules, int rows, int columns, Role role);
  /// Makes room for one attention layer's keys and values, or for a recurrent state.
  CacheSlot cache(const CacheGroup& like);

  /// Fails if a tensor was neither read nor ignored, be it the checkpoint's or the adapter's.
  void check_all_used() const;
  /// Keeps the packed weights for the next start.
  void save_weights() const;
  /// Counts the parameters that no layer has claimed: those read as the head's, and those ignored as unused.
  void count_the_rest();

  ModelInfo info;
  Anatomy anatomy;
  bool has_rope = false;
  std::set<Role> fine_roles;  ///< Their weights are `PackOptions::fine`.

 private:
  friend struct Scope;
  [[nodiscard]] const StoredTensor& stored(const std::string& name) const;
  /// The values as they are stored. `shape` leaves out leading ones.
  MatrixSource read(const std::string& name, const std::vector<std::int64_t>& shape);
  Weight pack_or_find(const MatrixSource& matrix, PackOptions options);
  bool are_equal(const MatrixSource& a, const MatrixSource& b);
  [[nodiscard]] std::set<std::filesystem::path> source_files() const;
  [[nodiscard]] bool is_adapted(const std::string& name) const { return adapter_ && adapter_->changes(name); }
  MatrixSource adapted(const std::string& name, MatrixSource values);
  [[nodiscard]] std::vector<std::string> names_under(const std::string& name) const;

  std::filesystem::path folder_;
  Config config_;
  Backend& ops_;
  Options options_;
  StoredTensors tensors_;
  BitBudget bits_;
  std::optional<Adapter> adapter_;
  std::optional<WeightCache> weight_cache_;
  std::set<std::string> used_;
  Depth depth_;
  std::set<std::string> read_;    // Those of `used_` that were not ignored.
  std::set<std::string> copies_;  // Of tied tensors.
};

}  // namespace simak

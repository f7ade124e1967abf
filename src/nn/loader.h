#pragma once

#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/config.h"
#include "checkpoint/weights.h"
#include "nn/model_info.h"
#include "nn/pass.h"

namespace simak {

class Loader;

using Weight = std::shared_ptr<const PackedWeight>;

/// A dotted name in a checkpoint: a tensor, or a module that holds some.
struct Scope {
  Loader* in = nullptr;
  std::string name;

  Scope operator/(std::string_view part) const;
  Scope operator/(int index) const;

  /// Whether there is a tensor of this name or under it.
  [[nodiscard]] bool exists() const;
  /// These fail if the tensor is missing or has another shape.
  [[nodiscard]] MatrixSource matrix(int rows, int columns) const;
  [[nodiscard]] std::vector<float> vector(int size) const;
  /// Explains the tensors of this name or under it: the model does not use them.
  void ignore() const;
};

/// Hands a checkpoint's tensors to a model file, and collects the model's description as it is put together.
class Loader {
 public:
  Loader(std::filesystem::path folder, Config config, Backend& ops);

  [[nodiscard]] const Config& config() const { return config_; }
  /// Whether config.json's `architectures` has a class whose name ends like this.
  [[nodiscard]] bool saved_as(std::string_view suffix) const;

  Scope operator/(std::string_view name) { return {this, std::string(name)}; }
  /// Where the base model is: under `prefix` if it was saved with a head, and at the top if not.
  Scope base(std::string_view prefix);

  Weight pack(const MatrixSource& matrix, PackOptions options = {});
  Buffer upload(std::span<const float> values, int rows = 1);
  /// Packs the `weight` of modules that the model ties together, and returns one for each. Any one may be stored for
  /// all; those that are stored with different values stay apart.
  std::vector<Weight> tied(const std::vector<Scope>& modules, int rows, int columns);
  /// Makes room for one attention layer's keys and values.
  CacheSlot cache(CacheKind kind, Mask mask, Heads heads);

  /// Fails if a tensor was neither read nor ignored.
  void check_all_used() const;

  ModelInfo info;

 private:
  friend struct Scope;
  /// `shape` leaves out leading ones.
  MatrixSource read(const std::string& name, const std::vector<std::int64_t>& shape);
  [[nodiscard]] std::vector<std::string> names_under(const std::string& name) const;

  std::filesystem::path folder_;
  Config config_;
  Backend& ops_;
  StoredTensors tensors_;
  std::set<std::string> used_;
};

}  // namespace simak

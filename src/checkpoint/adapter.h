#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/matrix_source.h"
#include "checkpoint/lora_config.h"
#include "checkpoint/weights.h"

namespace simak {

/// A PEFT LoRA adapter, merged into a checkpoint's tensors as they are read. Tensors go by the checkpoint's own names,
/// with or without the base model's prefix.
class Adapter {
 public:
  explicit Adapter(const std::filesystem::path& folder);

  /// `base`, which is the tensor as stored, with the adapter's change to it, if any.
  MatrixSource merge(std::string_view tensor_name, MatrixSource base);
  /// Fails if the adapter changes a tensor that `merge` was never asked for.
  void check_all_used() const;

  /// Whether `merge` would change it. Tied weights come apart when one of them changes.
  [[nodiscard]] bool changes(std::string_view tensor_name) const;
  /// Adds the tensors that the adapter holds whole and `checkpoint` lacks, such as a new classifier.
  void add_missing(StoredTensors& checkpoint) const;

 private:
  /// What the adapter holds for one tensor of the model. The pointers are into `tensors_`.
  struct Change {
    using Part = const StoredTensors::value_type*;
    std::string name;  ///< As the adapter's model spells it.
    Part whole = nullptr;
    Part down = nullptr;  ///< A: [rank, inputs]
    Part up = nullptr;    ///< B: [outputs, rank]
    Part up_bias = nullptr;
    bool is_embedding = false;
    bool is_used = false;
  };

  void add(const StoredTensors::value_type& tensor);
  [[nodiscard]] float scale_of(const Change& change) const;
  [[nodiscard]] bool is_transposed(const Change& change, const MatrixSource& base) const;
  [[nodiscard]] MatrixSource add_product(const Change& change, MatrixSource base) const;
  [[noreturn]] void fail_shape(Change::Part part, const MatrixSource& base) const;

  std::string folder_;
  LoraConfig config_;
  std::shared_ptr<const StoredTensors> tensors_;
  std::map<std::string, Change, std::less<>> changes_;  ///< By name without the base prefix.
};

}  // namespace simak

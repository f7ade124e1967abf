#pragma once

#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "checkpoint/packed_file.h"
#include "simak/request.h"
#include "simak/result.h"

namespace simak {

/// Keeps one model's packed weights on disk. The cache is disposable, so nothing that goes wrong with it is an error.
class WeightCache {
 public:
  /// `layout` is the backend's. The entry is stale once one of the `sources` has changed.
  WeightCache(const std::filesystem::path& folder, const Options& options, const std::string& layout,
              const std::set<std::filesystem::path>& sources, int threads);

  /// The next weight's bytes: the entry's if it has them, and else those that `make` gives. Weights are asked for in
  /// the order in which they were saved.
  Memory next(PackedBytes wanted, const std::function<Memory()>& make);
  /// Writes the entry unless it was all there, and makes room by removing those that were used longest ago.
  void save() const;

  static std::vector<CachedWeights> entries();
  /// Throws if an entry cannot be removed.
  static void clear();

 private:
  void write() const;

  bool is_quantised_;
  int threads_;
  std::filesystem::path path_;
  std::vector<PackedBytes> stored_;
  PackedFile current_;
  bool changed_ = false;
};

}  // namespace simak

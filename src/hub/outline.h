#pragma once

#include <filesystem>
#include <string>

#include "hub/client.h"

namespace simak::hub {

/// A temporary stand-in for a commit's folder. It has the settings, and of each safetensors file only the header.
class Outline {
 public:
  Outline();
  Outline(const Outline&) = delete;
  Outline& operator=(const Outline&) = delete;
  ~Outline();

  /// Returns false if the commit has no weights in safetensors.
  bool fetch(Client& client, const std::string& commit, const Listing& listing);
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path folder_;
};

}  // namespace simak::hub

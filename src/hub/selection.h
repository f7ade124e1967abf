#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "hub/hub.h"
#include "hub/listing.h"

namespace simak::hub {

/// Called with the path of a needed file. Returns whether the file is now in the snapshot.
using Obtain = std::function<bool(const std::string& path)>;

/// Walks the listed files that simak needs, small ones first. Some name others, and those are read from `snapshot` once
/// they are obtained. Returns whether the listing offers what `files` asks for at all: weights, or any tokenizer file.
bool select_files(const Listing& listing, Files files, const std::filesystem::path& snapshot, const Obtain& obtain);

}  // namespace simak::hub

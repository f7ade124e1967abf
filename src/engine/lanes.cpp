#include "engine/lanes.h"

#include <algorithm>
#include <functional>

namespace simak {
namespace {

/// With this many rows a product hides the reading of its weights. Weights this small stay in a core's cache anyway.
constexpr int kRowsToHideWeights = 128;
constexpr std::size_t kCachedWeightBytes = 1 << 20;
constexpr int kFewestRows = 8;

struct Share {
  std::span<const Chunk> chunks;  // One job's.
  int rows = 0;

  [[nodiscard]] int& lane() const { return chunks.front().owner->lane; }
};

std::vector<Share> shares_of(std::span<const Chunk> work) {
  std::vector<Share> shares;
  for (const Chunk& chunk : work) {
    if (shares.empty() || shares.back().chunks.front().owner != chunk.owner) shares.push_back({{&chunk, 0}});
    shares.back().chunks = {shares.back().chunks.data(), &chunk + 1};
    shares.back().rows += chunk.count;
  }
  return shares;
}

}  // namespace

std::vector<std::vector<Chunk>> deal_into_lanes(std::span<const Chunk> work, const ModelInfo& model, int count) {
  // A row's time tells a lane's only where rows have no past of their own to attend to.
  if (count == 1 || (model.family != Family::encoder_only && !model.has_state())) return {};
  std::vector<Share> shares = shares_of(work);
  int total = 0;
  for (const Share& share : shares) total += share.rows;
  const bool is_small = model.weight_bytes <= kCachedWeightBytes;
  if (total < count * (is_small ? kFewestRows : kRowsToHideWeights)) return {};

  // A job stays where its state is. The others go to the emptiest lane, the longest first.
  const auto fresh = std::ranges::partition(shares, [](const Share& share) { return share.lane() >= 0; });
  std::ranges::sort(fresh, std::greater(), &Share::rows);
  std::vector<std::vector<Chunk>> lanes(count);
  std::vector<int> rows(count);
  for (const Share& share : shares) {
    if (share.lane() < 0) share.lane() = static_cast<int>(std::ranges::min_element(rows) - rows.begin());
    lanes[share.lane()].append_range(share.chunks);
    rows[share.lane()] += share.rows;
  }
  // What sharing each op loses: little on a large model, and nearly all but one thread on a small one.
  const double slack = is_small ? 1.5 : 1.05;
  if (std::ranges::max(rows) > slack * total / count) return {};
  return lanes;
}

}  // namespace simak

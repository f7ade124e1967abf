#include "nn/relative_bias.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "checkpoint/transforms.h"

namespace simak {
namespace {

/// Heads times distances. The table is larger than the tensor that it is made from.
constexpr std::int64_t kMostBiases = 1 << 22;

// In float32, as in `transformers`: some distances fall on the edge of a bucket.
int bucket_of(int distance, int buckets, int max_distance) {
  const int exact = buckets / 2;
  if (distance < exact) return distance;
  const float share = std::log(static_cast<float>(distance) / static_cast<float>(exact)) /
                      static_cast<float>(std::log(static_cast<double>(max_distance) / exact));
  return std::min(exact + static_cast<int>(share * static_cast<float>(buckets - exact)), buckets - 1);
}

}  // namespace

Buffer relative_bias(const Scope& module, int heads, int buckets, int max_distance, bool one_sided) {
  const int side = one_sided ? buckets : buckets / 2;
  if (side < 2 || max_distance <= side / 2) {
    fail(ErrorCode::bad_checkpoint, "config.json's relative attention cannot have {} buckets and a max_distance of {}",
         buckets, max_distance);
  }
  if (std::int64_t{heads} * max_distance > kMostBiases) {
    fail(ErrorCode::unsupported, "config.json's {} heads times its relative attention's max_distance of {} is over {}",
         heads, max_distance, kMostBiases);
  }
  const std::vector<float> learned = read_all((module / "weight").matrix(buckets, heads));
  module.in->anatomy.note("positions", "relative bias");
  module.in->anatomy.count("relative bias", std::ssize(learned));
  const int reach = max_distance + kBiasMargin;
  std::vector<float> table;
  for (int head = 0; head < heads; ++head) {
    for (int offset = -reach; offset <= reach; ++offset) {
      const int bucket = offset <= 0 ? bucket_of(-offset, side, max_distance)
                         : one_sided ? 0
                                     : side + bucket_of(offset, side, max_distance);
      table.push_back(learned[static_cast<std::size_t>(bucket) * heads + head]);
    }
  }
  return module.in->upload(table, heads);
}

}  // namespace simak

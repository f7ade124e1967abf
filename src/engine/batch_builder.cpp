#include "engine/batch_builder.h"

#include "engine/kv_cache.h"

namespace simak {
namespace {

void add_tokens(Batch& batch, const Chunk& chunk, const ModelInfo& model) {
  const Positions outputs = chunk.outputs();
  for (int position = outputs.first; position < outputs.end; ++position) {
    batch.output_rows.push_back(batch.rows() + position - chunk.first);
  }
  const Tokens& types = chunk.owner->job->type_ids;
  // The length at which `transformers` last computes each row, however it is chunked or recomputed here.
  const bool whole = chunk.stage == Stage::encode || (model.threshold && model.threshold->recomputes);
  const int length = whole ? static_cast<int>(chunk.tokens().size()) : chunk.owner->prompt_length;
  for (int position = chunk.first; position < chunk.end(); ++position) {
    batch.tokens.push_back(chunk.token_at(position));
    const auto values = chunk.owner->job->values.begin() + std::ptrdiff_t{position} * model.input_values;
    batch.values.insert(batch.values.end(), values, values + model.input_values);
    batch.type_ids.push_back(types.empty() ? 0 : types[position]);
    batch.positions.push_back(position);
    batch.lengths.push_back(std::max(length, position + 1));
  }
}

void add_slots(GroupBatch& group, const Chunk& chunk, std::span<const int> pages, int page_tokens) {
  for (int position = chunk.first; position < chunk.end(); ++position) {
    group.slots.push_back(pages[position / page_tokens] * page_tokens + position % page_tokens);
  }
}

void add_queries(GroupBatch& group, const CacheGroup& kind, const Chunk& chunk, int keys) {
  AttentionLayout& layout = group.layout;
  const int rows = kind.pooled ? 1 : chunk.count;
  for (AttentionMap& map : chunk.owner->job->maps) {
    if (map.kind == kind.map_kind()) group.captures.push_back({&map, layout.row_start.back(), rows});
  }
  for (int position = chunk.first; position < chunk.first + rows; ++position) {
    layout.add_row(position, std::max(position - kind.mask.before, 0), std::min(position + kind.mask.after + 1, keys));
  }
}

/// A decoder's first token starts from the state that the encoder left.
void add_state(GroupBatch& group, const Chunk& chunk, std::size_t index) {
  const auto page_of = [&](const Sequence& sequence) { return sequence.tables[index].pages().front(); };
  group.slots.push_back(page_of(chunk.sequence()));
  group.previous_pages.push_back(page_of(chunk.first == 0 ? chunk.owner->source : chunk.sequence()));
}

}  // namespace

Batch build_batch(std::span<const Chunk> chunks, const ModelInfo& model, int page_tokens) {
  Batch batch;
  batch.groups.resize(model.groups.size());
  const Progress* previous = nullptr;
  for (const Chunk& chunk : chunks) {
    add_tokens(batch, chunk, model);
    for (std::size_t g = 0; g < model.groups.size(); ++g) {
      const CacheGroup& kind = model.groups[g];
      GroupBatch& group = batch.groups[g];
      if (kind.kind == CacheKind::state) {
        add_state(group, chunk, g);
        continue;
      }
      const std::span<const int> pages = chunk.sequence().tables[g].pages();
      if (writes(chunk.stage, kind)) add_slots(group, chunk, pages, page_tokens);
      if (kind.kind != CacheKind::cross && writes(chunk.stage, kind)) {
        group.layout.add_segment(pages);
        add_queries(group, kind, chunk, chunk.end());
      } else if (kind.kind == CacheKind::cross && chunk.stage == Stage::decode) {
        // A job's beams are one segment, so they read the source once.
        if (chunk.owner != previous) group.layout.add_segment(chunk.owner->source.tables[g].pages());
        add_queries(group, kind, chunk, static_cast<int>(chunk.owner->job->source.size()));
      }
    }
    previous = chunk.owner;
  }
  return batch;
}

}  // namespace simak

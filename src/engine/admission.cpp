#include "engine/admission.h"

#include <algorithm>

#include "base/fail.h"

namespace simak {
namespace {

void check_ids(const Tokens& ids, int count, std::string_view kind) {
  for (const Token id : ids) {
    if (id >= 0 && id < count) continue;
    fail(ErrorCode::bad_request, "the {} id {} is out of range: the model has ids 0 to {}", kind, id, count - 1);
  }
}

}  // namespace

void check_job(const Job& job, const ModelInfo& info, const KvCache& cache) {
  const Search& search = *job.search;
  if (search.length() == 0 || (info.family == Family::encoder_decoder && job.source.empty())) {
    fail(ErrorCode::bad_request, "the input is empty: it has no tokens");
  }
  check_ids(search.sequences().front(), info.vocabulary, "token");
  check_ids(job.source, info.source_vocabulary, "token");
  if (info.token_types > 0) check_ids(job.type_ids, info.token_types, "token type");
  if (info.fixed_length && search.length() != *info.context) {
    fail(ErrorCode::bad_request, "the input has {} timesteps, but this model's sequence_length is exactly {}",
         search.length(), *info.context);
  }

  const auto check_fit = [&](int tokens, CacheKind kind, int width) {
    if (info.context && tokens > *info.context) {
      fail(ErrorCode::bad_request, "the request needs {} positions, but the model has {}", tokens, *info.context);
    }
    if (const int room = cache.longest(kind, width); tokens > room) {
      fail(ErrorCode::overloaded,
           "the request needs {} tokens of KV cache for each of {} sequences, but there is room for {}; "
           "give the cache more memory (--kv-memory) or ask for less",
           tokens, width, room);
    }
  };
  check_fit(static_cast<int>(job.source.size()), CacheKind::cross, 1);
  // The last token that a search writes is never fed back.
  check_fit(std::max(search.length(), search.max_length() - 1), CacheKind::self, search.max_width());
}

}  // namespace simak

#include "server/routes/events.h"

#include <numeric>

namespace simak::server {
namespace {

/// A proxy closes a connection that says nothing for too long, such as while its request is queued.
constexpr std::chrono::seconds kLongestSilence{15};

}  // namespace

void Events::flush() {
  const Clock::time_point now = Clock::now();
  if (buffer_.empty() && now - last_sent_ < kLongestSilence) return;
  if (!sink_(buffer_.empty() ? ":\n\n" : std::string_view(buffer_)))
    throw Refusal(kClientLeft, "the client does not read");
  buffer_.clear();
  last_sent_ = now;
}

void Events::follow(const std::function<void(std::size_t, const Delta&)>& on_delta,
                    const std::function<void(std::size_t, const Generation&)>& on_end) {
  std::vector<std::size_t> open(call_.streams.size());
  std::ranges::iota(open, 0);
  while (!open.empty()) {
    flush();
    call_.check_interest();
    // One wait serves all: they are batched, so when the oldest has a token, the others have theirs.
    std::chrono::milliseconds timeout = Call::kPatience;
    std::erase_if(open, [&](std::size_t index) {
      const std::optional<Delta> delta = call_.streams[index].next(std::exchange(timeout, {}));
      if (!delta) {
        on_end(index, call_.await(index));
      } else if (!delta->empty()) {
        on_delta(index, *delta);
      }
      return !delta;
    });
  }
}

void Events::add_error(const Refusal& refusal) {
  if (numbered_ == 0) return add([&](JsonWriter& json) { refusal.write(json); });
  add("error", [&](JsonWriter& json) {
    refusal.write(json.field("message", refusal.what()).field("code", nullptr).field("param", nullptr));
  });
}

Response Events::response(Call& call, std::function<void(Events&)> write) {
  const auto stream = [&call, write = std::move(write)](const Sink& sink) {
    Events events(call, sink);
    try {
      write(events);
      events.flush();
      call.status = 200;
    } catch (const std::exception&) {
      const Refusal refusal = Refusal::current();
      call.status = refusal.status;
      events.add_error(refusal);
      sink(events.buffer_);
    }
  };
  return {.content_type = "text/event-stream", .stream = stream, .headers = {{"X-Accel-Buffering", "no"}}};
}

}  // namespace simak::server

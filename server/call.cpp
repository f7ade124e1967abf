#include "server/call.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>
#include <sys/random.h>

#include <algorithm>
#include <charconv>

namespace simak::server {
namespace {

/// All the bodies in memory may be this many times --max-body.
constexpr std::size_t kBodiesAtOnce = 64;

[[noreturn]] void refuse_busy(std::string_view what) {
  throw Refusal(429, fmt::format("the server is busy: {}; try again shortly", what), {}, "queue_full");
}

std::size_t stated_length(const Request& request) {
  std::size_t length = 0;
  if (const std::string* text = request.header("content-length")) {
    std::from_chars(text->data(), text->data() + text->size(), length);
  }
  return length;
}

}  // namespace

Call::Call(Service& shared, const Request& asked) : service(shared), request(asked), id(random_id()) {}

Call::~Call() {
  for (std::size_t index = 0; index < streams.size(); ++index) {
    if (!awaited_.contains(index)) count(streams[index].usage());
  }
  streams.clear();
  service.inputs -= inputs_;
  service.body_bytes -= body_bytes_;
  service.metrics.count_request(route, status);
  std::string line =
      fmt::format("{:%FT%TZ} id={} route={} status={} ms={:.1f}", fmt::gmtime(std::time(nullptr)), id, route, status,
                  std::chrono::duration<double, std::milli>(Clock::now() - start_).count());
  if (model_ != nullptr) {
    line += fmt::format(" model={:?} prompt_tokens={} cached_tokens={} completion_tokens={}", model_->name,
                        usage_.prompt_tokens, usage_.cached_tokens, usage_.completion_tokens);
  }
  std::fputs((line + '\n').c_str(), stderr);
}

void Call::read_body(const Parameters& parameters) {
  const std::size_t limit = service.settings.max_body;
  std::string text;
  bool is_large = stated_length(request) > limit;
  bool is_crowded = false;
  const int fault = is_large ? 0 : request.read_body([&](std::string_view bytes) {
    text += bytes;
    body_bytes_ += bytes.size();
    is_large = text.size() > limit;
    is_crowded = (service.body_bytes += bytes.size()) / kBodiesAtOnce > limit;
    return !is_large && !is_crowded;
  });
  if (is_large)
    throw Refusal(413, fmt::format("the request's body is larger than {} bytes, which --max-body sets", limit));
  if (is_crowded) refuse_busy("it holds too many large requests");
  if (fault == 408) throw Refusal(fault, "the request's body came too slowly");
  if (fault == 415) throw Refusal(fault, "a compressed body is not supported");
  if (fault != 0) throw Refusal(fault, "the request's body is incomplete or malformed");
  body = Value::parse(text);
  check(body, parameters);
}

Model& Call::find_model(std::string_view name) {
  const auto found = std::ranges::find(service.models, name, &Model::name);
  if (found != service.models.end()) return *found;
  const auto names = service.models | std::views::transform(&Model::name);
  throw Refusal(404, fmt::format("there is no model {:.200?}; this server has {}", name, fmt::join(names, ", ")),
                "model", "model_not_found");
}

Engine& Call::choose_model(std::string_view task) {
  const Value name = body["model"];
  std::vector<std::string_view> able;
  for (const Model& model : service.models) {
    if (task.empty() || std::ranges::contains(model.description.tasks, task)) able.push_back(model.name);
  }
  if (!name && able.empty()) {
    throw Refusal(400, fmt::format("no model of this server has the task {}; /v1/models lists theirs", task), "model");
  }
  if (!name && able.size() > 1) name.refuse(fmt::format("is required: it may be {}", fmt::join(able, " or ")));
  model_ = &find_model(name ? name.text() : std::string(able.front()));
  if (!task.empty()) engine().require(task);
  return engine();
}

void Call::admit(std::size_t inputs) {
  if (inputs_ + inputs > kMostInputs) {
    throw Refusal(400, fmt::format("the request makes more than {} sequences; divide it", kMostInputs));
  }
  // Only those ahead of a request count, so that small ones cannot keep a large one out for ever.
  const std::size_t ahead = service.inputs.fetch_add(inputs);
  const bool was_admitted = std::exchange(inputs_, inputs_ + inputs) > 0;
  if (!was_admitted && ahead >= service.settings.max_queue)
    refuse_busy(fmt::format("{} inputs are running or waiting", ahead));
}

void Call::check_interest() {
  const Clock::time_point now = Clock::now();
  if (now < next_check_) return;
  next_check_ = now + kPatience / 2;
  const Interest interest = request.interest();
  if (interest == Interest::client_left) throw Refusal(kClientLeft, "the client has closed its end of the connection");
  if (interest == Interest::server_stops) throw Refusal(503, "the server is shutting down");
}

Generation Call::await(std::size_t stream) {
  Generation result = await(streams[stream]);
  awaited_.insert(stream);
  service.metrics.count_times(*model_, result);
  return result;
}

void Call::count(const Usage& usage) {
  service.metrics.count_tokens(*model_, usage);
  usage_.prompt_tokens += usage.prompt_tokens;
  usage_.cached_tokens += usage.cached_tokens;
  usage_.completion_tokens += usage.completion_tokens;
  usage_.truncated_tokens += usage.truncated_tokens;
}

std::string random_id() {
  std::array<unsigned char, 12> bytes{};
  if (getentropy(bytes.data(), bytes.size()) != 0) throw Refusal(500, "the system gave no random bytes");
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

Response json_response(const std::function<void(JsonWriter&)>& fill) {
  Response response;
  JsonWriter json(response.body);
  fill(json);
  json.close();
  return response;
}

}  // namespace simak::server

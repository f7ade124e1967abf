#include <simdjson.h>

#include "server/dispatch.h"
#include "target.h"

namespace simak::fuzz {
namespace {

/// After the server has asked this often, the client has left.
constexpr int kPatience = 3;

server::Service& service() {
  static server::Service shared{.settings = {.embed_token_ids = true}};
  if (shared.models.empty()) {
    std::vector<std::string> names{"llama", "caller", "t5", "bert", "predict-gru", "mbart"};
    for (const char* task : {"classify", "tag", "answer", "fill", "rerank"})
      names.push_back("bert-" + std::string(task));
    std::vector<std::string> folders;
    folders.reserve(names.size());
    for (const std::string& name : names) folders.push_back(prepared("models", name));
    shared.add_models(names, Engine::open_together(folders, {.threads = 1, .kv_bytes = 8 << 20}));
  }
  return shared;
}

void require_json(std::string_view text) {
  simdjson::dom::parser parser;
  require(parser.parse(std::string(text)).error() == simdjson::SUCCESS, "this is not JSON: " + std::string(text));
}

/// The routes are called directly: there is no socket.
void post(const Parts& parts) {
  int asked = 0;
  const server::Request request{
      .method = "POST",
      .path = std::string(part(parts, "@path")),
      .read_body = [&](const server::Sink& sink) { return sink(part(parts, "body")) ? 0 : 400; },
      .interest = [&] { return ++asked > kPatience ? server::Interest::client_left : server::Interest::waiting; }};
  const server::Response response = server::handle(service(), request);
  require(response.status < 500, response.body);
  if (!response.stream) return require_json(response.body);
  response.stream([](std::string_view events) {
    require(!events.contains(R"("type":"server_error","param":null)"), events);
    for (std::size_t at = 0; (at = events.find("data: {", at)) != std::string_view::npos;) {
      const std::size_t begin = events.find('{', at);
      at = events.find('\n', at);
      require_json(events.substr(begin, at - begin));
    }
    return true;
  });
}

const Target kRequest("request", post);

}  // namespace
}  // namespace simak::fuzz

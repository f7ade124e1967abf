// The only file that sees cpp-httplib, which reads and writes the messages. The connections are handled here, because
// httplib's own loop wakes each idle one a hundred times a second, limits single reads rather than whole requests, and
// cuts streams off when it stops.
#include "server/http/listener.h"

#include <fmt/format.h>
#include <sys/resource.h>

#define CPPHTTPLIB_LISTEN_BACKLOG SOMAXCONN
#include <httplib.h>

#include <future>
#include <list>

#include "server/http/connection.h"
#include "simak/error.h"

namespace simak::server {
namespace {

using namespace std::chrono_literals;

constexpr auto kIdle = 75s;  // Above the 60 s of most load balancers, so that they close first.
constexpr int kStopCheckMilliseconds = 100;

/// One request on a connection.
struct Exchange final : httplib::Stream {
  explicit Exchange(Connection& open) : connection(open) {}

  [[nodiscard]] bool is_readable() const override { return connection.has_buffered(); }
  [[nodiscard]] bool wait_readable() const override { return true; }
  [[nodiscard]] bool wait_writable() const override { return true; }
  ssize_t read(char* data, std::size_t size) override { return ends ? -1 : connection.read(data, size); }
  ssize_t write(const char* data, std::size_t size) override { return connection.write(data, size); }
  void get_remote_ip_and_port(std::string&, int&) const override {}
  void get_local_ip_and_port(std::string&, int&) const override {}
  [[nodiscard]] socket_t socket() const override { return connection.socket(); }
  [[nodiscard]] time_t duration() const override { return 0; }

  /// Takes what the handler needs, and leaves httplib a request that it has nothing to interpret in.
  void take(httplib::Request& parsed) {
    request.method = parsed.method;
    request.path = std::exchange(parsed.path, "/any");
    for (const auto& [name, value] : parsed.headers) {
      const auto [entry, is_new] = request.headers.emplace(httplib::detail::case_ignore::to_lower(name), value);
      if (!is_new) entry->second += "," + value;
    }
    parsed.ranges.clear();
    parsed.headers.erase("Content-Type");
    parsed.headers.erase("Upgrade");
    if (!parsed.has_header("Content-Length") && !parsed.has_header("Transfer-Encoding")) {
      parsed.set_header("Content-Length", "0");
    }
  }

  Connection& connection;
  Request request;
  bool answered = false;
  bool ends = false;  ///< The connection closes after the answer, so the rest of the body is not waited for.
};

thread_local Exchange* current = nullptr;

void copy_response(Response response, httplib::Response& out) {
  out.status = response.status;
  for (const auto& [name, value] : response.headers) out.set_header(name, value);
  if (!response.stream) return out.set_content(std::move(response.body), response.content_type);
  out.set_chunked_content_provider(
      response.content_type, [stream = std::move(response.stream)](std::size_t, httplib::DataSink& sink) {
        stream([&](std::string_view bytes) { return bytes.empty() || sink.write(bytes.data(), bytes.size()); });
        sink.done();
        return true;
      });
}

/// The soft limit is often 1024, for the sake of select(), which nothing here calls.
void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

class Listener::State final : httplib::Server {
 public:
  explicit State(HttpSettings settings) : settings_(std::move(settings)) {
    // httplib would set SO_REUSEPORT, with which a second server silently takes half of the connections.
    set_socket_options([](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
    set_keep_alive_timeout(kIdle).set_keep_alive_max_count(std::numeric_limits<int>::max());
    set_payload_max_length(std::numeric_limits<std::size_t>::max());  // The handler has the limit.
    errno = 0;
    const int wanted = settings_.port;
    if (wanted == 0) settings_.port = bind_to_any_port(settings_.host);
    if (wanted == 0 ? settings_.port < 0 : !bind_to_port(settings_.host, wanted)) {
      const bool is_known = errno == EADDRINUSE || errno == EADDRNOTAVAIL || errno == EACCES;
      throw Error(ErrorCode::io_failure, fmt::format("cannot listen on port {} of {:?}: {}", wanted, settings_.host,
                                                     is_known ? std::strerror(errno) : "there is no such address"));
    }
    httplib::detail::set_nonblocking(svr_sock_, true);
  }
  ~State() override { close_port(); }

  [[nodiscard]] std::string url() const {
    const bool is_v6 = settings_.host.contains(':');
    return fmt::format("http://{}:{}", is_v6 ? "[" + settings_.host + "]" : settings_.host, settings_.port);
  }

  void run(const Listener::Handler& handler, const std::function<bool()>& should_stop) {
    raise_descriptor_limit();
    route_to(handler);
    std::list<std::future<void>> threads;
    while (!should_stop()) {
      pollfd port{svr_sock_, POLLIN};
      const bool has_caller = poll(&port, 1, kStopCheckMilliseconds) > 0;
      threads.remove_if([](const auto& thread) { return thread.wait_for(0s) == std::future_status::ready; });
      if (has_caller) accept_one(threads);
    }
    close_port();
    closing_.ring();
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(settings_.shutdown_seconds);
    for (const auto& thread : threads) thread.wait_until(deadline);
    abort_.ring();
  }

 private:
  /// `svr_sock_` keeps its number, since httplib ends streams when that is invalid.
  void close_port() {
    if (std::exchange(is_open_, false)) close(svr_sock_);
  }

  void accept_one(std::list<std::future<void>>& threads) {
    const int socket = accept4(svr_sock_, nullptr, nullptr, SOCK_CLOEXEC);
    if (socket < 0) return std::this_thread::sleep_for(10ms);  // Such as when descriptors have run out.
    const auto connection = std::make_shared<Connection>(socket, abort_);
    try {
      if (std::ssize(threads) >= settings_.max_connections) return turn_away(*connection);
      threads.push_back(
          std::async(std::launch::async, [this, own = connection]() mutable { converse(*std::exchange(own, {})); }));
    } catch (const std::system_error&) {
      turn_away(*connection);
    }
  }

  static void turn_away(Connection& connection) {
    constexpr std::string_view kBody =
        R"({"error":{"message":"the server has too many connections; try again shortly",)"
        R"("type":"rate_limit_error","param":null,"code":null}})";
    const std::string text = fmt::format(
        "HTTP/1.1 429 Too Many Requests\r\nRetry-After: 1\r\nConnection: close\r\n"
        "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
        kBody.size(), kBody);
    connection.write(text.data(), text.size());
    shutdown(connection.socket(), SHUT_WR);
  }

  void converse(Connection& connection) {
    const std::chrono::seconds allowance(settings_.client_seconds);
    for (auto idle = allowance; connection.await_request(idle, allowance, closing_); idle = kIdle) {
      Exchange exchange(connection);
      current = &exchange;
      bool is_last = false;
      const bool sent = process_request(exchange, "", 0, "", 0, false, is_last,
                                        [&](httplib::Request& parsed) { exchange.take(parsed); });
      current = nullptr;
      if (!sent) return;
      if (is_last || exchange.ends) return connection.linger();
    }
  }

  void route_to(const Listener::Handler& handler) {
    const auto answer = [this, &handler](httplib::Response& out) {
      current->answered = true;
      current->request.interest = [this, &connection = current->connection] {
        return connection.has_left() ? Interest::client_left
               : abort_.has_rung()   ? Interest::server_stops
                                     : Interest::waiting;
      };
      copy_response(handler(current->request), out);
    };
    set_pre_routing_handler([answer](const httplib::Request& parsed, httplib::Response& out) {
      if (parsed.method == "POST") return HandlerResponse::Unhandled;
      current->ends = httplib::detail::expect_content(parsed);  // A body that nothing reads has no limit.
      answer(out);
      return HandlerResponse::Handled;
    });
    // A pattern with a parameter is matched without std::regex.
    Post("/:any", [answer](const httplib::Request&, httplib::Response& out, const httplib::ContentReader& reader) {
      current->request.read_body = [&](const Sink& sink) {
        if (reader([&](const char* data, std::size_t size) { return sink({data, size}); })) return 0;
        return current->connection.timed_out() ? 408 : out.status == 415 ? 415 : 400;
      };
      answer(out);
    });
    set_error_handler([answer](const httplib::Request&, httplib::Response& out) {
      current->ends = true;
      if (current->answered) return HandlerResponse::Unhandled;
      current->request = {.fault = current->connection.timed_out() ? 408 : out.status};
      answer(out);
      return HandlerResponse::Handled;
    });
    set_post_routing_handler([this](const httplib::Request&, httplib::Response& out) {
      const bool is_last = current->ends || closing_.has_rung();
      if (is_last && out.headers.erase("Keep-Alive") > 0) out.set_header("Connection", "close");
    });
  }

  HttpSettings settings_;
  bool is_open_ = true;
  Alarm closing_;  ///< No more requests are taken.
  Alarm abort_;    ///< Those that still run are out of time.
};

Listener::Listener(const HttpSettings& settings) : state_(std::make_unique<State>(settings)) {}
Listener::~Listener() = default;

std::string Listener::url() const { return state_->url(); }
void Listener::run(const Handler& handler, const std::function<bool()>& should_stop) {
  state_->run(handler, should_stop);
}

}  // namespace simak::server

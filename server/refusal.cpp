#include "server/refusal.h"

#include <new>

#include "simak/error.h"

namespace simak::server {
namespace {

int status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::bad_request:
    case ErrorCode::unsupported:
    case ErrorCode::overloaded:  // It would not fit an idle engine either, so a client must not try it again.
      return 400;
    case ErrorCode::cancelled:
      return 503;
    default:
      return 500;
  }
}

}  // namespace

Refusal Refusal::current() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const Error& error) {
    return {status_of(error.code()), error.what()};
  } catch (const std::bad_alloc&) {
    return {503, "the server is out of memory"};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

void Refusal::write(JsonWriter& json) const {
  const char* type = status == 401   ? "authentication_error"
                     : status == 429 ? "rate_limit_error"
                     : status >= 500 ? "server_error"
                                     : "invalid_request_error";
  json.field("error", [&](JsonWriter& error) {
    error.field("message", what()).field("type", type);
    param.empty() ? error.field("param", nullptr) : error.field("param", param);
    code == nullptr ? error.field("code", nullptr) : error.field("code", code);
  });
}

}  // namespace simak::server

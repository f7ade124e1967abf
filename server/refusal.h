#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "wire/json_writer.h"

namespace simak::server {

using wire::JsonWriter;

/// Logged for a request whose client has gone, as nginx does.
constexpr int kClientLeft = 499;

/// Ends a request with an error in OpenAI's form.
struct Refusal : std::runtime_error {
  Refusal(int http_status, const std::string& message, std::string at_fault = {}, const char* short_name = nullptr)
      : std::runtime_error(message), status(http_status), param(std::move(at_fault)), code(short_name) {}

  /// The exception that is being handled, whatever its type.
  static Refusal current();
  /// The `error` field.
  void write(JsonWriter& json) const;

  int status;
  std::string param;
  const char* code;
};

}  // namespace simak::server

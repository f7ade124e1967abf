#pragma once

#include "server/http/message.h"
#include "server/service.h"

namespace simak::server {

/// Takes a request past the guards to its route. Whatever goes wrong becomes a response.
Response handle(Service& service, const Request& request);

}  // namespace simak::server

#pragma once

#include <cstddef>

#include "server/http/message.h"
#include "server/settings.h"

// Who may call the server. Each check throws a `Refusal`.
namespace simak::server {

/// A web page can point a name of its own at this machine, but its requests then carry that name.
void check_host(const Request& request, const Settings& settings);
/// Returns whether the request is from another origin, which is then one that is allowed.
bool check_origin(const Request& request, const Access& access);
/// Which of the keys the request has: 0 if none is needed.
std::size_t check_key(const Request& request, const Access& access);

}  // namespace simak::server

#include "server/server.h"

#include "server/dispatch.h"

namespace simak::server {

void Service::add_models(const std::vector<std::string>& names, std::vector<Engine> engines) {
  for (std::size_t index = 0; index < engines.size(); ++index) {
    Model& model = models.emplace_back(Model{names[index], engines[index].describe()});
    model.engines.push_back(std::move(engines[index]));
    while (model.engines.size() < settings.access.keys.size())
      model.engines.push_back(model.engines.front().separate());
  }
}

void Server::run(const std::vector<std::string>& names, std::vector<Engine> engines,
                 const std::function<bool()>& should_stop) {
  Service service{.settings = settings_};
  service.add_models(names, std::move(engines));
  listener_.run([&](const Request& request) { return handle(service, request); }, should_stop);
}

}  // namespace simak::server

#include <mutex>

#include "batch.h"
#include "module.h"
#include "results.h"

namespace simak::python {
namespace {

/// Any thread may read a stream, one at a time.
struct SharedStream {
  Stream stream;
  std::mutex mutex;
};
using Streaming = InProcess<SharedStream>;

/// A `Delta`, or None if nothing came, or the `Generation` after the end.
nb::object next_of(const Streaming& self, bool waits) {
  const auto shared = self.get();
  std::optional<Generation> result;
  const std::optional<Delta> delta = without_gil([&] {
    const std::scoped_lock lock(shared->mutex);
    auto more = shared->stream.next(waits ? kPatience : std::chrono::milliseconds());
    if (!more) result = shared->stream.get();
    return more;
  });
  return result ? to_python(*result) : delta->empty() ? nb::none() : to_python(*delta);
}

nb::object usage_of(const Streaming& self) {
  return to_python(without_gil([shared = self.get()] {
    const std::scoped_lock lock(shared->mutex);
    return shared->stream.usage();
  }));
}

}  // namespace

Model model_of(Engine engine) {
  return Model(std::make_shared<Engine>(std::move(engine)), "the model has been closed");
}

void bind_model(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Batch>(module, "Batch").def("advance", &Batch::advance).def("close", &Batch::close);
  nb::class_<Streaming>(module, "Stream").def("next", &next_of).def("usage", &usage_of).def("close", &Streaming::close);
  nb::class_<Model>(module, "Engine")
      .def(
          "batch",
          [](const Model& self, nb::handle task, nb::handle options) {
            return Batch(self, converted<std::string>(task, "task"), options);
          },
          any, any, nb::keep_alive<0, 1>())
      .def(
          "stream",
          [](const Model& self, nb::handle input, nb::handle options) {
            const GenerateRequest request = generation_of(input, options);
            const auto engine = self.get();
            return Streaming(without_gil([&] { return std::make_shared<SharedStream>(engine->generate(request)); }),
                             "the stream has been closed");
          },
          any, any)
      .def(
          "decode",
          [](const Model& self, nb::handle ids) {
            return to_python(self.get()->decode(converted<std::vector<Token>>(ids, "token_ids")));
          },
          any)
      .def("describe", [](const Model& self) { return to_python(self.get()->describe()); })
      .def("statistics", [](const Model& self) { return to_python(self.get()->statistics()); })
      .def("separate", [](const Model& self) { return model_of(self.get()->separate()); })
      .def("check", [](const Model& self) { void(self.get()); })
      .def("close", &Model::close);
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def(
          "tokenize",
          [](const Tokenizer& self, nb::handle given) {
            const auto text = converted<std::string>(given, "the input");
            return to_python(without_gil([&] { return self.tokenize(text); }));
          },
          any);
  nb::class_<Attention>(module, "Maps")
      .def(
          "html",
          [](const Attention& self, nb::handle given) {
            const auto title = converted<std::string>(given, "title");
            return to_python(without_gil([&] { return self.html(title); }));
          },
          any)
      .def("safetensors", [](const Attention& self) {
        const std::string file = without_gil([&] { return self.safetensors(); });
        return nb::bytes(file.data(), file.size());
      });
}

}  // namespace simak::python

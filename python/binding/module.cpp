// simak._core, which _core.pyi describes. No call here waits for longer than kPatience, and no thread of the engine's
// ever calls Python.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <atomic>
#include <future>
#include <mutex>
#include <thread>

#include "batch.h"
#include "requests.h"
#include "results.h"
#include "simak/ops.h"

namespace simak::python {
namespace {

using Model = InProcess<Engine>;

Model model_of(Engine engine) {
  return Model(std::make_shared<Engine>(std::move(engine)), "the model has been closed");
}

/// Work that may download, on a thread of its own so that Ctrl-C need not wait for it.
class Loading {
 public:
  /// `work(on_download)` runs on that thread, and `finish(result)` with the GIL.
  template <class Work, class Finish>
  Loading(const Work& work, Finish finish) {
    const DownloadProgress report = [download = download_](std::string_view file, auto done, auto total) {
      if (download->is_cancelled) throw Error(ErrorCode::cancelled, "the download was cancelled");
      const std::scoped_lock lock(download->mutex);
      download->progress = {std::string(file), done, total};
    };
    std::packaged_task<std::function<nb::object()>()> task([=] {
      return [finish, result = std::make_shared<decltype(work(report))>(work(report))] {
        return finish(std::move(*result));
      };
    });
    result_ = task.get_future();
    std::thread(std::move(task)).detach();
  }

  /// None until it has ended.
  nb::object poll() {
    if (!result_.valid()) throw Error(ErrorCode::cancelled, "the load has ended");
    const auto status = without_gil([&] { return result_.wait_for(kPatience); });
    return status == std::future_status::ready ? result_.get()() : nb::none();
  }
  [[nodiscard]] nb::tuple progress() const {
    const auto [file, done, total] = [&] {
      const std::scoped_lock lock(download_->mutex);
      return download_->progress;
    }();
    return nb::make_tuple(to_python(file), done, total);
  }
  void cancel() {
    download_->is_cancelled = true;
    result_ = {};
  }

 private:
  struct Download {
    std::atomic<bool> is_cancelled;
    std::mutex mutex;
    std::tuple<std::string, std::uint64_t, std::uint64_t> progress;
  };
  std::shared_ptr<Download> download_ = std::make_shared<Download>();
  std::future<std::function<nb::object()>> result_;
};

void bind_loading(nb::module_& module) {
  nb::class_<Loading>(module, "Loading")
      .def("poll", &Loading::poll)
      .def("progress", &Loading::progress)
      .def("cancel", &Loading::cancel);
  const auto any = nb::arg().none();
  module.def(
      "load",
      [](nb::handle model, nb::handle keywords) {
        const auto open = [name = path_of(model, "model"),
                           given = with_options<Options>(keywords, "load")](auto report) {
          Options options = given;
          options.on_download = std::move(report);
          return Engine(name, options);
        };
        return Loading(open, [](Engine engine) { return nb::cast(model_of(std::move(engine))); });
      },
      any, any);
  module.def(
      "load_tokenizer",
      [](nb::handle model) {
        return Loading([name = path_of(model, "model")](const auto& report) { return Tokenizer(name, report); },
                       [](Tokenizer tokenizer) { return nb::cast(std::move(tokenizer)); });
      },
      any);
  module.def(
      "inspect",
      [](nb::handle model, nb::handle keywords) {
        const auto request = with_options<InspectRequest>(keywords, "inspect");
        return Loading(
            [name = path_of(model, "model"), request](const auto& report) { return inspect(name, request, report); },
            [](const Inspection& result) { return to_python(result); });
      },
      any, any);
  module.def(
      "pull",
      [](nb::handle model) {
        return Loading([name = path_of(model, "model")](const auto& report) { return pull(name, report).string(); },
                       [](const std::string& folder) { return nb::object(nb::bytes(folder.data(), folder.size())); });
      },
      any);
}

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

void bind_engine(nb::module_& module) {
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

template <class T>
using Array = nb::ndarray<T, nb::c_contig, nb::device::cpu>;
using HeadsIn = nb::ndarray<const float, nb::ndim<4>, nb::c_contig, nb::device::cpu>;
using Kernels = InProcess<const Ops>;

template <class T>
std::span<T> span_of(const Array<T>& array) {
  return {array.data(), array.size()};
}

HeadArray heads_of(const HeadsIn& x) {
  const auto axis = [&](int index) {
    return static_cast<int>(std::min<std::size_t>(x.shape(index), std::numeric_limits<int>::max()));
  };
  return {{x.data(), x.size()}, axis(0), axis(1), axis(2), axis(3)};
}

void bind_ops(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Kernels>(module, "Ops")
      .def(
          "__init__",
          [](Kernels* self, nb::handle precision, nb::handle threads) {
            new (self) Kernels(std::make_shared<const Ops>(converted<Precision>(precision, "precision"),
                                                           converted<int>(threads, "threads")));
          },
          any, any)
      .def("attention",
           [](const Kernels& self, const HeadsIn& q, const HeadsIn& k, const HeadsIn& v, const nb::dict& given,
              const Array<float>& y) {
             AttentionOptions options;
             Fields(given, "attention")
                 .read("causal", options.causal)
                 .read("window", options.window)
                 .read("scale", options.scale);
             without_gil(
                 [&, ops = self.get()] { ops->attention(heads_of(q), heads_of(k), heads_of(v), options, span_of(y)); });
           })
      .def(
          "rope",
          [](const Kernels& self, const HeadsIn& x, nb::handle positions, nb::handle theta, const Array<float>& y) {
            without_gil([&, ops = self.get(), at = converted<std::vector<std::int32_t>>(positions, "positions"),
                         base = converted<double>(theta, "theta")] { ops->rope(heads_of(x), at, base, span_of(y)); });
          },
          nb::arg(), any, any, nb::arg())
      .def(
          "rms_norm",
          [](const Kernels& self, const Array<const float>& x, nb::handle width, const Array<const float>& weight,
             nb::handle eps, const Array<float>& y) {
            without_gil([&, ops = self.get(), size = converted<int>(width, "the last axis"),
                         epsilon = converted<float>(eps, "eps")] {
              ops->rms_norm(span_of(x), size, span_of(weight), epsilon, span_of(y));
            });
          },
          nb::arg(), any, nb::arg(), any, nb::arg());
}

}  // namespace
}  // namespace simak::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  namespace python = simak::python;
  nanobind::set_leak_warnings(false);  // A daemon thread may hold a model at exit.
  nanobind::register_exception_translator([](const std::exception_ptr& error, void* /*payload*/) {
    const nanobind::object exception = python::exception_of(error);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  });
  module.attr("version") = python::to_python(std::string(simak::version()));
  module.def("cached_weights", [] { return python::to_python(python::without_gil(simak::cached_weights)); });
  module.def("clear_cached_weights", [] { python::without_gil(simak::clear_cached_weights); });
  python::bind_loading(module);
  python::bind_engine(module);
  python::bind_ops(module);
}

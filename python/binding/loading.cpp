#include <atomic>
#include <future>
#include <mutex>
#include <thread>

#include "module.h"
#include "requests.h"
#include "results.h"

namespace simak::python {
namespace {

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

}  // namespace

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

}  // namespace simak::python

#include "batch.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "interrupt.h"

namespace simak::cli {
namespace {

using namespace std::chrono_literals;

constexpr auto kPatience = 20ms;                // How soon a new line or Ctrl-C is noticed.
constexpr std::size_t kWindowBytes = 4U << 20;  // Of pending input: long lines fill the engine by themselves.
constexpr std::size_t kFlushBytes = 1U << 16;

}  // namespace

Batch::Batch(const Settings& settings, BatchTraits traits)
    : reader_(settings.io, traits.standard_input),
      output_(settings.io.output),
      json_(settings.io.json),
      // A pending input has at least one token to run, so this many fill a step.
      window_size_(traits.in_turn ? 1 : static_cast<std::size_t>(std::max(settings.engine.tokens_in_step(), 512))),
      one_input_(traits.one_input) {
  const IoSettings& io = settings.io;
  std::error_code missing;
  if (io.texts.size() == 1 && io.texts.front().find_first_of("./") != std::string::npos &&
      std::filesystem::is_regular_file(io.texts.front(), missing)) {
    print_note(fmt::format("{:?} is taken as the text itself; --input reads a file's lines", io.texts.front()));
  }
  if (!io.output) return;
  if (!json_ && !traits.plain_is_json && (io.output->ends_with(".json") || io.output->ends_with(".jsonl"))) {
    print_note(fmt::format("{} gets the plain output, since there is no --json", *io.output));
  }
  const std::string input = io.input.value_or("-") == "-" ? "/dev/stdin" : io.input.value_or("");
  if (io.texts.empty() && output_.replaces() && std::filesystem::equivalent(input, *io.output, missing)) {
    throw UsageError("--output names the input file, which would be lost; choose another name");
  }
  if (io.output->ends_with(".npy")) {
    if (!traits.writes_npy) throw UsageError("only embed and predict write .npy files");
    if (json_ || !output_.is_file()) throw UsageError("a .npy output must be a file, and cannot go with --json");
    npy_.emplace(output_);
  }
}

int Batch::run(const Submit& submit) {
  if (reader_.interactive()) print_remark("Reading standard input; Ctrl-D ends it.");
  hold_interrupts();
  work(submit);
  return finish();
}

void Batch::work(const Submit& submit) {
  Progress progress;
  std::deque<Entry> window;
  std::size_t window_bytes = 0;
  while (!window.empty() || !reader_.finished()) {
    if (interrupt_is_held()) {
      if (npy_ && succeeded_ > 0) npy_->finish();
      if (streamed_) output_.buffer() += '\n';
      output_.flush();
      check_interrupt();
    }
    show_progress(progress);
    const bool has_room = window.size() < window_size_ && window_bytes < kWindowBytes;
    if (!window.empty() && wait(window.front(), 0ms)) {
      write(window.front());
      window_bytes -= window.front().bytes;
      window.pop_front();
    } else if (const auto line = has_room ? reader_.next() : std::nullopt) {
      window.push_back(start(*line, submit));
      window_bytes += line->bytes;
    } else {
      // There is nothing to do but wait, so what is finished goes out first.
      output_.flush();
      window.empty() ? reader_.wait(kPatience) : void(wait(window.front(), kPatience));
    }
  }
}

Batch::Entry Batch::start(const Line& line, const Submit& submit) const {
  Entry entry{.number = line.number, .bytes = line.bytes, .blank = !line.record};
  if (!line.record) return entry;
  if (one_input_ && succeeded_ + failed_ > 0) {
    entry.error = "this kind of output holds one input, which is the first; use --json for several";
    return entry;
  }
  try {
    entry.id = line.record->id();
    entry.job = submit(*line.record);
  } catch (const Error& error) {
    // If a plain text is not supported, no line will be: say it once.
    if (error.code() == ErrorCode::unsupported && line.record->is_text() && !reader_.lone()) throw;
    entry.error = error.what();
  }
  return entry;
}

bool Batch::wait(Entry& entry, std::chrono::milliseconds timeout) {
  try {
    if (entry.job.ready && entry.job.ready(timeout)) entry.job.ready = nullptr;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::io_failure) throw;
    entry.error = error.what();
    entry.job = {};
  }
  return !entry.job.ready;
}

void Batch::stream(std::string_view text) {
  streamed_ |= !text.empty();
  output_.buffer() += text;
  output_.flush();
}

void Batch::write(Entry& entry) {
  bytes_done_ += entry.bytes;
  blank_ += entry.blank ? 1 : 0;
  if (entry.blank && (json_ || one_input_)) return;
  Reply reply(output_.buffer(), json_, npy_ ? &*npy_ : nullptr, !reader_.lone());
  reply.field("line", entry.number);
  if (!entry.id.empty()) reply.raw_field("id", entry.id);
  try {
    if (entry.job.write) entry.job.write(reply);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::io_failure) throw;
    entry.error = error.what();
  }
  if (entry.error) reply.field("error", *entry.error);
  if (!entry.error || !(streams() || one_input_) || streamed_) reply.close();
  if (!entry.blank) ++(entry.error ? failed_ : succeeded_);

  // Results go out before messages about them, in case both go to one place.
  const bool speaks = entry.error || !reply.notes().empty() || reader_.lone();
  if (output_.buffer().size() >= kFlushBytes || (speaks && !output_.is_file())) output_.flush();
  if (entry.error) print_error(reader_.place(entry.number) + *entry.error);
  for (const std::string& note : reply.notes()) print_note(reader_.place(entry.number) + note);
  if (reader_.lone() && !reply.remark().empty()) print_remark(reply.remark());
}

void Batch::show_progress(Progress& progress) {
  if (reader_.lone() || !progress.due() || reader_.interactive()) return;
  const std::int64_t done = succeeded_ + failed_;
  std::string status = fmt::format("{} done, {:.1f}/s", done, static_cast<double>(done) / progress.seconds());
  std::optional<double> fraction;
  if (const auto size = reader_.size()) {
    fraction = static_cast<double>(bytes_done_) / static_cast<double>(*size);
    if (*fraction > 0 && *fraction <= 1) {
      const auto left = static_cast<std::int64_t>(progress.seconds() * (1 / *fraction - 1));
      status += fmt::format(", {}:{:02} left", left / 60, left % 60);
    }
  }
  progress.draw(fraction, status);
}

int Batch::finish() {
  if (failed_ > 0 && !reader_.lone()) print_error(fmt::format("{} of {} inputs failed", failed_, failed_ + succeeded_));
  if (failed_ > 0 && succeeded_ == 0 && (output_.replaces() || one_input_)) {
    output_.discard();
    return 1;
  }
  if (npy_) {
    npy_->finish();
    if (blank_ + failed_ > 0) {
      print_note(fmt::format("rows follow the input's lines, so each blank or failed line has a row of NaN: {} in all",
                             blank_ + failed_));
    }
  }
  output_.commit();
  return failed_ > 0 ? 1 : 0;
}

}  // namespace simak::cli

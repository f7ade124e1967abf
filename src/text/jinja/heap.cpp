#include "text/jinja/heap.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"

namespace simak::text::jinja {
namespace {

constexpr std::int64_t kStepsPerInputByte = 16;
constexpr std::size_t kBytesPerInputByte = 64;

void append(Heap& heap, Buffer& buffer, const Text& text) {
  heap.allocate(2 * text.size());
  if (text.buffer != nullptr) {
    buffer.origins.append(text.origins());
  } else {
    buffer.origins.append(text.size(), static_cast<char>(text.origin));
  }
  buffer.bytes.append(text.bytes);
}

}  // namespace

void Heap::limit(const Limits& limits) {
  steps_left_ = limits.steps + kStepsPerInputByte * static_cast<std::int64_t>(bytes_);
  max_bytes_ = limits.bytes + kBytesPerInputByte * bytes_;
}

void Heap::allocate(std::size_t bytes) {
  if (bytes > max_bytes_ - bytes_) fail(ErrorCode::bad_request, "it needs more than {} MB of memory", max_bytes_ >> 20);
  bytes_ += bytes;
}

void Heap::fail_steps() { fail(ErrorCode::bad_request, "it takes too many steps"); }
void Heap::fail_depth() { fail(ErrorCode::bad_request, "it recurses more than {} deep", kMaxDepth); }

template <class T>
T* Heap::make(std::deque<T>& pool) {
  allocate(sizeof(T));
  return &pool.emplace_back();
}

Text Heap::borrow(std::string_view bytes) {
  allocate(bytes.size());
  return {bytes, Origin::user};
}

Text Heap::copy(std::string_view bytes, Origin origin) {
  allocate(bytes.size());
  return {make(buffers_)->bytes.assign(bytes), origin};
}

List Heap::list(List::Kind kind) { return {.items = make(lists_), .kind = kind}; }

List Heap::tuple(const Value& first, const Value& second) {
  List pair = list(List::Kind::tuple);
  push(pair, first);
  push(pair, second);
  return pair;
}

void Heap::push(List& list, const Value& item) {
  allocate(sizeof(Value));
  list.items->push_back(item);
  ++list.size;
}

Dict* Heap::dict() { return make(dicts_); }

void Heap::set(Dict& dict, const Value& key, const Value& value) {
  const std::size_t before = dict.entries().size();
  scan(key.is<Text>() ? key.text().size() : 0);
  dict.set(key, value);
  allocate((dict.entries().size() - before) * sizeof(Dict::Entry));
}

const Value* Heap::keep(const Value& value) { return &(*make(values_) = value); }
Loop* Heap::loop() { return make(loops_); }
Macro* Heap::macro(const Macro& macro) { return &(*make(macros_) = macro); }

Writer::Writer(Heap& heap, std::size_t capacity) : heap_(heap) {
  heap.allocate(capacity);
  buffer_.bytes.reserve(capacity);
  buffer_.origins.reserve(capacity);
}

void Writer::write(const Text& text) { append(heap_, buffer_, text); }

Text Writer::finish() {
  if (buffer_.bytes.empty()) return {};
  Buffer* kept = heap_.make(heap_.buffers_);
  *kept = std::move(buffer_);
  return {.bytes = kept->bytes, .buffer = kept};
}

Text Writer::concatenate(Heap& heap, const Text& left, const Text& right) {
  if (right.size() == 0) return {.bytes = left.bytes, .origin = left.origin, .buffer = left.buffer};
  const std::size_t size = left.size() + right.size();
  Buffer* buffer = left.buffer;
  if (buffer != nullptr && left.bytes.data() + left.size() == buffer->bytes.data() + buffer->bytes.size() &&
      buffer->bytes.size() + right.size() <= std::min(buffer->bytes.capacity(), buffer->origins.capacity())) {
    append(heap, *buffer, right);
    return {.bytes = std::string_view(buffer->bytes).substr(buffer->bytes.size() - size), .buffer = buffer};
  }
  Writer out(heap, size + size / 2 + 32);
  out.write(left);
  out.write(right);
  return out.finish();
}

}  // namespace simak::text::jinja

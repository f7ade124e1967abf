#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace simak::text::jinja {

/// What a rendering may use beyond a share that grows with its input.
struct Limits {
  std::int64_t steps = 50'000'000;
  std::int64_t bytes = 256 << 20;
};

/// Owns all that one rendering makes, until its end, and counts the memory, steps and depth that it takes.
class Heap {
 public:
  Heap() = default;
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;

  /// What has been made so far is the input.
  void limit(const Limits& limits);

  void work(std::int64_t steps = 1) {
    steps_left_ -= steps;
    if (steps_left_ < 0) fail_steps();
  }
  /// For reading text without copying it.
  void scan(std::size_t bytes) { work(1 + static_cast<std::int64_t>(bytes / 16)); }
  /// Call it before the memory is taken.
  void allocate(std::size_t bytes);

  /// One level of recursion, for as long as it lives. It is also a step.
  class Level {
   public:
    explicit Level(Heap& heap) : heap_(heap) {
      heap.work();
      if (++heap.depth_ > kMaxDepth) fail_depth();
    }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --heap_.depth_; }

   private:
    Heap& heap_;
  };

  /// Users' text, not copied: it must outlive the heap.
  Text borrow(std::string_view bytes);
  Text copy(std::string_view bytes, Origin origin);
  List list(List::Kind kind = List::Kind::list);
  List tuple(const Value& first, const Value& second);
  /// `list` must end where its items do, as a new one does.
  void push(List& list, const Value& item);
  Dict* dict();
  void set(Dict& dict, const Value& key, const Value& value);
  const Value* keep(const Value& value);
  Loop* loop();
  Macro* macro(const Macro& macro);

 private:
  friend class Writer;
  static constexpr int kMaxDepth = 1000;

  [[noreturn]] static void fail_steps();
  [[noreturn]] static void fail_depth();
  template <class T>
  T* make(std::deque<T>& pool);

  std::int64_t steps_left_ = std::numeric_limits<std::int64_t>::max();
  std::size_t bytes_ = 0;
  std::size_t max_bytes_ = std::numeric_limits<std::size_t>::max();
  int depth_ = 0;
  std::deque<Buffer> buffers_;
  std::deque<std::vector<Value>> lists_;
  std::deque<Dict> dicts_;
  std::deque<Value> values_;
  std::deque<Loop> loops_;
  std::deque<Macro> macros_;
};

/// Builds a `Text` from pieces. Every new string is made here, so none can lose track of its origin.
class Writer {
 public:
  explicit Writer(Heap& heap, std::size_t capacity = 0);

  void write(const Text& text);
  void write(std::string_view bytes, Origin origin = Origin::author) { write(Text{bytes, origin}); }
  Text finish();

  /// Takes time for `right` alone where `left` can grow in place, so that collecting text in a variable is linear.
  static Text concatenate(Heap& heap, const Text& left, const Text& right);

 private:
  Heap& heap_;
  Buffer buffer_;
};

}  // namespace simak::text::jinja

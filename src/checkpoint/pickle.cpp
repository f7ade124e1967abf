#include "checkpoint/pickle.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "base/fail.h"

namespace simak {
namespace {

using Kind = PickleValue::Kind;

// A tensor takes about 35 instructions and 200 bytes.
constexpr int kMaxInstructions = 2'000'000;
constexpr std::uint64_t kMaxBytes = 100'000'000;
constexpr std::size_t kMaxLine = 256;
constexpr std::string_view kOrderedDict = "collections.OrderedDict";

/// The instructions of protocols 2 to 5 that plain data needs, named as in Python's `pickletools`.
enum class Op : std::uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  short_binunicode = 0x8c,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
};

/// Reads a stretch of a file in order, through a buffer.
class Cursor {
 public:
  Cursor(const File& file, std::uint64_t begin, std::uint64_t limit)
      : file_(file), begin_(begin), position_(begin), limit_(limit) {}

  [[nodiscard]] std::uint64_t position() const { return position_; }

  /// Valid until the next call.
  std::string_view bytes(std::uint64_t count) {
    if (position_ > limit_ || count > limit_ - position_) {
      fail(ErrorCode::bad_checkpoint, "{} is truncated: its pickle breaks off; download or copy it again",
           file_.path().string());
    }
    if (position_ - begin_ + count > kMaxBytes) fail_here(fmt::format("is over {} bytes", kMaxBytes));
    if (count > ahead_.size()) {
      buffer_.resize(std::min(std::max<std::uint64_t>(count, 1 << 16), limit_ - position_));
      file_.read(position_, std::as_writable_bytes(std::span(buffer_)));
      ahead_ = buffer_;
    }
    const std::string_view taken = ahead_.substr(0, count);
    ahead_.remove_prefix(count);
    position_ += count;
    return taken;
  }

  template <class Number>
  Number number() {
    Number value{};
    const std::string_view stored = bytes(sizeof value);
    std::memcpy(&value, stored.data(), stored.size());
    return value;
  }

  std::string line() {
    std::string text;
    for (char c = number<char>(); c != '\n'; c = number<char>()) {
      if (text.size() == kMaxLine) fail_here("has a name that is too long");
      text += c;
    }
    return text;
  }

  [[noreturn]] void fail_here(std::string_view cause) const {
    fail(ErrorCode::bad_checkpoint, "the pickle in {} {} (at byte {})", file_.path().string(), cause, position_);
  }

 private:
  const File& file_;
  std::uint64_t begin_;
  std::uint64_t position_;
  std::uint64_t limit_;
  std::string buffer_;
  std::string_view ahead_;
};

/// The pickle stack machine. Each instruction makes at most one value, and none recurses.
class Machine {
 public:
  Machine(Cursor& in, std::deque<PickleValue>& values, Pickle::Allowed is_allowed)
      : in_(in), values_(values), is_allowed_(is_allowed) {}

  const PickleValue* run() {
    for (int count = 0; count < kMaxInstructions; ++count) {
      const Op op = static_cast<Op>(in_.number<std::uint8_t>());
      if (op == Op::stop) return pop();
      step(op);
    }
    in_.fail_here(fmt::format("has more than {} instructions", kMaxInstructions));
  }

 private:
  using Items = std::vector<const PickleValue*>;

  void step(Op op) {
    switch (op) {
      case Op::proto:
        in_.bytes(1);
        return;
      case Op::frame:
        in_.bytes(8);
        return;
      case Op::mark:
        return marks_.push_back(stack_.size());

      case Op::none:
        return push({});
      case Op::newfalse:
        return push({Kind::integer, 0});
      case Op::newtrue:
        return push({Kind::integer, 1});
      case Op::binint1:
        return push({Kind::integer, in_.number<std::uint8_t>()});
      case Op::binint2:
        return push({Kind::integer, in_.number<std::uint16_t>()});
      case Op::binint:
        return push({Kind::integer, in_.number<std::int32_t>()});
      case Op::long1:
        return push_long(in_.number<std::uint8_t>());
      case Op::binfloat:
        return push_bytes(Kind::opaque, 8);
      case Op::short_binbytes:
        return push_bytes(Kind::opaque, in_.number<std::uint8_t>());
      case Op::binbytes:
        return push_bytes(Kind::opaque, in_.number<std::uint32_t>());
      case Op::short_binstring:
      case Op::short_binunicode:
        return push_bytes(Kind::text, in_.number<std::uint8_t>());
      case Op::binstring:
      case Op::binunicode:
        return push_bytes(Kind::text, in_.number<std::uint32_t>());

      case Op::empty_dict:
        return push({Kind::dict});
      case Op::empty_list:
      case Op::empty_tuple:
        return push({Kind::sequence});
      case Op::tuple1:
        return push({.kind = Kind::sequence, .items = pop(1)});
      case Op::tuple2:
        return push({.kind = Kind::sequence, .items = pop(2)});
      case Op::tuple3:
        return push({.kind = Kind::sequence, .items = pop(3)});
      case Op::tuple:
        return push({.kind = Kind::sequence, .items = pop_to_mark()});
      case Op::append:
        return extend(Kind::sequence, pop(1));
      case Op::appends:
        return extend(Kind::sequence, pop_to_mark());
      case Op::setitem:
        return extend(Kind::dict, pop(2));
      case Op::setitems:
        return extend(Kind::dict, pop_to_mark());

      case Op::binput:
        return remember(in_.number<std::uint8_t>());
      case Op::long_binput:
        return remember(in_.number<std::uint32_t>());
      case Op::memoize:
        return remember(memo_.size());
      case Op::binget:
        return recall(in_.number<std::uint8_t>());
      case Op::long_binget:
        return recall(in_.number<std::uint32_t>());

      case Op::global: {
        const std::string module = in_.line();
        return push_global(module, in_.line());
      }
      case Op::stack_global: {
        const Items names = pop(2);
        return push_global(names[0]->text, names[1]->text);
      }
      case Op::reduce:
        return push_call(pop(2));
      case Op::binpersid:
        return push({.kind = Kind::persistent, .items = pop(1)});
      // It sets attributes: a state dict's `_metadata`, which says nothing about the values.
      case Op::build:
        pop();
        return extend(Kind::dict, {});
      default:
        in_.fail_here(fmt::format("has the instruction {:#04x}, which tensors do not need", fmt::underlying(op)));
    }
  }

  void push(PickleValue value) { stack_.push_back(&values_.emplace_back(std::move(value))); }

  void push_bytes(Kind kind, std::uint64_t count) { push({.kind = kind, .text = std::string(in_.bytes(count))}); }

  void push_long(std::size_t count) {
    if (count == 0) return push({Kind::integer, 0});
    if (count > sizeof(std::int64_t)) return push_bytes(Kind::opaque, count);
    const std::string_view bytes = in_.bytes(count);
    std::int64_t value = (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::memcpy(&value, bytes.data(), count);
    push({Kind::integer, value});
  }

  void push_global(std::string_view module, std::string_view name) {
    std::string global = fmt::format("{}.{}", module.substr(0, kMaxLine), name.substr(0, kMaxLine));
    if (global != kOrderedDict && !is_allowed_(global)) {
      in_.fail_here(
          fmt::format("refers to {:?}; simak runs no code, and reads only a plain state dict of tensors", global));
    }
    push({.kind = Kind::global, .text = std::move(global)});
  }

  void push_call(Items call) {
    if (call[0]->kind != Kind::global || call[1]->kind != Kind::sequence) in_.fail_here("has a malformed call");
    if (call[0]->text != kOrderedDict) return push({.kind = Kind::call, .items = std::move(call)});
    push({Kind::dict});
    if (call[1]->items.empty()) return;
    // Python 2 passes the members as a list of pairs.
    for (const PickleValue* pair : call[1]->items[0]->items) {
      if (pair->items.size() != 2 || ++copied_pairs_ > kMaxInstructions) in_.fail_here("has a malformed OrderedDict");
      extend(Kind::dict, pair->items);
    }
  }

  void require(std::size_t count) const {
    if (stack_.size() - (marks_.empty() ? 0 : marks_.back()) < count)
      in_.fail_here("uses a value that it has not made");
  }

  Items pop(std::size_t count) {
    require(count);
    Items items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  const PickleValue* pop() { return pop(1).front(); }

  Items pop_to_mark() {
    if (marks_.empty()) in_.fail_here("closes a group that it has not opened");
    Items items = pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  void extend(Kind kind, const Items& items) {
    require(1);
    PickleValue& container = *stack_.back();
    if (container.kind != kind || (kind == Kind::dict && items.size() % 2 != 0))
      in_.fail_here("has a malformed container");
    container.items.append_range(items);
  }

  void remember(std::uint32_t key) {
    require(1);
    memo_[key] = stack_.back();
  }

  void recall(std::uint32_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) in_.fail_here("uses a value that it has not made");
    stack_.push_back(found->second);
  }

  Cursor& in_;
  std::deque<PickleValue>& values_;
  Pickle::Allowed is_allowed_;
  std::vector<PickleValue*> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint32_t, PickleValue*> memo_;
  int copied_pairs_ = 0;
};

}  // namespace

Pickle::Pickle(const File& file, std::uint64_t begin, std::uint64_t limit, Allowed is_allowed) {
  Cursor in(file, begin, limit);
  root_ = Machine(in, values_, is_allowed).run();
  end_ = in.position();
}

}  // namespace simak

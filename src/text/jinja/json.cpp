#include "text/jinja/json.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "base/fail.h"

namespace simak::text::jinja {
namespace {

constexpr std::size_t kMaxDepth = 100;

/// Builds values straight from the parser's events, which keeps the order of keys and the digits of long integers.
class Builder {
 public:
  Builder(Heap& heap, std::string_view name) : heap_(heap), name_(name) {}

  [[nodiscard]] const Value& result() const { return result_; }

  bool null() { return add(None{}); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) {
    if (value > std::numeric_limits<std::int64_t>::max()) return number_float(0, std::to_string(value));
    return add(static_cast<std::int64_t>(value));
  }
  bool number_float(double value, const std::string& spelling) {
    if (spelling.find_first_not_of("-0123456789") != std::string::npos) return add(value);
    return add(BigInteger{heap_.copy(spelling, Origin::user).bytes});
  }
  bool string(const std::string& value) { return add(heap_.copy(value, Origin::user)); }
  static bool binary(const nlohmann::json::binary_t& /*value*/) { return false; }

  bool start_object(std::size_t /*size*/) { return open({.dict = heap_.dict()}); }
  bool key(const std::string& value) {
    open_.back().key = heap_.copy(value, Origin::user);
    return true;
  }
  bool end_object() { return close(open_.back().dict); }
  bool start_array(std::size_t /*size*/) { return open({.list = heap_.list()}); }
  bool end_array() { return close(open_.back().list); }

  bool parse_error(std::size_t byte, const std::string& /*token*/, const std::exception& /*error*/) {
    fail(ErrorCode::bad_request, "{} is not valid JSON: the error is at byte {}", name_, byte);
  }

 private:
  struct Container {
    Dict* dict = nullptr;
    Text key;
    List list;
  };

  bool open(const Container& container) {
    if (open_.size() == kMaxDepth) fail(ErrorCode::bad_request, "{} is nested more than {} deep", name_, kMaxDepth);
    open_.push_back(container);
    return true;
  }

  bool close(const Value& container) {
    open_.pop_back();
    return add(container);
  }

  bool add(const Value& value) {
    if (open_.empty()) {
      result_ = value;
    } else if (Container& parent = open_.back(); parent.dict != nullptr) {
      heap_.set(*parent.dict, parent.key, value);
    } else {
      heap_.push(parent.list, value);
    }
    return true;
  }

  Heap& heap_;
  std::string_view name_;
  std::vector<Container> open_;
  Value result_;
};

}  // namespace

const Dict* read_json_object(Heap& heap, std::string_view json, std::string_view name) {
  Builder builder(heap, name);
  nlohmann::json::sax_parse(json, &builder);
  const Dict* object = builder.result().as_dict();
  if (object == nullptr) {
    fail(ErrorCode::bad_request, "{} must be a JSON object, not {}", name, builder.result().describe());
  }
  return object;
}

}  // namespace simak::text::jinja

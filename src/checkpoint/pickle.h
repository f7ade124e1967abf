#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace simak {

struct PickleValue {
  enum class Kind {
    none,
    integer,  ///< Or a Boolean.
    opaque,   ///< A float, bytes or a huge integer; `text` holds its bytes.
    text,
    sequence,    ///< A list or a tuple.
    dict,        ///< `items` are keys and values in turn.
    global,      ///< `text` is `module.name`.
    call,        ///< `items` are a global and the sequence of its arguments.
    persistent,  ///< `items` is the id of something kept outside the pickle.
  };
  Kind kind = Kind::none;
  std::int64_t integer = 0;
  std::string text;
  std::vector<const PickleValue*> items;
};

/// A Python pickle, read as inert data. Nothing is looked up or called: a global is a name and a call is a record of
/// one. Only `collections.OrderedDict` has a meaning, that of a dict.
class Pickle {
 public:
  using Allowed = bool (*)(std::string_view global);

  /// Reads the pickle that starts at `begin`, and not beyond `limit`. A global that is not allowed is an error.
  Pickle(const File& file, std::uint64_t begin, std::uint64_t limit, Allowed is_allowed);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;
  ~Pickle() = default;

  /// Values may be shared, and may contain themselves.
  [[nodiscard]] const PickleValue& root() const { return *root_; }
  /// The offset of the byte after it.
  [[nodiscard]] std::uint64_t end() const { return end_; }

 private:
  std::deque<PickleValue> values_;
  const PickleValue* root_ = nullptr;
  std::uint64_t end_ = 0;
};

}  // namespace simak

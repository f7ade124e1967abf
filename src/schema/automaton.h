#pragma once

#include <unordered_map>

#include "schema/grammar.h"
#include "schema/matcher.h"

namespace simak::schema {

/// A deterministic automaton over bytes, built as it is used. A state is the set of stacks that the text so far can
/// have led to. Every stack can be finished, so every state but the dead one can.
class Automaton {
 public:
  static constexpr int kDead = 0;
  static constexpr int kStart = 1;

  /// It keeps both references.
  Automaton(const Grammar& grammar, const Frame& frame);

  int next(int state, unsigned char byte) {
    const int known = transitions_[state][byte];
    return known != kUnknown ? known : learn(state, byte);
  }
  /// How many stacks a state follows, which is what learning a step from it costs.
  [[nodiscard]] std::size_t width(int state) const { return states_[state]->size(); }
  [[nodiscard]] bool can_end(int state) const;
  /// How many characters may follow, if the state is in a string that takes any at all.
  [[nodiscard]] std::optional<int> room_in_open_string(int state) const;
  /// A state that allows the same next `horizon` bytes, and forgets a string's length if that is far from its limits.
  int simplified(int state, int horizon);
  /// The same state, from another automaton for this grammar.
  int adopt(const Automaton& other, int state);
  [[nodiscard]] std::size_t bytes() const;

 private:
  static constexpr int kUnknown = -1;
  static constexpr int kNone = -1;

  enum class Phase : int {
    free_text,
    leading_space,
    before,
    after,  // Around the value.
    text,   // In a scalar or string.
    opened,
    comma,
    key,
    colon,
    value,
    member_done,
  };

  /// The top of a stack. Stacks are interned, and share what lies below.
  struct Stack {
    int below = kNone;
    int shape = kNone;
    Phase phase;
    int at = 0;     ///< The text's state, the member's index, or the position in a part of the frame.
    int count = 0;  ///< Of characters, items or members, as far as the limits care. `kNone` is never counted.
    int key_bytes = 0;
    int indent = kNone;  ///< How much more white space may come, once some has.
    int nesting = 0;
    bool operator==(const Stack&) const = default;
  };
  struct StackHash {
    std::size_t operator()(const Stack& stack) const;
  };
  using Stacks = std::u32string;  // For its hash, and because a short one needs no allocation.

  int intern(const Stack& stack);
  int intern(const Stacks& stacks);
  int adopt_stack(const Automaton& other, int stack);
  int learn(int state, unsigned char byte);

  // Each of these adds to `reached_` the stacks that `byte` leads to.
  void step(Stack stack, unsigned char byte);
  void step_frame(Stack stack, unsigned char byte);
  void step_text(Stack stack, unsigned char byte);
  void step_container(Stack stack, unsigned char byte);
  void step_key(Stack stack, unsigned char byte);
  void begin_value(int value, const Stack& then, unsigned char byte);
  void reach(int stack);
  void reach(const Stack& stack) { reach(intern(stack)); }

  [[nodiscard]] bool fits(int value, const Stack& stack) const;
  [[nodiscard]] bool can_take(const Stack& stack, int member) const;
  [[nodiscard]] bool can_continue(const Stack& stack) const;

  const Grammar& grammar_;
  const Frame& frame_;
  std::vector<Stack> stacks_;
  std::unordered_map<Stack, int, StackHash> stack_ids_;
  std::vector<const Stacks*> states_;
  std::unordered_map<Stacks, int> state_ids_;
  std::deque<std::array<int, 256>> transitions_;
  std::size_t stacks_in_states_ = 0;
  Stacks reached_;
  std::vector<char> is_reached_;  ///< By stack.
};

}  // namespace simak::schema

#include "schema/automaton.h"

#include <algorithm>
#include <utility>

namespace simak::schema {
namespace {

using Kind = Grammar::Shape::Kind;

constexpr int kSpaceBeforeFrame = 4;
constexpr int kIndentPerLevel = 4;
constexpr int kMaxIndent = 40;

/// Without an upper limit, all counts from the lower one on are alike.
int counted(const Grammar::Shape& shape, int count) {
  return shape.max == kUnbounded ? std::min(count + 1, shape.min) : count + 1;
}

int member_value(const Grammar::Shape& shape, int member) {
  return member < std::ssize(shape.members) ? shape.members[member].value : shape.rest;
}

int required_from(const Grammar::Shape& shape, int member) {
  return member < std::ssize(shape.members) ? shape.members[member].required_from_here : 0;
}

}  // namespace

std::size_t Automaton::StackHash::operator()(const Stack& stack) const {
  static_assert(std::has_unique_object_representations_v<Stack>);
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(&stack), sizeof stack});
}

Automaton::Automaton(const Grammar& grammar, const Frame& frame) : grammar_(grammar), frame_(frame) {
  intern(Stacks());
  intern(Stacks(1, intern(Stack{.phase = frame.free_until.empty() ? Phase::leading_space : Phase::free_text})));
}

int Automaton::intern(const Stack& stack) {
  const auto [entry, added] = stack_ids_.try_emplace(stack, stacks_.size());
  if (added) stacks_.push_back(stack);
  return entry->second;
}

int Automaton::intern(const Stacks& stacks) {
  const auto [entry, added] = state_ids_.try_emplace(stacks, states_.size());
  if (added) {
    states_.push_back(&entry->first);
    transitions_.emplace_back().fill(kUnknown);
    stacks_in_states_ += stacks.size();
  }
  return entry->second;
}

std::size_t Automaton::bytes() const {
  return states_.size() * sizeof transitions_[0] + stacks_.size() * 3 * sizeof(Stack) + stacks_in_states_ * sizeof(int);
}

int Automaton::adopt_stack(const Automaton& other, int stack) {
  Stack copy = other.stacks_[stack];
  if (copy.below != kNone) copy.below = adopt_stack(other, copy.below);
  return intern(copy);
}

int Automaton::adopt(const Automaton& other, int state) {
  Stacks stacks = *other.states_[state];
  for (char32_t& stack : stacks) stack = adopt_stack(other, stack);
  return intern(stacks);
}

bool Automaton::can_end(int state) const {
  return std::ranges::any_of(*states_[state], [&](int id) {
    const Stack* stack = &stacks_[id];
    if (stack->phase == Phase::text) {
      const Grammar::Shape& shape = grammar_.shapes[stack->shape];
      if (shape.kind == Kind::scalar && shape.text->states[stack->at].accepts) stack = &stacks_[stack->below];
    }
    if (stack->phase == Phase::free_text) return frame_.repeats;
    return stack->phase == Phase::after && stack->at == std::ssize(frame_.after);
  });
}

std::optional<int> Automaton::room_in_open_string(int state) const {
  std::optional<int> room;
  for (const int id : *states_[state]) {
    const Stack& stack = stacks_[id];
    if (stack.phase != Phase::text || !grammar_.shapes[stack.shape].text->states[stack.at].open) return std::nullopt;
    room = std::max(room.value_or(0), grammar_.shapes[stack.shape].max - stack.count);
  }
  return room;
}

int Automaton::simplified(int state, int horizon) {
  Stacks stacks = *states_[state];
  for (char32_t& id : stacks) {
    Stack stack = stacks_[id];
    if (stack.phase != Phase::text) continue;
    const Grammar::Shape& shape = grammar_.shapes[stack.shape];
    // No state needs more characters than there are states.
    const int margin = horizon + std::ssize(shape.text->states);
    if (shape.max == kUnbounded || stack.count < shape.min || shape.max - stack.count <= margin) continue;
    stack.count = kNone;
    id = intern(stack);
  }
  return intern(stacks);
}

int Automaton::learn(int state, unsigned char byte) {
  for (const int stack : reached_) is_reached_[stack] = 0;
  reached_.clear();
  const Stacks& stacks = *states_[state];
  for (const int stack : stacks) {
    if (reached_.size() < kMaxAlternatives) step(stacks_[stack], byte);
  }
  const int next = reached_.empty() ? kDead : intern(reached_);
  std::array<int, 256>& row = transitions_[state];
  // In a string most bytes act alike, and one with a length limit has new states at every character.
  if (stacks.size() == 1 && stacks_[stacks[0]].phase == Phase::text && byte != '"') {
    const Stack& stack = stacks_[stacks[0]];
    if (const Grammar::Shape& shape = grammar_.shapes[stack.shape]; shape.kind == Kind::string) {
      const auto& targets = shape.text->states[stack.at].next;
      const int target = targets[byte];
      const int after_quote = row['"'];
      for (int other = 0; other < 256; ++other) row[other] = targets[other] == target ? next : row[other];
      row['"'] = after_quote;
    }
  }
  return row[byte] = next;
}

void Automaton::reach(int stack) {
  // Dropping a reading narrows what may follow, and leaves the others as sound as they were.
  is_reached_.resize(stacks_.size());
  if (reached_.size() < kMaxAlternatives && std::exchange(is_reached_[stack], 1) == 0) reached_.push_back(stack);
}

void Automaton::step(Stack stack, unsigned char byte) {
  if (stack.shape == kNone) {
    step_frame(stack, byte);
  } else if (stack.phase == Phase::text) {
    step_text(stack, byte);
  } else {
    step_container(stack, byte);
  }
}

void Automaton::step_frame(Stack stack, unsigned char byte) {
  if (stack.phase == Phase::free_text) {
    std::string seen = frame_.free_until.substr(0, stack.at) + static_cast<char>(byte);
    while (!frame_.free_until.starts_with(seen)) seen.erase(0, 1);
    reach(seen == frame_.free_until ? Stack{.phase = Phase::leading_space}
                                    : Stack{.phase = Phase::free_text, .at = static_cast<int>(seen.size())});
  } else if (stack.phase == Phase::leading_space) {
    const int limit = frame_.free_until.empty() && frame_.before.empty() ? 1 : kSpaceBeforeFrame;
    if ((byte == ' ' || byte == '\n') && stack.at++ < limit) reach(stack);
    step_frame({.phase = Phase::before}, byte);
  } else if (const std::string& literal = stack.phase == Phase::before ? frame_.before : frame_.after;
             stack.at < std::ssize(literal)) {
    if (literal[stack.at++] == static_cast<char>(byte)) reach(stack);
  } else if (stack.phase == Phase::before) {
    begin_value(Grammar::kRoot, {.phase = Phase::after}, byte);
  } else if (frame_.repeats) {
    step_frame({.phase = Phase::free_text}, byte);
  }
}

void Automaton::begin_value(int value, const Stack& then, unsigned char byte) {
  for (const int id : grammar_.values[value].shapes) {
    const Grammar::Shape& shape = grammar_.shapes[id];
    if (then.nesting + shape.nesting > kMaxNesting) continue;
    if (shape.kind == Kind::scalar) {
      const int at = shape.text->states[Dfa::kStart].next[byte];
      if (at != Dfa::kDead) reach({.below = intern(then), .shape = id, .phase = Phase::text, .at = at});
    } else if (shape.kind == Kind::string) {
      if (byte == '"') reach({.below = intern(then), .shape = id, .phase = Phase::text, .at = Dfa::kStart});
    } else if (shape.kind == Kind::array ? byte == '[' : byte == '{') {
      reach({.below = intern(then), .shape = id, .phase = Phase::opened, .nesting = then.nesting + 1});
    }
  }
}

void Automaton::step_text(Stack stack, unsigned char byte) {
  const Grammar::Shape& shape = grammar_.shapes[stack.shape];
  const Dfa::State& from = shape.text->states[stack.at];
  if (from.accepts && shape.kind == Kind::scalar) step(stacks_[stack.below], byte);
  if (from.accepts && shape.kind == Kind::string && byte == '"' && (stack.count >= shape.min || stack.count == kNone)) {
    reach(stack.below);
  }
  stack.at = from.next[byte];
  if (stack.at == Dfa::kDead) return;
  if (from.between_characters && stack.count != kNone) stack.count = counted(shape, stack.count);
  if (stack.count + shape.text->states[stack.at].characters_needed <= shape.max) reach(stack);
}

bool Automaton::fits(int value, const Stack& stack) const {
  return stack.nesting + grammar_.values[value].nesting <= kMaxNesting;
}

/// Whether the container can still be finished if this member comes next. The index after the last is any other.
bool Automaton::can_take(const Stack& stack, int member) const {
  const Grammar::Shape& shape = grammar_.shapes[stack.shape];
  const bool needs_key = shape.kind == Kind::object && member == std::ssize(shape.members);
  return stack.count + 1 + required_from(shape, member + 1) <= shape.max && fits(member_value(shape, member), stack) &&
         (!needs_key || fits(shape.rest_key, stack));
}

bool Automaton::can_continue(const Stack& stack) const {
  const Grammar::Shape& shape = grammar_.shapes[stack.shape];
  for (int member = stack.at;; ++member) {
    if (can_take(stack, member)) return true;
    if (shape.kind == Kind::array || member == std::ssize(shape.members) || shape.members[member].required)
      return false;
  }
}

void Automaton::step_container(Stack stack, unsigned char byte) {
  const Grammar::Shape& shape = grammar_.shapes[stack.shape];
  const int listed = shape.members.size();
  const bool is_array = shape.kind == Kind::array;
  const auto moved = [&](Phase phase, int at) {
    return Stack{stack.below, stack.shape, phase, at, stack.count, 0, kNone, stack.nesting};
  };
  if (stack.phase == Phase::key) return step_key(stack, byte);
  if (stack.phase == Phase::colon) {
    if (byte == ':') reach(moved(Phase::value, stack.at));
    return;
  }

  const bool can_close = (stack.phase == Phase::opened || stack.phase == Phase::member_done) &&
                         stack.count >= shape.min && required_from(shape, stack.at) == 0;
  if (byte == ' ' || byte == '\n' || byte == '\t') {
    // A gap is one space, or a new line and its indentation. None comes before a comma.
    if (stack.phase == Phase::member_done && !can_close) return;
    if (stack.indent == kNone ? byte == '\t' : byte == '\n' || stack.indent == 0) return;
    const int indent = byte == '\n' ? std::min(kIndentPerLevel * (stack.nesting + 1), kMaxIndent) : 0;
    stack.indent = stack.indent == kNone ? indent : stack.indent - 1;
    reach(stack);
  } else if (is_array ? byte == ']' : byte == '}') {
    if (can_close) reach(stack.below);
  } else if (stack.phase == Phase::member_done) {
    if (byte == ',' && stack.indent == kNone && can_continue(stack)) reach(moved(Phase::comma, stack.at));
  } else if (is_array || stack.phase == Phase::value) {
    Stack then = moved(Phase::member_done, std::min(stack.at + 1, listed));
    then.count = counted(shape, stack.count);
    if (can_take(stack, stack.at)) begin_value(member_value(shape, stack.at), then, byte);
  } else if (byte == '"') {
    step_key(moved(Phase::key, stack.at), byte);
    if (required_from(shape, stack.at) == 0 && can_take(stack, listed)) {
      begin_value(shape.rest_key, moved(Phase::colon, listed), byte);
    }
  }
}

/// `at` is the first member that may come and whose key starts with the bytes so far.
void Automaton::step_key(Stack stack, unsigned char byte) {
  const auto& members = grammar_.shapes[stack.shape].members;
  for (int member = stack.at; member < std::ssize(members); ++member) {
    const std::string& key = members[member].key;
    const int size = stack.key_bytes;
    if (size < std::ssize(key) && key[size] == static_cast<char>(byte) &&
        key.compare(0, size, members[stack.at].key, 0, size) == 0 && can_take(stack, member)) {
      stack.at = member;
      if (++stack.key_bytes == std::ssize(key)) {
        stack.phase = Phase::colon;
        stack.key_bytes = 0;
      }
      return reach(stack);
    }
    if (members[member].required) return;
  }
}

}  // namespace simak::schema

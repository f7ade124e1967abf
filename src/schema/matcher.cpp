#include "schema/matcher.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>

#include "schema/vocabulary.h"

namespace simak::schema {
namespace {

constexpr std::size_t kMaxMemoBytes = 32 << 20;
constexpr std::size_t kMaxCachedBytes = 128 << 20;
constexpr std::size_t kMaxCachedSchemas = 64;

/// What has been worked out for a schema so far.
struct Memo {
  Memo(const Grammar& grammar, const Frame& frame) : automaton(grammar, frame) {}
  [[nodiscard]] std::size_t bytes() const { return automaton.bytes() + mask_bytes; }

  Automaton automaton;
  std::unordered_map<int, std::shared_ptr<const TokenMask>> masks;
  std::size_t mask_bytes = 0;
};

/// A schema in its frame, which all its matchers share.
struct Program {
  Program(std::string_view schema, Frame frame, const ByteSet& alphabet)
      : schema(schema), frame(std::move(frame)), grammar(compile_grammar(schema, alphabet)) {
    for (const unsigned char byte : this->frame.free_until + this->frame.before + this->frame.after) {
      if (!alphabet[byte]) fail_unwritable(byte);
    }
    for (const Dfa& text : grammar.texts) grammar_bytes += text.states.size() * sizeof(Dfa::State);
  }

  const std::string schema;
  const Frame frame;
  const Grammar grammar;
  std::size_t grammar_bytes = 0;
  std::atomic<std::size_t> memo_bytes = 0;

  std::mutex mutex;  ///< For this memo, and for earlier ones that matchers still hold.
  std::shared_ptr<Memo> memo = std::make_shared<Memo>(grammar, frame);
};

/// The programs that were used last.
class ProgramCache {
 public:
  std::shared_ptr<Program> get(std::string_view schema, const Frame& frame, const ByteSet& alphabet) {
    std::unique_lock lock(mutex_);
    const auto known = std::ranges::find_if(
        programs_, [&](const auto& program) { return program->schema == schema && program->frame == frame; });
    if (known != programs_.end()) {
      programs_.splice(programs_.begin(), programs_, known);
    } else {
      lock.unlock();
      auto program = std::make_shared<Program>(schema, frame, alphabet);
      lock.lock();
      programs_.push_front(std::move(program));
    }
    std::size_t count = 0;
    std::size_t bytes = 0;
    programs_.remove_if([&](const auto& program) {
      bytes += program->grammar_bytes + program->memo_bytes;
      ++count;
      return count > 1 && (count > kMaxCachedSchemas || bytes > kMaxCachedBytes);
    });
    return programs_.front();
  }

 private:
  std::mutex mutex_;
  std::list<std::shared_ptr<Program>> programs_;
};

}  // namespace

struct Lexicon::Parts {
  Vocabulary vocabulary;
  mutable ProgramCache programs;
};

Lexicon::Lexicon(std::vector<std::string> tokens, std::span<const Token> end_tokens)
    : parts(new Parts{Vocabulary(std::move(tokens), end_tokens)}) {}

Lexicon::~Lexicon() = default;

struct Matcher::State {
  std::shared_ptr<const Lexicon> lexicon;
  std::shared_ptr<Program> program;
  std::shared_ptr<Memo> memo;
  int at = Automaton::kStart;

  /// Locks the program and moves to its newest memo. A full one is started afresh, which bounds the memory.
  [[nodiscard]] std::unique_lock<std::mutex> enter() {
    std::unique_lock lock(program->mutex);
    program->memo_bytes = program->memo->bytes();
    if (program->memo_bytes > kMaxMemoBytes) program->memo = std::make_shared<Memo>(program->grammar, program->frame);
    if (memo && memo != program->memo) at = program->memo->automaton.adopt(memo->automaton, at);
    if (memo != program->memo) memo = program->memo;
    return lock;
  }
};

Matcher::Matcher(std::shared_ptr<const Lexicon> lexicon, std::string_view json_schema, const Frame& frame) {
  auto program = lexicon->parts->programs.get(json_schema, frame, lexicon->parts->vocabulary.alphabet());
  state_ = std::make_unique<State>(State{std::move(lexicon), std::move(program)});
}

Matcher::Matcher(const Matcher& other) : state_(std::make_unique<State>(*other.state_)) {}

Matcher& Matcher::operator=(const Matcher& other) {
  if (this != &other) *state_ = *other.state_;
  return *this;
}

Matcher::~Matcher() = default;

std::shared_ptr<const TokenMask> Matcher::allowed() const {
  const auto lock = state_->enter();
  const Vocabulary& vocabulary = state_->lexicon->parts->vocabulary;
  Memo& memo = *state_->memo;
  auto& mask = memo.masks[state_->at];
  if (mask) return mask;
  const int like = memo.automaton.simplified(state_->at, vocabulary.longest());
  auto& shared = memo.masks[like];
  if (!shared) {
    shared = std::make_shared<TokenMask>(vocabulary.allowed(memo.automaton, like, 2 * kMaxMemoBytes));
    memo.mask_bytes += shared->size() * sizeof(std::uint64_t);
  }
  mask = shared;
  return mask;
}

void Matcher::accept(Token token) {
  const auto lock = state_->enter();
  for (const char byte : state_->lexicon->parts->vocabulary.bytes(token)) {
    state_->at = state_->memo->automaton.next(state_->at, byte);
  }
}

}  // namespace simak::schema

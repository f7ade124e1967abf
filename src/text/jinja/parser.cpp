#include "text/jinja/parser.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <initializer_list>
#include <optional>
#include <utility>

#include "base/fail.h"
#include "text/jinja/lexer.h"

namespace simak::text::jinja {
namespace {

using Kind = Node::Kind;
using Lex = Lexeme::Kind;
using Words = std::initializer_list<std::string_view>;

// These bound the recursion of the parser and of all that walks its trees.
constexpr int kMaxNesting = 200;
constexpr int kMaxHeight = 400;

struct Infix {
  std::string_view spelling;
  int precedence;
  Operator op;
};

constexpr int kComparison = 0;
constexpr int kHighest = 4;
constexpr std::array<Infix, 15> kInfixes = {{{"==", kComparison, Operator::equal},
                                             {"!=", kComparison, Operator::not_equal},
                                             {"<", kComparison, Operator::less},
                                             {"<=", kComparison, Operator::less_equal},
                                             {">", kComparison, Operator::greater},
                                             {">=", kComparison, Operator::greater_equal},
                                             {"in", kComparison, Operator::in},
                                             {"+", 1, Operator::add},
                                             {"-", 1, Operator::subtract},
                                             {"~", 2, Operator::concatenate},
                                             {"*", 3, Operator::multiply},
                                             {"/", 3, Operator::divide},
                                             {"//", 3, Operator::floor_divide},
                                             {"%", 3, Operator::modulo},
                                             {"**", kHighest, Operator::power}}};

void adopt(Node& parent, Node&& child) {
  parent.height = std::max(parent.height, child.height + 1);
  if (parent.height > kMaxHeight) fail(ErrorCode::bad_checkpoint, "it is nested too deeply");
  parent.children.push_back(std::move(child));
}

/// Recursive descent, with Jinja's grammar.
class Parser {
 public:
  Parser(std::vector<Lexeme> lexemes, int& line) : lexemes_(std::move(lexemes)), line_(line) {}

  /// Statements up to one of the tags `ends`, whose name is then next; with none, up to the end of the template.
  Node block(Words ends) {
    const Nesting nesting(*this);
    Node statements = make(Kind::block);
    while (true) {
      if (peek().kind == Lex::end && ends.size() == 0) return statements;
      if (peek().kind == Lex::end) fail(ErrorCode::bad_checkpoint, "'{}' is missing", *std::rbegin(ends));
      const Lexeme& lexeme = take();
      if (lexeme.kind == Lex::data) {
        adopt(statements, named(Kind::string, lexeme.text));
      } else if (lexeme.kind == Lex::output_begin) {
        adopt(statements, tuple(&Parser::expression));
        expect(Lex::output_end, "'}}'");
      } else if (at_any(ends)) {
        return statements;
      } else {
        adopt(statements, statement());
        expect(Lex::tag_end, "'%}'");
      }
    }
  }

 private:
  class Nesting {
   public:
    explicit Nesting(Parser& parser) : depth_(parser.depth_) {
      if (++depth_ > kMaxNesting) fail(ErrorCode::bad_checkpoint, "it is nested too deeply");
    }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  // Lexemes.

  [[nodiscard]] const Lexeme& peek(std::size_t ahead = 0) const {
    return lexemes_[std::min(next_ + ahead, lexemes_.size() - 1)];
  }
  [[nodiscard]] bool at(std::string_view word, std::size_t ahead = 0) const {
    return (peek(ahead).kind == Lex::name || peek(ahead).kind == Lex::symbol) && peek(ahead).text == word;
  }
  [[nodiscard]] bool at_any(Words words) const {
    return std::ranges::any_of(words, [&](std::string_view word) { return at(word); });
  }
  const Lexeme& take() {
    const Lexeme& lexeme = peek();
    ++next_;
    line_ = lexeme.line;
    return lexeme;
  }
  bool accept(std::string_view word) {
    if (!at(word)) return false;
    take();
    return true;
  }
  [[noreturn]] void fail_expected(std::string_view wanted) {
    fail(ErrorCode::bad_checkpoint, "expected {}, but found '{:.40}'", wanted, take().text);
  }
  void expect(std::string_view word) {
    if (!accept(word)) fail_expected("'" + std::string(word) + "'");
  }
  const std::string& expect(Lex kind, std::string_view wanted) {
    if (peek().kind != kind) fail_expected(wanted);
    return take().text;
  }
  const std::string& name() { return expect(Lex::name, "a name"); }

  /// Whether another item of a bracketed, comma-separated list follows. If not, takes the `closing` bracket.
  bool has_item(std::string_view closing, bool first) {
    if (!first && !at(closing)) expect(",");
    return !accept(closing);
  }

  // Nodes.

  template <class... Children>
  Node make(Kind kind, Children... children) const {
    Node node{.kind = kind, .line = line_};
    (adopt(node, std::move(children)), ...);
    return node;
  }
  template <class... Children>
  Node named(Kind kind, const std::string& text, Children... children) const {
    Node node = make(kind, std::move(children)...);
    node.text = text;
    return node;
  }
  [[nodiscard]] Node constant(const Value& value) const { return {.line = line_, .constant = value}; }

  // Statements, from their name to just before their last '%}'.

  Node statement() {
    const std::string& tag = name();
    if (tag == "if") return branch();
    if (tag == "for") return loop();
    if (tag == "set") return assignment();
    if (tag == "macro") return macro();
    if (tag == "generation") return make(Kind::capture, closed_body("endgeneration"));
    if (tag == "filter") return filtered_body(filter(make(Kind::capture)), "endfilter");
    if (tag == "break" || tag == "continue") {
      if (!in_loop_) fail(ErrorCode::bad_checkpoint, "'{}' is not directly in a loop", tag);
      return make(tag == "break" ? Kind::stop : Kind::skip);
    }
    if (tag.starts_with("end") || tag == "else" || tag == "elif") {
      fail(ErrorCode::bad_checkpoint, "'{}' does not belong here", tag);
    }
    fail(ErrorCode::unsupported, "the tag '{}' is not supported", tag);
  }

  Node body(Words ends, bool in_loop) {
    accept(":");
    expect(Lex::tag_end, "'%}'");
    const bool outer = std::exchange(in_loop_, in_loop);
    Node statements = block(ends);
    in_loop_ = outer;
    return statements;
  }

  Node closed_body(std::string_view end) {
    Node statements = body({end}, false);
    take();
    return statements;
  }

  /// Reads more filters after the `chain` that begins with an empty capture, and then the block to be captured.
  Node filtered_body(Node chain, std::string_view end) {
    while (accept("|")) chain = filter(std::move(chain));
    Node statements = closed_body(end);
    Node* capture = &chain;
    for (; capture->kind != Kind::capture; capture = capture->children.data()) capture->height += statements.height;
    adopt(*capture, std::move(statements));
    return chain;
  }

  Node branch() {
    Node node = make(Kind::branch);
    do {
      adopt(node, tuple(&Parser::disjunction));
      adopt(node, body({"elif", "else", "endif"}, in_loop_));
    } while (accept("elif"));
    if (accept("else")) {
      adopt(node, constant(true));
      adopt(node, body({"endif"}, in_loop_));
    }
    take();
    return node;
  }

  Node loop() {
    Node node = make(Kind::loop);
    adopt(node, tuple(&Parser::target));
    expect("in");
    adopt(node, tuple(&Parser::disjunction));
    adopt(node, accept("if") ? expression() : constant(true));
    if (accept("recursive")) fail(ErrorCode::unsupported, "a 'recursive' loop is not supported");
    adopt(node, body({"else", "endfor"}, true));
    adopt(node, accept("else") ? body({"endfor"}, in_loop_) : make(Kind::block));
    take();
    return node;
  }

  Node target() {
    const Nesting nesting(*this);
    if (accept("(")) {
      Node targets = tuple(&Parser::target);
      expect(")");
      return targets;
    }
    Node variable = named(Kind::variable, name());
    if (accept(".")) return named(Kind::attribute, name(), std::move(variable));
    return variable;
  }

  Node assignment() {
    Node node = make(Kind::assignment);
    adopt(node, tuple(&Parser::target));
    adopt(node, accept("=") ? tuple(&Parser::expression) : filtered_body(make(Kind::capture), "endset"));
    return node;
  }

  Node macro() {
    Node node = named(Kind::macro, name());
    expect("(");
    while (has_item(")", node.children.empty())) {
      Node parameter = named(Kind::keyword, name());
      if (accept("=")) adopt(parameter, expression());
      adopt(node, std::move(parameter));
    }
    adopt(node, closed_body("endmacro"));
    std::rotate(node.children.begin(), node.children.end() - 1, node.children.end());
    return node;
  }

  // Expressions, from the loosest to the tightest.

  /// One `item`, or a tuple of several with commas and no brackets.
  Node tuple(Node (Parser::*item)()) {
    Node first = (this->*item)();
    if (!at(",")) return first;
    Node items = make(Kind::tuple, std::move(first));
    while (accept(",") && !at(")") && peek().kind != Lex::tag_end && peek().kind != Lex::output_end) {
      adopt(items, (this->*item)());
    }
    return items;
  }

  Node expression() {
    const Nesting nesting(*this);
    Node value = disjunction();
    while (accept("if")) {
      Node condition = disjunction();
      value = make(Kind::choice, std::move(condition), std::move(value), accept("else") ? expression() : constant({}));
    }
    return value;
  }

  Node disjunction() {
    Node left = conjunction();
    while (accept("or")) left = make(Kind::either, std::move(left), conjunction());
    return left;
  }

  Node conjunction() {
    Node left = negation();
    while (accept("and")) left = make(Kind::both, std::move(left), negation());
    return left;
  }

  Node negation() {
    const Nesting nesting(*this);
    return accept("not") ? make(Kind::negation, negation()) : comparison();
  }

  std::optional<Operator> accept_infix(int precedence) {
    if (precedence == kComparison && at("in", 1) && accept("not") && accept("in")) return Operator::not_in;
    for (const Infix& infix : kInfixes) {
      if (infix.precedence == precedence && accept(infix.spelling)) return infix.op;
    }
    return std::nullopt;
  }

  Node comparison() {
    Node chain = make(Kind::comparison, arithmetic(kComparison + 1));
    while (const std::optional<Operator> op = accept_infix(kComparison)) {
      adopt(chain, make(Kind::operand, arithmetic(kComparison + 1)));
      chain.children.back().op = *op;
    }
    return std::move(chain.children.size() > 1 ? chain : chain.children[0]);
  }

  Node arithmetic(int precedence) {
    if (precedence > kHighest) return filtered();
    Node left = arithmetic(precedence + 1);
    while (const std::optional<Operator> op = accept_infix(precedence)) {
      left = make(Kind::binary, std::move(left), arithmetic(precedence + 1));
      left.op = *op;
    }
    return left;
  }

  Node filtered() {
    Node value = signed_value();
    while (at_any({"|", "is", "("})) {
      if (accept("|")) {
        value = filter(std::move(value));
      } else if (accept("is")) {
        value = accept("not") ? make(Kind::negation, test(std::move(value))) : test(std::move(value));
      } else {
        value = with_arguments(make(Kind::call, std::move(value)));
      }
    }
    return value;
  }

  Node filter(Node value) { return with_arguments(named(Kind::filter, name(), std::move(value))); }

  Node test(Node value) {
    Node node = named(Kind::test, name(), std::move(value));
    const Lex next = peek().kind;
    const bool starts_value = next == Lex::name || next == Lex::string || next == Lex::integer || next == Lex::real;
    if (!(starts_value || at_any({"[", "{"})) || at_any({"else", "or", "and"})) return with_arguments(std::move(node));
    adopt(node, postfix(primary()));
    return node;
  }

  /// Adds the arguments in brackets, if there are any.
  Node with_arguments(Node node) {
    if (!accept("(")) return node;
    while (has_item(")", node.children.size() == 1)) {
      const bool spread = at_any({"*", "**"});
      if (spread || (peek().kind == Lex::name && at("=", 1))) {
        const std::string& text = take().text;
        if (!spread) take();
        adopt(node, named(spread ? Kind::spread : Kind::keyword, text, expression()));
      } else {
        adopt(node, expression());
      }
    }
    return node;
  }

  Node signed_value() {
    if (!at_any({"-", "+"})) return postfix(primary());
    const Nesting nesting(*this);
    const std::string& sign = take().text;
    return named(Kind::sign, sign, signed_value());
  }

  Node postfix(Node value) {
    while (at_any({".", "[", "("})) {
      if (accept(".")) {
        value = peek().kind == Lex::integer ? make(Kind::item, std::move(value), primary())
                                            : named(Kind::attribute, name(), std::move(value));
      } else if (accept("[")) {
        value = subscript(std::move(value));
        expect("]");
      } else {
        value = with_arguments(make(Kind::call, std::move(value)));
      }
    }
    return value;
  }

  Node subscript(Node value) {
    const auto bound = [&] { return at_any({":", "]"}) ? constant(None{}) : expression(); };
    Node node = make(Kind::item, std::move(value), at(":") ? bound() : expression());
    if (!accept(":")) return node;
    node.kind = Kind::slice;
    adopt(node, bound());
    adopt(node, accept(":") ? bound() : constant(None{}));
    return node;
  }

  template <class Number>
  Node number() {
    const std::string& digits = take().text;
    Number value{};
    if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc()) {
      fail(ErrorCode::unsupported, "the number {:.40} is out of the supported range", digits);
    }
    return constant(value);
  }

  Node primary() {
    if (accept("true") || accept("True")) return constant(true);
    if (accept("false") || accept("False")) return constant(false);
    if (accept("none") || accept("None")) return constant(None{});
    if (peek().kind == Lex::name) return named(Kind::variable, name());
    if (peek().kind == Lex::integer) return number<std::int64_t>();
    if (peek().kind == Lex::real) return number<double>();
    if (peek().kind == Lex::string) {
      Node node = make(Kind::string);
      while (peek().kind == Lex::string) node.text += take().text;
      return node;
    }
    if (accept("(")) {
      Node node = at(")") ? make(Kind::tuple) : tuple(&Parser::expression);
      expect(")");
      return node;
    }
    if (!at_any({"[", "{"})) fail_expected("a value");
    const bool dict = take().text == "{";
    Node node = make(dict ? Kind::dict : Kind::list);
    while (has_item(dict ? "}" : "]", node.children.empty())) {
      adopt(node, expression());
      if (!dict) continue;
      expect(":");
      adopt(node, expression());
    }
    return node;
  }

  std::vector<Lexeme> lexemes_;
  int& line_;
  std::size_t next_ = 0;
  int depth_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Node parse(std::string_view source, int& line) { return Parser(lex(source, line), line).block({}); }

}  // namespace simak::text::jinja

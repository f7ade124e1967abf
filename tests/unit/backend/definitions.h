#pragma once

// What each op means, in double precision, and how far from that a number format may land.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <numeric>
#include <vector>

#include "base/arithmetic.h"
#include "ops/attention.h"
#include "ops/selection.h"

namespace simak::test {

struct Matrix {
  Matrix() = default;
  Matrix(int height, int width, float fill) : rows(height), columns(width), values(height * width, fill) {}

  /// Uniform values with a mean of zero.
  static Matrix random(int rows, int columns, std::uint64_t seed, double deviation = 1) {
    Matrix matrix(rows, columns, 0);
    for (int i = 0; float& value : matrix.values) {
      const double unit = static_cast<double>(random_bits(seed, i++) >> 11) * 0x1p-52 - 1;
      value = static_cast<float>(unit * std::numbers::sqrt3 * deviation);
    }
    return matrix;
  }

  explicit operator bool() const { return columns > 0; }
  float* operator[](int row) { return values.data() + row * columns; }
  const float* operator[](int row) const { return values.data() + row * columns; }
  [[nodiscard]] Matrix slice(int first, int count) const {
    Matrix part(0, columns, 0);
    if (*this) part.append((*this)[first], count);
    return part;
  }
  void append(const float* from, int count) {
    values.insert(values.end(), from, from + count * columns);
    rows += count;
  }

  int rows = 0;
  int columns = 0;
  std::vector<float> values;
};

/// The most that storing one operand of a product can change it.
struct Rounding {
  double of_itself = 0;
  double of_length = 0;  ///< As a share of its vector's Euclidean length.
  double of_peak = 0;    ///< For attention's values, as a share of the largest in the head.
};
inline constexpr Rounding kFloat32{};
inline constexpr Rounding kBfloat16{.of_itself = 0x1p-8};
inline constexpr Rounding kFixed16{.of_length = 0.5 / 32700, .of_peak = 0.5 / 4095};
/// A key is rounded by its peak, which is no more than its length.
inline constexpr Rounding kFixed8{.of_length = 0.5 / 127, .of_peak = 0.5 / 127};

inline constexpr double kFloatRounding = 0x1p-24;
/// For a short formula in float32, with an exponential that is good to a few units in the last place.
inline constexpr double kFormula = 16 * kFloatRounding;
/// Independent roundings add as squares. Each one's deviation is its bound over the root of 3, so this many roots of
/// the summed squares are 7 deviations. The bound for roundings that all agree would hide a missing term.
inline constexpr double kSpread = 4;

struct Bounded {
  double value = 0;
  double error = 0;
};
using Expected = std::vector<Bounded>;

inline Bounded dot(const float* x, const float* w, int count, Rounding rounding) {
  double sum = 0;
  double terms = 0;
  double x_squares = 0;
  double w_squares = 0;
  for (int i = 0; i < count; ++i) {
    const double a = x[i];
    const double b = w[i];
    sum += a * b;
    terms += a * b * a * b;
    x_squares += a * a;
    w_squares += b * b;
  }
  const double operands =
      rounding.of_itself * std::sqrt(2 * terms) + rounding.of_length * std::sqrt(2 * x_squares * w_squares);
  const double additions = kFloatRounding * std::sqrt((count + 4) * (terms + sum * sum));
  return {sum, kSpread * (operands + additions)};
}

inline double activate(Act act, double x, double cap) {
  switch (act) {
    case Act::none:
      return x;
    case Act::relu:
      return std::max(x, 0.0);
    case Act::gelu_erf:
      return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
    case Act::gelu_tanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case Act::silu:
      return x / (1 + std::exp(-x));
    case Act::tanh:
      return std::tanh(x);
    case Act::sigmoid:
      return 1 / (1 + std::exp(-x));
    case Act::softcap:
      return cap * std::tanh(x / cap);
  }
  return NAN;
}

inline Bounded activate(Act act, Bounded x, double cap) {
  constexpr double kSteepest = 1.13;  // GELU's slope at the root of 2.
  const double value = activate(act, x.value, cap);
  const double size = act == Act::softcap ? cap : std::abs(value) + (act == Act::none ? 0 : 1);
  return {value, kSteepest * x.error + kFormula * size};
}

struct Product {
  Matrix x, weight, bias, residual;
  Act act = Act::none;
  bool gated = false;
  float scale = 1;
  float cap = 0;

  [[nodiscard]] int outputs() const { return weight.rows / (gated ? 2 : 1); }
};

inline Expected linear(const Product& p, Rounding rounding) {
  Expected y;
  for (int row = 0; row < p.x.rows; ++row) {
    const auto sum = [&](int output) {
      const Bounded product = dot(p.x[row], p.weight[output], p.x.columns, rounding);
      const double value = product.value + (p.bias ? p.bias[0][output] : 0);
      return Bounded{value, product.error + kFloatRounding * std::abs(value)};
    };
    for (int i = 0; i < p.outputs(); ++i) {
      const Bounded gate = activate(p.act, sum(i), p.cap);
      const Bounded up = p.gated ? sum(p.outputs() + i) : Bounded{1, 0};
      const double value = p.scale * gate.value * up.value + (p.residual ? p.residual[row][i] : 0);
      const double error = gate.error * (std::abs(up.value) + up.error) + up.error * std::abs(gate.value);
      y.push_back({value, std::abs(p.scale) * error + kFormula * std::abs(value)});
    }
  }
  return y;
}

/// The weight and the bias may be empty.
inline Expected norm(const float* x, int count, const NormSpec& spec, const Matrix& weight, const Matrix& bias) {
  const double mean = spec.kind == NormKind::layer ? std::accumulate(x, x + count, 0.0) / count : 0;
  double squares = 0;
  for (int i = 0; i < count; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const double divisor = spec.kind == NormKind::unit ? std::max<double>(std::sqrt(squares), spec.epsilon)
                                                     : std::sqrt(squares / count + spec.epsilon);
  Expected y;
  for (int i = 0; i < count; ++i) {
    const double factor = (weight ? weight[0][i] : 1) / divisor;
    const double value = (x[i] - mean) * factor + (bias ? bias[0][i] : 0);
    const double size = std::abs(mean) + std::abs(x[i]) + std::sqrt(squares / count);
    y.push_back({value, kFormula * (size * std::abs(factor) + std::abs(value))});
  }
  return y;
}

inline void rotate(Expected& head, const float* rotation, int half) {
  for (int i = 0; i < half; ++i) {
    const Bounded a = head[i];
    const Bounded b = head[half + i];
    const double error = a.error + b.error + kFormula * (std::abs(a.value) + std::abs(b.value));
    head[i] = {a.value * rotation[i] - b.value * rotation[half + i], error};
    head[half + i] = {b.value * rotation[i] + a.value * rotation[half + i], error};
  }
}

inline Expected pool(const Matrix& x, PoolMode mode, int first_position) {
  Expected y;
  for (int i = 0; i < x.columns; ++i) {
    double sum = 0;
    double sizes = 0;
    double weights = 0;
    double peak = x[0][i];
    for (int row = 0; row < x.rows; ++row) {
      const double weight = mode == PoolMode::weighted_mean ? first_position + row + 1 : 1;
      sum += weight * x[row][i];
      sizes += weight * std::abs(x[row][i]);
      weights += weight;
      peak = std::max<double>(peak, x[row][i]);
    }
    const double divisor = mode == PoolMode::mean_sqrt_length ? std::sqrt(x.rows) : weights;
    y.push_back(mode == PoolMode::first  ? Bounded{x[0][i]}
                : mode == PoolMode::last ? Bounded{x[x.rows - 1][i]}
                : mode == PoolMode::max  ? Bounded{peak}
                                         : Bounded{sum / divisor, (x.rows + 2) * kFloatRounding * sizes / divisor});
  }
  return y;
}

struct Visible {
  int position, lo, hi;
};

/// What attention has besides its inputs. Either may be empty.
struct Learned {
  Matrix bias;
  Matrix additive;
};

inline Bounded additive_score(const float* v, const float* q, const float* k, int dim) {
  Bounded score;
  for (int i = 0; i < dim; ++i) {
    score.value += v[i] * std::tanh(1.0 * q[i] + k[i]);
    score.error += kFormula * std::abs(v[i]);
  }
  return score;
}

/// The weights of one head's visible keys, each with the error of its score.
inline Expected weigh(const float* q, const Matrix& k, Visible keys, int head, const AttentionSpec& spec,
                      const Learned& learned, Rounding rounding) {
  const int dim = spec.heads.dim;
  const int at = head / (spec.heads.query / spec.heads.kv) * dim;
  const Matrix& bias = learned.bias;
  Expected scores;
  double peak = -INFINITY;
  for (int key = keys.lo; key < keys.hi; ++key) {
    const Bounded product = learned.additive ? additive_score(learned.additive[head], q + head * dim, k[key] + at, dim)
                                             : dot(q + head * dim, k[key] + at, dim, rounding);
    Bounded score{product.value * spec.scale, product.error * spec.scale};
    if (spec.softcap != 0) score = activate(Act::softcap, score, spec.softcap);
    if (bias) score.value += bias[head][std::clamp(bias.columns / 2 + key - keys.position, 0, bias.columns - 1)];
    scores.push_back({score.value, score.error + kFormula * (1 + std::abs(score.value))});
    peak = std::max(peak, score.value);
  }
  double total = 0;
  for (const Bounded& score : scores) total += std::exp(score.value - peak);
  for (Bounded& score : scores) score.value = std::exp(score.value - peak) / total;
  return scores;
}

/// One row of attention, for all heads.
inline Expected attend(const float* q, const Matrix& k, const Matrix& v, Visible keys, const AttentionSpec& spec,
                       const Learned& learned, Rounding rounding) {
  const int dim = spec.heads.value_dim;
  const int count = std::max(keys.hi - keys.lo, 0);
  Expected y(spec.heads.query * dim);
  for (int head = 0; head < spec.heads.query && count > 0; ++head) {
    const int at = head / (spec.heads.query / spec.heads.kv) * dim;
    const Expected scores = weigh(q, k, keys, head, spec, learned, rounding);

    // The error has two sources: a score's, which moves its weight by that share, and the second product's rounding.
    Bounded* out = &y[head * dim];
    double weighted_peaks = 0;
    for (int j = 0; j < count; ++j) {
      const double weight = scores[j].value;
      const float* value = v[keys.lo + j] + at;
      double largest = 0;
      for (int i = 0; i < dim; ++i) {
        out[i].value += weight * value[i];
        if (const double square = 1.0 * value[i] * value[i]; square > largest) largest = square;
      }
      weighted_peaks += weight * weight * largest;
    }
    const double relative = kSpread * (rounding.of_itself * std::sqrt(2) + kFloatRounding * std::sqrt(count));
    for (int j = 0; j < count; ++j) {
      const double weight = scores[j].value;
      const double drift = weight * std::expm1(scores[j].error);
      const float* value = v[keys.lo + j] + at;
      for (int i = 0; i < dim; ++i) {
        const double moved = drift * (value[i] - out[i].value);
        const double rounded = relative * weight * value[i];
        out[i].error += moved * moved + rounded * rounded;
      }
    }
    const double scaled = kSpread * (rounding.of_peak + rounding.of_length * std::sqrt(count)) + kFormula;
    for (int i = 0; i < dim; ++i) {
      out[i].error = std::sqrt(out[i].error) + scaled * std::sqrt(weighted_peaks) + kFormula * std::abs(out[i].value);
    }
  }
  return y;
}

/// One row's new h, and then its new c. The gates are the sums of those from the input and from the state.
inline Expected rnn_cell(Cell cell, const float* input, const float* state, const float* h, const float* c, int width) {
  Expected y(2 * width);
  for (int i = 0; i < width; ++i) {
    const auto gate = [&](Act act, int index) {
      return activate(act, 1.0 * input[index * width + i] + state[index * width + i], 0);
    };
    double hidden = gate(Act::tanh, 0);
    double memory = c[i];
    if (cell == Cell::gru) {
      const double fresh = std::tanh(input[2 * width + i] + gate(Act::sigmoid, 0) * state[2 * width + i]);
      hidden = (1 - gate(Act::sigmoid, 1)) * fresh + gate(Act::sigmoid, 1) * h[i];
    } else if (cell == Cell::lstm) {
      memory = gate(Act::sigmoid, 1) * c[i] + gate(Act::sigmoid, 0) * gate(Act::tanh, 2);
      hidden = gate(Act::sigmoid, 3) * std::tanh(memory);
    }
    y[i] = {hidden, 2 * kFormula * (1 + std::abs(hidden))};
    y[width + i] = {memory, 2 * kFormula * (1 + std::abs(memory))};
  }
  return y;
}

inline void log_softmax(std::vector<double>& scores) {
  const double peak = std::ranges::max(scores);
  double total = 0;
  for (const double score : scores) total += std::exp(score - peak);
  for (double& score : scores) score -= peak + std::log(total);
}

/// Bans all but the first `sampling.keep` tokens in the order of `key`, and those for which `stays` holds, given their
/// log-probability and the probability of those before them.
template <class Key, class Stays>
void filter(std::vector<double>& scores, const Sampling& sampling, Key key, Stays stays) {
  std::vector<double> logs = scores;
  log_softmax(logs);
  double entropy = 0;
  for (const double log : logs) entropy -= std::isinf(log) ? 0 : log * std::exp(log);
  std::vector<std::pair<double, int>> order;
  order.reserve(logs.size());
  for (int i = 0; const double log : logs) order.emplace_back(key(log, entropy), i++);
  std::sort(order.begin(), order.end());
  double before = 0;
  for (int place = 0; const auto& [unused, token] : order) {
    if (place++ >= sampling.keep && !stays(logs[token], before, order)) scores[token] = -INFINITY;
    before += std::exp(logs[token]);
  }
}

/// Every token's score after a selection's rules and filters: minus infinity if it cannot be chosen.
inline std::vector<double> scores_after(const Selection& rules, const std::vector<float>& logits) {
  std::vector<double> scores(logits.begin(), logits.end());
  if (rules.normalize) log_softmax(scores);
  for (const auto& [token, bias] : rules.bias) scores[token] += bias;
  for (Token token = 0; double& score : scores) {
    const auto in = [&](const auto& tokens) { return std::find(tokens.begin(), tokens.end(), token) != tokens.end(); };
    if (in(rules.repeated)) score *= score < 0 ? rules.repetition_penalty : 1 / rules.repetition_penalty;
    if (in(rules.banned)) score = -INFINITY;
    if (!rules.forced.empty()) score = in(rules.forced) ? 0 : -INFINITY;
    ++token;
  }
  if (rules.sampling) {
    const Sampling& s = *rules.sampling;
    for (double& score : scores) score /= s.temperature;
    const auto likeliest = [](double log, double /*entropy*/) { return -log; };
    const auto typical = [](double log, double entropy) { return std::abs(log + entropy); };
    const auto within = [](double mass) { return [=](double, double before, auto&) { return before < mass; }; };
    const int last = std::min<int>(std::max(s.top_k, s.keep), std::ssize(scores)) - 1;
    if (s.top_k > 0) filter(scores, s, likeliest, [&](double log, double, auto& by) { return -log <= by[last].first; });
    if (s.top_p < 1) filter(scores, s, likeliest, within(s.top_p));
    if (s.min_p > 0) {
      filter(scores, s, likeliest,
             [&](double log, double, auto& by) { return log + by[0].first >= std::log(s.min_p); });
    }
    if (s.typical_p < 1) filter(scores, s, typical, within(s.typical_p));
  }
  if (rules.renormalize) log_softmax(scores);
  return scores;
}

}  // namespace simak::test

#include <bit>

#include "simak/error.h"
#include "unit/backend/devices.h"

namespace simak::test {
namespace {

using Ops = OnDevice;
INSTANTIATE_TEST_SUITE_P(, Ops, testing::ValuesIn(devices()), testing::PrintToStringParamName());

constexpr Act kActs[] = {Act::none, Act::relu, Act::gelu_erf, Act::gelu_tanh,
                         Act::silu, Act::tanh, Act::sigmoid,  Act::softcap};

TEST_P(Ops, LinearAtAwkwardSizes) {
  constexpr int kShapes[][3] = {{1, 1, 1},    {1, 7, 33},    {2, 31, 129},  {5, 32, 16},  {6, 33, 17},   {7, 255, 31},
                                {13, 256, 9}, {16, 257, 8},  {17, 512, 5},  {33, 513, 7}, {3, 1100, 35}, {49, 9, 65},
                                {97, 64, 15}, {130, 530, 3}, {50, 260, 34}, {257, 5, 37}, {2, 12, 2100}, {140, 3, 300}};
  for (const auto& [rows, depth, outputs] : kShapes) {
    SCOPED_TRACE(testing::Message() << rows << " x " << depth << " x " << outputs);
    const Product p = random_product(rows, depth, outputs);
    const Matrix y = run(*one, p);
    EXPECT_TRUE(near(y, linear(p, rounding())));
    EXPECT_TRUE(same_bits(y, run(*three, p)));
    EXPECT_TRUE(same_bits(y, run(*one, p, rows < 20 ? 1 : 19)));
  }
}

TEST_P(Ops, LinearGivesALargeProductTheBitsOfItsRowsAlone) {
  Product p = random_product(270, 530, 2 * 70);
  p.gated = true;
  p.act = Act::silu;
  const Matrix y = run(*one, p);
  EXPECT_TRUE(same_bits(y, run(*three, p)));
  for (const int row : {0, 95, 96, 255, 269}) {
    const Product alone{.x = p.x.slice(row, 1), .weight = p.weight, .act = p.act, .gated = true};
    EXPECT_TRUE(near(y.slice(row, 1), linear(alone, rounding()))) << row;
    EXPECT_TRUE(same_bits(y.slice(row, 1), run(*one, alone))) << row;
  }
}

TEST_P(Ops, LinearWithEveryEpilogue) {
  for (const Act act : kActs) {
    for (int parts = 0; parts < 8; ++parts) {
      SCOPED_TRACE(testing::Message() << "activation " << static_cast<int>(act) << ", parts " << parts);
      const bool gated = (parts & 1) != 0;
      Product p = random_product(3, 21, gated ? 2 * 37 : 37);
      p.gated = gated;
      p.act = act;
      p.cap = 1.5;
      if ((parts & 2) != 0) p.bias = Matrix::random(1, p.weight.rows, 3);
      if ((parts & 4) != 0) p.residual = Matrix::random(3, 37, 4);
      if (parts % 3 == 0) p.scale = -0.375;
      const Matrix y = run(*one, p);
      EXPECT_TRUE(near(y, linear(p, rounding())));
      EXPECT_TRUE(same_bits(y, run(*one, p, 1, true)));
    }
  }
}

// The two forms of GELU are 5e-4 apart at -2.7, which is far more than the bound here.
TEST_P(Ops, ActivationsFollowTheirOwnFormulas) {
  Product p{.x = Matrix(1, 1, 0), .weight = Matrix(400, 1, 0), .bias = Matrix::random(1, 400, 5, 4), .cap = 30};
  std::ranges::copy(std::initializer_list<float>{-2.7F, 0, 1e-20F, 40, -40, 200, -200, 1e5F, -1e5F, 1e15F, -1e15F},
                    p.bias[0]);
  for (const Act act : kActs) {
    p.act = act;
    EXPECT_TRUE(near(run(*one, p), linear(p, rounding()))) << static_cast<int>(act);
  }
}

TEST_P(Ops, RecurrentCellsInPlace) {
  for (const Cell cell : {Cell::elman, Cell::gru, Cell::lstm}) {
    for (const int width : {1, 16, 37}) {
      constexpr int kRows = 90;
      const Matrix input = Matrix::random(kRows, gates_of(cell) * width, 1, 3);
      const Matrix state = Matrix::random(kRows, gates_of(cell) * width, 2);
      const Matrix before = Matrix::random(kRows, 2 * width, 3);
      Expected expected;
      for (int row = 0; row < kRows; ++row) {
        const Expected own = rnn_cell(cell, input[row], state[row], before[row], before[row] + width, width);
        expected.append_range(own);
      }
      const Framed both(*three, before);
      const Tensor hidden = Tensor(both).slice_columns(0, width);
      three->rnn_cell(
          {cell, Framed(*three, input), Framed(*three, state), hidden, Tensor(both).slice_columns(width, width)},
          hidden);
      EXPECT_TRUE(near(both.read(), expected)) << static_cast<int>(cell) << ", " << width;
    }
  }
}

TEST_P(Ops, StatesComeBackFromTheirPagesAndCopies) {
  const Matrix states = Matrix::random(2, 21, 1);
  const auto store = one->state_store(states.columns);
  store->grow(4);
  one->save_state(Framed(*one, states), *store, std::vector{3, 0});
  one->copy_pages(*store, std::vector<PageCopy>{{3, 2}});
  one->save_state(Framed(*one, states.slice(1, 1)), *store, std::vector{3});
  const Framed y(*one, Matrix(2, states.columns, NAN));
  one->load_state(*store, std::vector{2, 0}, y);
  EXPECT_TRUE(same_bits(y.read(), states));
}

TEST_P(Ops, ExactWeightsStayFloat32AndFineOnesAreNeverBfloat16) {
  const Product p = random_product(7, 300, 19);
  EXPECT_TRUE(near(run(*one, p, 7, false, {.exact = true}), linear(p, kFloat32)));
  EXPECT_TRUE(near(run(*one, p, 7, false, {.fine = true}), linear(p, kFixed16)));
}

TEST_P(Ops, LinearTakesAnyMagnitude) {
  Product p = random_product(5, 300, 6);
  for (int i = 0; i < 300; ++i) {
    p.x[0][i] = p.weight[0][i] = 0;
    p.x[1][i] *= 1e8F;  // Past float16, as T5's activations are.
    p.x[2][i] *= 1e-10F;
    p.weight[1][i] *= 1e6F;
    p.weight[2][i] *= 1e-10F;
  }
  p.x[3][290] = 5000;
  EXPECT_TRUE(near(run(*one, p), linear(p, rounding())));
}

// Parallel operands make the largest sums that integer formats meet: spread evenly, or all in one or two places.
TEST_P(Ops, LinearNeverSaturatesOrOverflows) {
  for (const int used : {1, 2, 64, 255, 256, 512, 1100}) {
    Product p{Matrix(2, std::max(used, 64), 0), Matrix(2, std::max(used, 64), 0)};
    for (int i = 0; i < used; ++i) {
      p.x[0][i] = p.weight[0][i] = 127;
      p.x[1][i] = p.weight[1][i] = -127;
    }
    const double sum = 127.0 * 127 * used;  // 1,032,256 for 64.
    const double error = sum * worst_case(used);
    EXPECT_TRUE(near(run(*one, p), {{sum, error}, {-sum, error}, {-sum, error}, {sum, error}})) << used;
  }
}

TEST_P(Ops, LinearPassesNanOnToItsRowOrColumnOnly) {
  // Checkpoints and arithmetic make NaNs of either sign, and with any payload.
  for (const float nan : {NAN, -NAN, std::bit_cast<float>(0x7FFFFFFF), std::bit_cast<float>(0x7FC10101)}) {
    for (const Act act : kActs) {
      SCOPED_TRACE(testing::Message() << "activation " << static_cast<int>(act) << ", NaN " << std::bit_cast<int>(nan));
      Product p = random_product(3, 260, 5);
      p.act = act;
      p.cap = 2;
      p.x[1][259] = nan;
      p.weight[4][0] = nan;
      const Matrix y = run(*one, p);
      ASSERT_EQ(count_nan(y.slice(1, 1)), 5);
      ASSERT_TRUE(std::isnan(y[0][4]) && std::isnan(y[2][4]));
      ASSERT_EQ(count_nan(y), 7);
    }
  }
}

TEST_P(Ops, EmbedReadsPackedRows) {
  const std::vector<std::int32_t> ids{69, 0, 31, 32, 15, 16, 69};
  for (const int width : {1, 33, 256, 531}) {
    const Matrix table = Matrix::random(70, width, 1);
    const Matrix before = Matrix::random(7, width, 2);
    for (const bool added : {false, true}) {
      const Framed y(*three, before);
      three->embed(*pack(*three, table, {}), ids, 2.5, added ? y : Tensor{}, y);
      Expected expected;
      for (int row = 0; const int id : ids) {
        const double length = std::sqrt(dot(table[id], table[id], width, kFloat32).value);
        for (int i = 0; i < width; ++i) {
          const double value = 2.5 * table[id][i] + (added ? before[row][i] : 0);
          const double stored =
              (rounding().of_itself + kFormula) * std::abs(table[id][i]) + rounding().of_length * length;
          expected.push_back({value, 2.5 * stored + kFloatRounding * std::abs(value)});
        }
        ++row;
      }
      EXPECT_TRUE(near(y.read(), expected)) << width;
    }
  }
}

TEST_P(Ops, NormOfEveryKind) {
  for (const NormKind kind : {NormKind::rms, NormKind::layer, NormKind::unit}) {
    for (int parts = 0; const int width : {1, 3, 16, 17, 63, 64, 129, 1031}) {
      SCOPED_TRACE(testing::Message() << "kind " << static_cast<int>(kind) << ", width " << width);
      Matrix x = Matrix::random(10, width, 1);
      for (int i = 0; i < width; ++i) {
        x[0][i] = 0;
        x[1][i] += 1000;   // The mean of squares less the square of the mean would lose this row.
        x[2][i] *= 1e-3F;  // Epsilon matters here.
      }
      const Matrix weight = (parts & 1) != 0 ? Matrix::random(1, width, 2) : Matrix();
      const Matrix bias = (parts & 2) != 0 ? Matrix::random(1, width, 3) : Matrix();
      const Matrix residual = (parts++ & 4) != 0 ? Matrix::random(10, width, 4) : Matrix();
      const Framed weights(*one, weight);
      const Framed biases(*one, bias);
      const NormSpec spec{kind, kind == NormKind::unit ? 1e-2F : 1e-5F, weights, biases};
      Expected expected;
      for (int row = 0; row < x.rows; ++row) {
        for (int i = 0; const Bounded y : norm(x[row], width, spec, weight, bias)) {
          const double value = y.value + (residual ? residual[row][i++] : 0);
          expected.push_back({value, y.error + kFloatRounding * std::abs(value)});
        }
      }
      const Framed input(*one, x);
      const Framed added(*one, residual);
      const Framed y(*one, residual ? residual : x);
      three->norm(input, spec, residual ? y : Tensor{}, y);
      EXPECT_TRUE(near(y.read(), expected));
      one->norm(input, spec, added, input);
      EXPECT_TRUE(same_bits(input.read(), y.read()));

      x[5][width - 1] = NAN;
      one->norm(Framed(*one, x), spec, {}, y);
      EXPECT_EQ(count_nan(y.read().slice(5, 1)), width);
      EXPECT_EQ(count_nan(y.read()), width);
    }
  }
}

TEST_P(Ops, GatherAndPool) {
  Matrix x = Matrix::random(9, 37, 1);
  const Framed gathered(*one, Matrix(3, 37, NAN));
  const std::vector<std::int32_t> rows{8, 0, 8};
  one->gather_rows(Framed(*one, x), rows, gathered);
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(same_bits(gathered.read().slice(i, 1), x.slice(rows[i], 1)));

  for (const PoolMode mode : {PoolMode::first, PoolMode::last, PoolMode::max, PoolMode::mean,
                              PoolMode::mean_sqrt_length, PoolMode::weighted_mean}) {
    SCOPED_TRACE(static_cast<int>(mode));
    Matrix spoiled = x;
    spoiled[mode == PoolMode::last ? 8 : 0][5] = NAN;
    const Framed inputs[] = {{*one, x.slice(0, 1)}, {*one, x}, {*one, spoiled}};
    const Framed y(*one, Matrix(3, 37, NAN));
    one->pool(std::vector<Pooled>{{inputs[0], 2}, {inputs[1], 4}, {inputs[2], 0}}, mode, y);
    EXPECT_TRUE(near(y.read().slice(0, 1), pool(x.slice(0, 1), mode, 2)));
    EXPECT_TRUE(near(y.read().slice(1, 1), pool(x, mode, 4)));
    EXPECT_EQ(count_nan(y.read()), 1);
  }
}

Selected select(Backend& backend, const Matrix& logits, const Selection& selection) {
  return backend.select(Framed(backend, logits), {&selection, 1})[0];
}

TEST_P(Ops, SelectAppliesRulesAndFilters) {
  const std::vector<Token> repeated{3, 1, 3, 4, 0, 3};
  const std::vector<Selection> rules{
      {},
      {.normalize = true, .bias = {{2, 4.5}, {1, -2}, {2, 1}}, .repeated = repeated, .repetition_penalty = 1.7},
      {.repeated = repeated, .repetition_penalty = 0.6, .banned = {2, 4}, .renormalize = true},
      {.normalize = true, .banned = {1}, .forced = {1}},
  };
  const std::vector<std::optional<Sampling>> filters{
      std::nullopt,
      Sampling{.temperature = 0.7},
      Sampling{.top_k = 3},
      Sampling{.top_k = 5000},
      Sampling{.temperature = 1.5, .top_p = 0.95},
      Sampling{.top_p = 0, .keep = 2},
      Sampling{.temperature = 0.5, .min_p = 0.02},
      Sampling{.min_p = 1, .keep = 3},
      Sampling{.typical_p = 0.6},
      Sampling{.top_k = 1, .keep = 2},
      Sampling{.temperature = 2, .top_p = 0.9, .min_p = 0.3},
      Sampling{.temperature = 2, .top_k = 40, .top_p = 0.9, .min_p = 0.1, .typical_p = 0.8},
      Sampling{.temperature = 1e-6, .top_p = 0.5},
  };
  for (const int size : {5, 333}) {
    const Matrix logits = Matrix::random(1, size, size, 2);
    for (int number = 0; Selection selection : rules) {
      for (const std::optional<Sampling>& sampling : filters) {
        SCOPED_TRACE(testing::Message() << "size " << size << ", case " << number++);
        selection.sampling = sampling;
        selection.count = size + 1;
        const std::vector<double> scores = scores_after(selection, logits.values);
        const std::vector<Candidate> all = select(*one, logits, selection).candidates;
        ASSERT_EQ(std::ssize(all), size - std::ranges::count(scores, -INFINITY));
        // A lone draw's scores need only be right relative to each other.
        const bool relative = sampling && !selection.normalize && !selection.renormalize;
        const double shift = relative ? scores[all[0].token] - all[0].score : 0;
        const double error = kFormula * 20 / (sampling ? sampling->temperature : 1);  // No score exceeds 20.
        for (float rank = INFINITY; const Candidate& candidate : all) {
          ASSERT_NEAR(candidate.score, scores[candidate.token] - shift, error) << candidate.token;
          ASSERT_LE(candidate.rank, rank);
          ASSERT_TRUE(sampling || candidate.rank == candidate.score);
          rank = candidate.rank;
        }
        selection.count = 2;
        const std::vector<Candidate> best = select(*one, logits, selection).candidates;
        ASSERT_EQ(best.size(), std::min<std::size_t>(2, all.size()));
        for (std::size_t i = 0; i < best.size(); ++i) EXPECT_EQ(best[i].token, all[i].token);
      }
    }
  }
}

TEST_P(Ops, ALoneDrawIsTheFirstOfTwo) {
  constexpr int kDraws = 24;
  Matrix logits = Matrix::random(kDraws, 700, 5, 3);
  for (int row = 0; row < kDraws; row += 2) {  // Ties.
    for (int token = 0; token < 700; ++token) logits[row][token] = std::round(logits[row][token]);
  }
  for (const Sampling sampling : {Sampling{}, Sampling{.top_p = 0}, Sampling{.temperature = 9, .top_p = 0.3},
                                  Sampling{.top_p = 0.9, .min_p = 0.2}, Sampling{.temperature = 1e-6, .min_p = 1}}) {
    std::vector<Selection> selections;
    selections.reserve(kDraws);
    for (int row = 0; row < kDraws; ++row) {
      selections.push_back({.banned = {0, 699}, .sampling = sampling, .noise = random_bits(3, row)});
    }
    const std::vector<Selected> lone = one->select(Framed(*one, logits), selections);
    for (Selection& selection : selections) selection.count = 2;
    const std::vector<Selected> two = one->select(Framed(*one, logits), selections);
    for (int row = 0; row < kDraws; ++row) {
      ASSERT_EQ(lone[row].candidates.size(), 1);
      EXPECT_EQ(lone[row].candidates[0].token, two[row].candidates[0].token) << sampling.top_p << ", row " << row;
      EXPECT_EQ(lone[row].candidates[0].rank, two[row].candidates[0].rank);
    }
  }
}

TEST_P(Ops, SelectAtTheEdges) {
  Matrix logits(1, 67, 1);
  logits[0][66] = logits[0][40] = logits[0][9] = 2;
  const std::vector<Candidate> tied = select(*one, logits, {.count = 4}).candidates;
  for (int i = 0; const Token token : {9, 40, 66, 0}) EXPECT_EQ(tied.at(i++).token, token);
  EXPECT_EQ(select(*one, logits, {.count = 9, .sampling = Sampling{.top_k = 2}}).candidates.size(), 3);

  const Selected scored = select(*one, logits, {.normalize = true, .count = 0, .target = 66});
  EXPECT_TRUE(scored.candidates.empty());
  EXPECT_NEAR(scored.target_score, 2 - std::log(3 * std::exp(2) + 64 * std::exp(1)), 4 * kFormula);

  for (const std::optional<Sampling> sampling : {std::optional<Sampling>(), std::optional(Sampling{.top_k = 1})}) {
    const Selected none = select(*one, Matrix(1, 2, 0), {.banned = {0, 1}, .sampling = sampling});
    EXPECT_TRUE(none.finite && none.candidates.empty());
  }
  for (const float bad : {NAN, INFINITY}) {
    for (const int at : {0, 35, 66}) {
      Matrix spoiled = logits;
      spoiled[0][at] = bad;
      EXPECT_FALSE(select(*one, spoiled, {}).finite) << bad << " at " << at;
    }
  }
}

TEST_P(Ops, SelectDrawsFromTheSoftmaxWithoutReplacement) {
  constexpr int kDraws = 3000;
  constexpr double kShares[] = {0.1, 0.6, 0.3};
  Matrix logits(kDraws, 3, 0);
  std::vector<Selection> selections;
  for (int row = 0; row < kDraws; ++row) {
    for (int i = 0; i < 3; ++i) logits[row][i] = static_cast<float>(2 * std::log(kShares[i]));
    selections.push_back({.count = 2, .sampling = Sampling{.temperature = 2}, .noise = random_bits(7, row)});
  }
  const std::vector<Selected> drawn = three->select(Framed(*three, logits), selections);
  int counts[3][3] = {};
  for (const Selected& draw : drawn) ++counts[draw.candidates.at(0).token][draw.candidates.at(1).token];
  for (int first = 0; first < 3; ++first) {
    for (int second = 0; second < 3; ++second) {
      const double mean = first == second ? 0 : kDraws * kShares[first] * kShares[second] / (1 - kShares[first]);
      EXPECT_NEAR(counts[first][second], mean, 4 * std::sqrt(mean));
    }
  }
  EXPECT_EQ(select(*one, logits.slice(0, 1), selections.back()).candidates[1].rank, drawn.back().candidates[1].rank);
}

TEST(Kernels, ACapChoosesNothingAboveIt) {
  EXPECT_EQ(&cpu::best_kernels(""), cpu::available_kernels().front());
  for (const cpu::Kernels* kernels : cpu::available_kernels()) {
    EXPECT_STREQ(cpu::best_kernels(kernels->isa).isa, kernels->isa);
  }
  EXPECT_THROW(cpu::best_kernels("avx"), Error);
}

}  // namespace
}  // namespace simak::test

// What the op cases of every device do not reach: aligned tensors, graphs, long lists of commands and large
// vocabularies.

#include <gmock/gmock.h>

#include "unit/backend/devices.h"

namespace simak::test {
namespace {

using Cuda = OnDevice;
INSTANTIATE_TEST_SUITE_P(, Cuda,
                         testing::Values(Device{nullptr, Precision::f32, "cuda_f32"},
                                         Device{nullptr, Precision::bf16, "cuda_bf16"}),
                         testing::PrintToStringParamName());

Buffer sent(Backend& ops, const Matrix& matrix) { return ops.upload(matrix.values, matrix.rows); }

Matrix fetched(Backend& ops, Tensor x) {
  Matrix matrix(0, x.columns, 0);
  matrix.append(ops.download(x).data(), x.rows);
  return matrix;
}

// With few outputs and a long sum, cuBLASLt would divide the sum if it were allowed to.
TEST_P(Cuda, AProductStraightIntoItsOutputHasTheSameBitsInAnyBatch) {
  for (const Matrix& bias : {Matrix(), Matrix::random(1, 272, 4)}) {
    Product p{Matrix::random(300, 4096, 1), Matrix::random(272, 4096, 2, 0.03)};
    p.bias = bias;
    p.residual = Matrix::random(300, 272, 3);
    const auto weight = pack(*one, p.weight, {});
    const Buffer added = bias ? sent(*one, bias) : Buffer{};
    const Framed unaligned(*one, p.residual);
    one->linear(sent(*one, p.x), *weight, {.bias = added, .residual = unaligned}, unaligned);
    const Matrix all = unaligned.read();
    for (const int rows : {1, 2, 8, 9, 17, 64, 65, 129}) {
      const Buffer y = sent(*one, p.residual.slice(0, rows));
      one->linear(sent(*one, p.x.slice(0, rows)), *weight, {.bias = added, .residual = y}, y);
      EXPECT_TRUE(same_bits(fetched(*one, y), all.slice(0, rows))) << rows;
    }
    p.x = p.x.slice(0, 2);
    p.residual = p.residual.slice(0, 2);
    EXPECT_TRUE(near(all.slice(0, 2), linear(p, rounding())));
  }
}

TEST_P(Cuda, AFeedForwardIsItsTwoProducts) {
  for (const auto& [rows, width] : {std::pair(3, 32), std::pair(20, 32), std::pair(3, 21)}) {
    for (const bool gated : {false, true}) {
      const auto up = pack(*one, Matrix::random(gated ? 2 * width : width, 24, 1), {.gated = gated});
      const auto down = pack(*one, Matrix::random(16, width, 2), {});
      const Buffer x = sent(*one, Matrix::random(rows, 24, 3));
      const Buffer joined = one->allocate(rows, 16);
      const Buffer apart = one->allocate(rows, 16);
      const LinearStep first{*up, {.act = gated ? Act::silu : Act::none}};
      one->feed_forward(x, first, {*down}, joined);
      one->Backend::feed_forward(x, first, {*down}, apart);
      EXPECT_TRUE(same_bits(fetched(*one, joined), fetched(*one, apart))) << rows << " x " << width;
    }
  }
}

TEST_P(Cuda, AProductReadsWhatItsInputHoldsNow) {
  const Product p{Matrix::random(3, 16, 1), Matrix::random(8, 16, 2)};
  const auto weight = pack(*one, p.weight, {});
  const Buffer other = sent(*one, p.x);
  const Buffer x = sent(*one, Matrix::random(3, 16, 3));
  const Buffer y = one->allocate(3, 8);
  one->norm(x, {}, {}, x);
  one->linear(x, *weight, {}, y);
  EXPECT_TRUE(near(fetched(*one, y), linear({fetched(*one, x), p.weight}, rounding())));
  one->norm(x, {}, {}, x);
  one->linear(other, *weight, {}, y);
  EXPECT_TRUE(near(fetched(*one, y), linear(p, rounding())));
  one->norm(x, {}, {}, x);
  one->copy(other, x);
  one->linear(x, *weight, {}, y);
  EXPECT_TRUE(near(fetched(*one, y), linear(p, rounding())));
}

TEST_P(Cuda, ARepeatedStepUsesItsNewInputs) {
  const Matrix table = Matrix::random(16, 16, 1);
  const auto weight = pack(*one, table, {});
  const auto step = [&](int token, bool waits) {
    const Buffer x = one->allocate(1, 16);
    one->embed(*weight, std::vector{token}, 1, sent(*one, table.slice(15 - token, 1)), x);
    for (int layer = 0; layer < 4; ++layer) {
      one->norm(x, {}, {}, x);
      one->linear(x, *weight, {.residual = x}, x);
      if (waits) one->download(x);  // Lists this short never become graphs.
    }
    return fetched(*one, x);
  };
  for (int token = 0; token < 8; ++token) EXPECT_TRUE(same_bits(step(token, false), step(token, true))) << token;
}

TEST_P(Cuda, MoreThanTheQueueHolds) {
  const Matrix large = Matrix::random(1100, 4096, 1);
  const Buffer x = sent(*one, large);
  const Buffer y = one->allocate(5000, 1);
  Matrix expected(5000, 1, 0);
  for (int i = 0; i < y.rows; ++i) {
    one->gather_rows(x.slice_columns(i % x.columns, 1), std::vector{i % x.rows}, y.slice_rows(i, 1));
    expected[i][0] = large[i % x.rows][i % x.columns];
  }
  EXPECT_TRUE(same_bits(fetched(*one, y), expected));

  const Buffer row = one->allocate(1, x.columns);
  one->embed(*pack(*one, large, {}), std::vector{1099}, 1, {}, row);
  Expected last;
  for (const float value : large.slice(1099, 1).values) last.push_back({value, rounding().of_itself * std::abs(value)});
  EXPECT_TRUE(near(fetched(*one, row), last));
}

TEST_P(Cuda, SelectsAsTheCpuDoesFromALargeVocabulary) {
  constexpr int kTokens = 20011;
  auto allowed = std::make_shared<std::vector<std::uint64_t>>(ceil_div(kTokens, 64));
  for (int i = 0; std::uint64_t& bits : *allowed) bits = random_bits(5, i++);
  const std::vector<Selection> selections{
      {.report = 5, .allowed = allowed, .target = 7},
      {.normalize = true, .count = 8},
      {.report = 0, .count = 3, .sampling = Sampling{.top_k = 50}, .noise = 1},
      {.count = 3, .sampling = Sampling{.top_k = 1500, .min_p = 0.2}, .noise = 2},
      {.allowed = allowed, .renormalize = true, .count = 3, .sampling = Sampling{.top_p = 0.8}, .noise = 3},
      {.count = 3, .sampling = Sampling{.typical_p = 0.5}, .noise = 4},
  };
  const Matrix logits = Matrix::random(static_cast<int>(selections.size()), kTokens, 1, 3);
  const auto cpu = cpu::make_backend(cpu::best_kernels(""), Precision::f32, 1);
  const std::vector<Selected> expected = cpu->select(sent(*cpu, logits), selections);
  const std::vector<Selected> actual = one->select(sent(*one, logits), selections);
  for (std::size_t row = 0; row < selections.size(); ++row) {
    SCOPED_TRACE(row);
    const Selected& a = actual[row];
    const Selected& b = expected[row];
    ASSERT_EQ(a.candidates.size(), b.candidates.size());
    for (std::size_t i = 0; i < b.candidates.size(); ++i) {
      EXPECT_EQ(a.candidates[i].token, b.candidates[i].token);
      EXPECT_NEAR(a.candidates[i].rank, b.candidates[i].rank, 20 * kFormula);
    }
    EXPECT_EQ(a.target_score, b.target_score);
    EXPECT_NEAR(a.chosen.logprob, b.chosen.logprob, 20 * kFormula);
    ASSERT_EQ(a.chosen.top.size(), b.chosen.top.size());
    for (std::size_t i = 0; i < b.chosen.top.size(); ++i) EXPECT_EQ(a.chosen.top[i].token, b.chosen.top[i].token);
  }
}

TEST_P(Cuda, GoesOnAfterRunningOutOfMemory) {
  const Matrix values = Matrix::random(2, 5, 1);
  const Buffer x = sent(*one, values);
  EXPECT_THAT([&] { one->allocate(1 << 20, 1 << 20); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("too little free memory")));
  EXPECT_TRUE(same_bits(fetched(*one, x), values));
}

}  // namespace
}  // namespace simak::test

#include <bit>

#include "unit/backend/devices.h"

namespace simak::test {
namespace {

std::vector<Device> processors() {
  std::vector<Device> all = devices();
  std::erase_if(all, [](const Device& device) { return !device.kernels || device.precision == Precision::f32; });
  return all;
}

using Quantized = OnDevice;
INSTANTIATE_TEST_SUITE_P(, Quantized, testing::ValuesIn(processors()), testing::PrintToStringParamName());

struct Width {
  int bits;
  /// The least mean squared error of a Gaussian with so many levels: Max, "Quantizing for minimum distortion", 1960,
  /// for 16 and 32 free ones, and the same calculation for 64 and 256 evenly spaced ones.
  double distortion;

  /// Of a product, as a share of its operands' lengths over the root of their size. The other operand has 8 bits.
  [[nodiscard]] double deviation() const { return std::sqrt(distortion + 8.8e-5); }
};
constexpr Width kWidths[] = {{4, 9.5e-3}, {5, 2.5e-3}, {6, 1.04e-3}, {8, 8.8e-5}};

double length_of(const float* x, int count) { return std::sqrt(dot(x, x, count, kFloat32).value); }

/// The errors of a plain product, each in the deviations that rounding should give it.
std::vector<double> errors(const Product& p, const Matrix& y, Width width) {
  const int depth = p.x.columns;
  std::vector<double> found;
  const Expected exact = linear(p, kFloat32);
  for (int i = 0; i < std::ssize(exact); ++i) {
    const double size = length_of(p.x[i / y.columns], depth) * length_of(p.weight[i % y.columns], depth);
    found.push_back(std::abs(y.values[i] - exact[i].value) / (width.deviation() * size / std::sqrt(depth) + 1e-30));
  }
  return found;
}

bool within_seven(const std::vector<double>& deviations) {
  return std::ranges::all_of(deviations, [](double error) { return error < 7; });
}

double root_mean_square(const std::vector<double>& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / std::ssize(values));
}

TEST_P(Quantized, ARowGetsTheSameBitsInAnyCallAndAtAwkwardSizes) {
  constexpr int kShapes[][3] = {{1, 1, 1},    {2, 31, 17},  {3, 65, 33},  {4, 192, 5},  {5, 257, 16},
                                {13, 449, 3}, {7, 70, 131}, {33, 577, 2}, {50, 260, 2}, {260, 9, 3}};
  for (const Width width : kWidths) {
    for (const auto& [rows, depth, outputs] : kShapes) {
      SCOPED_TRACE(testing::Message() << width.bits << " bits, " << rows << " x " << depth << " x " << outputs);
      const Product p = random_product(rows, depth, outputs);
      const Matrix y = run(*one, p, rows, false, {.bits = width.bits});
      EXPECT_TRUE(within_seven(errors(p, y, width)));
      EXPECT_TRUE(same_bits(y, run(*three, p, rows < 20 ? 1 : 19, false, {.bits = width.bits})));
    }
  }
}

TEST_P(Quantized, RoundsAsWellAsTheBestQuantiserOfAGaussianDespiteOutliers) {
  Product p = random_product(12, 512, 48);
  for (int row = 0; row < 12; row += 2) p.x[row][37 * row] = 3000;
  for (int row = 0; row < 48; row += 3) p.weight[row][7 * row + 1] *= 8;
  for (const Width width : kWidths) {
    EXPECT_LT(root_mean_square(errors(p, run(*one, p, 12, false, {.bits = width.bits}), width)), 1.2) << width.bits;
  }
}

// GPT-2's last hidden state is huge in a few inputs, whose weights are nearly the same in every row.
TEST_P(Quantized, LargeInputsThatMeetEvenWeightsCostLittle) {
  Product p = random_product(2, 128, 256);
  Product quiet = p;
  for (int row = 0; row < 256; ++row) p.weight[row][5] = 1 + p.weight[row][5] / 100;
  p.x[0][5] = p.x[1][5] = 100;
  const Matrix y = run(*one, p, 2, false, {.bits = 5});
  const Expected exact = linear(p, kFloat32);
  const double usual = kWidths[1].deviation() * length_of(quiet.x[0], 128) * length_of(quiet.weight[0], 128) / 11.3;
  for (int i = 0; i < 512; ++i) ASSERT_NEAR(y.values[i], exact[i].value, 7 * usual) << i;
}

TEST_P(Quantized, AHugeInputWithOneHugeWeightIsNotRounded) {
  const Product quiet = random_product(7, 324, 130);
  Product p = quiet;
  p.weight[9][77] = 20;
  for (int row = 0; row < 7; ++row) p.x[row][77] = 1000;
  const Matrix y = run(*one, p, 7, false, {.bits = 5});
  EXPECT_TRUE(same_bits(y, run(*three, p, 1, false, {.bits = 5})));
  const double usual = kWidths[1].deviation() * length_of(quiet.x[0], 324) * length_of(quiet.weight[0], 324) / 18;
  for (int i = 0; const Bounded& exact : linear(p, kFloat32)) ASSERT_NEAR(y.values[i++], exact.value, 7 * usual) << i;
}

TEST_P(Quantized, GatesBiasesAndResidualsFollowTheSameSums) {
  Product p = random_product(5, 70, 2 * 67);
  for (float& weight : p.weight.values) weight += 0.25F;  // A mean, which both halves get back.
  const Matrix sums = run(*one, p, 5, false, {.bits = 8});
  p.gated = true;
  p.act = Act::silu;
  p.bias = Matrix::random(1, 2 * 67, 3);
  p.residual = Matrix::random(5, 67, 4);
  Expected expected;
  for (int i = 0; i < 5 * 67; ++i) {
    const auto sum = [&](int column) { return 1.0 * sums[i / 67][column] + p.bias[0][column]; };
    expected.push_back({activate(p.act, sum(i % 67), 0) * sum(67 + i % 67) + p.residual.values[i], 1e-4});
  }
  EXPECT_TRUE(near(run(*one, p, 5, true, {.bits = 8}), expected));
}

// The largest sums come from parallel operands that the rotation gathers into the few places that share a lane.
TEST_P(Quantized, NeverSaturatesOrOverflows) {
  constexpr int kDepth = 256;
  Matrix operands(0, kDepth, 0);
  for (const int places : {1, 2, 4, 8, 16, 32, 128}) {
    std::vector<float> row(kDepth);
    for (int i = 0; i < kDepth; ++i) {
      for (unsigned j = 0; j < 2U * places; ++j) {
        if (j % 4 < 2) row[i] += (std::popcount(j & i) + random_bits(0, i)) % 2 == 0 ? 1 : -1;
      }
    }
    operands.append(row.data(), 1);
  }
  operands.append(Matrix(1, kDepth, 127)[0], 1);
  operands.append(Matrix(1, kDepth, 0)[0], 1);
  operands[operands.rows - 1][0] = 127;
  for (const Width width : kWidths) {
    for (const float sign : {1.0F, -1.0F}) {
      Product p{operands, operands};
      for (float& value : p.weight.values) value *= sign;
      for (const int chunk : {1, 9}) {
        const Matrix y = run(*one, p, chunk, false, {.bits = width.bits});
        for (int i = 0; i < y.rows; ++i) {
          const double exact = dot(p.x[i], p.weight[i], kDepth, kFloat32).value;
          // Zeros become the smallest level, which costs a sparse row up to half of its length in 4 bits.
          EXPECT_NEAR(y[i][i] / exact, 1, 30 * width.distortion + 0.02) << width.bits << " bits, row " << i;
        }
      }
    }
  }
}

TEST_P(Quantized, TakesAnyMagnitudeAndPassesNanOnToItsRowOrColumnOnly) {
  for (const Width width : kWidths) {
    Product p = random_product(4, 300, 5);
    for (int i = 0; i < 300; ++i) {
      p.x[0][i] = p.weight[0][i] = 0;
      p.x[1][i] *= 1e8F;
      p.x[2][i] *= 1e-10F;
      p.weight[1][i] *= 1e6F;
      p.weight[2][i] *= 1e-10F;
    }
    EXPECT_TRUE(within_seven(errors(p, run(*one, p, 4, false, {.bits = width.bits}), width))) << width.bits;

    p = random_product(3, 260, 130);
    p.x[1][259] = p.weight[4][0] = NAN;
    const Matrix y = run(*one, p, 3, false, {.bits = width.bits});
    EXPECT_EQ(count_nan(y.slice(1, 1)), 130);
    EXPECT_TRUE(std::isnan(y[0][4]) && std::isnan(y[2][4]));
    EXPECT_EQ(count_nan(y), 132);
  }
}

TEST_P(Quantized, EmbedReadsRowsBackAlsoFromAWeightsOwnBytes) {
  const std::vector<std::int32_t> ids{129, 0, 31, 32, 15, 16};
  for (const Width width : kWidths) {
    for (const int depth : {33, 449}) {
      Matrix table = Matrix::random(130, depth, 1);
      for (float& value : table.values) value += 3;
      const PackOptions options{.bits = width.bits};
      const auto copy = one->from_packed_bytes(one->packed_bytes(*pack(*three, table, options)), 130, depth, options);
      const Framed y(*one, Matrix(6, depth, 1));
      one->embed(*copy, ids, 2, y, y);
      Expected expected;
      for (const int id : ids) {
        for (int i = 0; i < depth; ++i) expected.push_back({2 * table[id][i] + 1, 2 * 7 * std::sqrt(width.distortion)});
      }
      EXPECT_TRUE(near(y.read(), expected)) << width.bits << " bits, " << depth;
    }
  }
}

}  // namespace
}  // namespace simak::test

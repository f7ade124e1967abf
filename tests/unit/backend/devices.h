#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <string>

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/cuda_backend.h"
#include "simak/error.h"
#include "unit/backend/definitions.h"

namespace simak::cpu {
extern const Kernels kAmxModel;
}

namespace simak::test {

struct Device {
  const cpu::Kernels* kernels;  ///< Null for CUDA.
  Precision precision;
  std::string name;
};

inline void PrintTo(const Device& device, std::ostream* out) { *out << device.name; }

/// Every instruction set that this processor can run, and CUDA, in each precision.
inline std::vector<Device> devices() {
  std::vector<const cpu::Kernels*> tables = cpu::available_kernels();
  std::vector<Device> all;
  std::string previous;
  for (const cpu::Kernels* table : tables) {
    const std::string name = table->isa + std::string(table->isa == previous ? "_base" : "");
    previous = table->isa;
    all.push_back({table, Precision::f32, name + "_f32"});
    all.push_back({table, Precision::bf16, name + "_bf16"});
#ifdef __x86_64__
    if (name == "avx2") all.push_back({&cpu::kAmxModel, Precision::bf16, "amx_model_bf16"});
#endif
  }
  all.push_back({nullptr, Precision::f32, "cuda_f32"});
  all.push_back({nullptr, Precision::bf16, "cuda_bf16"});
  return all;
}

/// A matrix on a device, as a view into a larger one of NaNs: reading past it spoils a result, and writing is noticed.
class Framed {
 public:
  Framed(Backend& backend, const Matrix& matrix) : backend_(backend) {
    if (!matrix) return;
    Matrix whole(matrix.rows + 2, matrix.columns + 2 * kMargin, NAN);
    for (int row = 0; row < matrix.rows; ++row) std::copy_n(matrix[row], matrix.columns, whole[row + 1] + kMargin);
    buffer_ = backend.upload(whole.values, whole.rows);
    view_ = buffer_.slice_rows(1, matrix.rows).slice_columns(kMargin, matrix.columns);
  }

  operator Tensor() const { return view_; }

  [[nodiscard]] Matrix read() const {
    for (const Tensor edge :
         {buffer_.slice_rows(0, 1), buffer_.slice_rows(buffer_.rows - 1, 1), buffer_.slice_columns(0, kMargin),
          buffer_.slice_columns(kMargin + view_.columns, kMargin)}) {
      EXPECT_TRUE(std::ranges::all_of(backend_.download(edge), [](float x) { return std::isnan(x); })) << "stray write";
    }
    Matrix matrix(0, view_.columns, 0);
    matrix.append(backend_.download(view_).data(), view_.rows);
    return matrix;
  }

 private:
  static constexpr int kMargin = 3;
  Backend& backend_;
  Buffer buffer_;
  Tensor view_;
};

class OnDevice : public testing::TestWithParam<Device> {
 protected:
  [[nodiscard]] static Rounding rounding() {
    if (GetParam().precision == Precision::f32) return kFloat32;
    return GetParam().name.starts_with("amx") || GetParam().kernels == nullptr ? kBfloat16 : kFixed16;
  }
  /// The relative error of a sum of `count` equal products, whose roundings all agree.
  [[nodiscard]] static double worst_case(int count) {
    return 2 * (rounding().of_itself + rounding().of_length * std::sqrt(count)) + count * kFloatRounding + kFormula;
  }

  void SetUp() override {
    if (GetParam().kernels == nullptr) return open_cuda();
    one = cpu::make_backend(*GetParam().kernels, GetParam().precision, 1);
    three = cpu::make_backend(*GetParam().kernels, GetParam().precision, 3);
  }

  /// The cases mix the two backends' tensors, and only the calls of one backend keep their order.
  void open_cuda() {
    try {
      one = three = cuda::make_backend({.precision = GetParam().precision});
    } catch (const Error& error) {
      if (std::getenv("SIMAK_REQUIRE_CUDA") != nullptr) throw;
      GTEST_SKIP() << error.what();
    }
  }

  std::shared_ptr<Backend> one;
  std::shared_ptr<Backend> three;
};

inline testing::AssertionResult near(const Matrix& actual, const Expected& expected) {
  if (actual.values.size() != expected.size()) return testing::AssertionFailure() << "the sizes differ";
  for (int i = 0; const Bounded& wanted : expected) {
    if (const float value = actual.values[i]; !(std::abs(value - wanted.value) <= wanted.error)) {
      return testing::AssertionFailure() << "row " << i / actual.columns << ", column " << i % actual.columns << " is "
                                         << value << ", not " << wanted.value << " within " << wanted.error;
    }
    ++i;
  }
  return testing::AssertionSuccess();
}

inline testing::AssertionResult same_bits(const Matrix& a, const Matrix& b) {
  if (a.values.size() != b.values.size()) return testing::AssertionFailure() << "the sizes differ";
  for (int row = 0; row < a.rows; ++row) {
    if (std::memcmp(a[row], b[row], sizeof(float) * a.columns) != 0) {
      return testing::AssertionFailure() << "row " << row << " differs";
    }
  }
  return testing::AssertionSuccess();
}

inline std::shared_ptr<const PackedWeight> pack(Backend& backend, const Matrix& weight, PackOptions options) {
  const auto read = [&](int first, int count, float* out) { std::copy_n(weight[first], count * weight.columns, out); };
  return backend.pack({weight.rows, weight.columns, read}, options);
}

/// In calls of `chunk` rows. `in_place`: the residual is the output.
inline Matrix run(Backend& backend, const Product& p, int chunk = 1 << 20, bool in_place = false,
                  PackOptions options = {}) {
  options.gated = p.gated;
  const auto weight = pack(backend, p.weight, options);
  const Framed bias(backend, p.bias);
  Matrix result(0, p.outputs(), 0);
  for (int first = 0; first < p.x.rows; first += chunk) {
    const int rows = std::min(chunk, p.x.rows - first);
    const Framed x(backend, p.x.slice(first, rows));
    const Framed residual(backend, p.residual.slice(first, rows));
    const Framed fresh(backend, Matrix(rows, p.outputs(), NAN));
    const Framed& y = in_place && p.residual ? residual : fresh;
    backend.linear(x, *weight, {bias, p.act, p.cap, p.scale, residual}, y);
    result.append(y.read()[0], rows);
  }
  return result;
}

inline Product random_product(int rows, int depth, int weight_rows) {
  return {Matrix::random(rows, depth, 1), Matrix::random(weight_rows, depth, 2, 2 / std::sqrt(depth))};
}

inline int count_nan(const Matrix& matrix) {
  return static_cast<int>(std::ranges::count_if(matrix.values, [](float x) { return std::isnan(x); }));
}

}  // namespace simak::test

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "checkpoint/adapter.h"
#include "checkpoint/transforms.h"
#include "checkpoint/weights.h"
#include "support/expect.h"

namespace simak {
namespace {

namespace fs = std::filesystem;
using test::expect_error;
using test::TempFolder;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

const fs::path kFixtures = fs::path(SIMAK_FIXTURES) / "checkpoint_files";

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string safetensors(const std::string& header, const std::string& data) {
  return bytes_of<std::uint64_t>({header.size()}) + header + data;
}

std::string entry(std::string_view name, std::string_view dtype, std::string_view shape, int begin, int end) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", name, dtype, shape, begin, end);
}

std::string one_float(std::string_view name, float value) {
  return safetensors("{" + entry(name, "F32", "[1]", 0, 4) + "}", bytes_of<float>({value}));
}

StoredTensors index_bytes(const char* name, const std::string& bytes) {
  const TempFolder folder;
  folder.write(name, bytes);
  return index_weights(folder.path());
}

MatrixSource matrix(const StoredTensors& tensors, const std::string& name) { return matrix_of(tensors.at(name), name); }

std::vector<float> values(const StoredTensors& tensors, const std::string& name) {
  return read_all(matrix(tensors, name));
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

// Safetensors

/// IEEE 754's definition, for 16 bits with so many of them in the fraction.
double half_value(unsigned bits, int fraction_bits) {
  const int top = (1 << (15 - fraction_bits)) - 1;
  const int exponent = static_cast<int>(bits >> fraction_bits) & top;
  const double fraction = std::ldexp(bits & ((1U << fraction_bits) - 1), -fraction_bits);
  const double sign = bits >= 0x8000 ? -1 : 1;
  if (exponent == top) return fraction == 0 ? sign * INFINITY : NAN;
  return sign * std::ldexp(exponent == 0 ? 2 * fraction : 1 + fraction, exponent - top / 2);
}

TEST(Safetensors, WidensEverySixteenBitValueExactly) {
  std::vector<std::uint16_t> all(65536 + 7);
  std::ranges::iota(all, 0);
  for (const auto& [dtype, fraction_bits] : {std::pair{"F16", 10}, {"BF16", 7}}) {
    const std::string header = "{" + entry("w", dtype, "[65543]", 0, 131086) + "}";
    const std::vector<float> read = values(index_bytes("model.safetensors", safetensors(header, bytes_of(all))), "w");
    for (std::size_t i = 0; i < all.size(); ++i) {
      const auto expected = static_cast<float>(half_value(all[i], fraction_bits));
      const bool same_bits = std::bit_cast<std::uint32_t>(read[i]) == std::bit_cast<std::uint32_t>(expected);
      ASSERT_TRUE(std::isnan(expected) ? std::isnan(read[i]) : same_bits) << dtype << " " << i;
    }
  }
}

TEST(Safetensors, ReadsUnalignedScalarAndEmptyTensors) {
  const std::string header = fmt::format(R"({{"__metadata__":{{"format":"pt"}},{},{},{},{}}}  )",
                                         entry("matrix", "F64", "[3,1,2]", 5, 53), entry("byte", "U8", "[1]", 0, 1),
                                         entry("scalar", "F32", "[]", 1, 5), entry("empty", "F16", "[0,3]", 5, 5));
  const std::string data = "x" + bytes_of<float>({2.5}) + bytes_of<double>({1, 2, 3, 4, 5, 6});
  const StoredTensors tensors = index_bytes("model.safetensors", safetensors(header, data));
  EXPECT_THAT(values(tensors, "scalar"), ElementsAre(2.5));
  EXPECT_THAT(values(tensors, "empty"), ElementsAre());
  EXPECT_THAT(read_all(slice_rows(matrix(tensors, "matrix"), 1, 2)), ElementsAre(3, 4, 5, 6));
  expect_error([&] { matrix(tensors, "byte"); }, ErrorCode::unsupported, "is U8");
}

TEST(Safetensors, NamesWhatIsWrong) {
  const std::string a = entry("a", "F32", "[1]", 0, 4);
  const auto with = [](const std::string& entries, int bytes) {
    return safetensors("{" + entries + "}", std::string(bytes, 'x'));
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "is empty"},
      {"abc", "truncated"},
      {with(a, 4).substr(0, 20), "truncated"},
      {with(a, 3), "truncated"},
      {with(a, 6), "2 bytes follow"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 4\n", "Git LFS pointer"},
      {"\n<!DOCTYPE html>\n<title>Sign in</title>", "HTML page"},
      {read_file(kFixtures / "pytorch/zip.bin"), "zip file"},
      {bytes_of<std::uint64_t>({100'000'001}) + "{}", "limit"},
      {safetensors("[]", ""), "not a JSON object"},
      {safetensors("", ""), "not a JSON object"},
      {with(entry("\xff", "F32", "[1]", 0, 4), 4), "UTF-8"},
      {with(R"("__metadata__":{"n":1})", 0), "n in __metadata__"},
      {with(R"("a":3)", 0), "no dtype"},
      {with(a + "," + entry("a", "F32", "[1]", 4, 8), 8), "listed twice"},
      {with(replaced(a, "{", R"({"shape":[1],)"), 4), "field twice"},
      {with(a + "," + entry("b", "F32", "[1]", 2, 6), 6), "overlaps"},
      {with(a + "," + entry("b", "F32", "[1]", 5, 9), 9), "gap"},
      {with(entry("a", "F33", "[1]", 0, 4), 4), "unknown dtype F33"},
      {with(entry("a", "F32", "[2]", 0, 4), 4), "does not match"},
      {with(entry("a", "F32", "[-1]", 0, 4), 4), "shape"},
      {with(entry("a", "F32", "[4294967296,4294967296]", 0, 0), 0), "overflows"},
      {with(entry("a", "F32", "[1]", 4, 0), 4), "data_offsets"},
  };
  for (const auto& bad : cases) {
    expect_error([&] { index_bytes("model.safetensors", bad.first); }, ErrorCode::bad_checkpoint, bad.second);
  }
}

TEST(Weights, PrefersFilesInTheOrderOfTransformers) {
  const TempFolder folder;
  expect_error([&] { index_weights(folder.path()); }, ErrorCode::bad_checkpoint, "no weights");
  folder.write("pytorch_model.bin", read_file(kFixtures / "pytorch/zip.bin"));
  EXPECT_TRUE(index_weights(folder.path()).contains("scalar"));
  folder.write("one.safetensors", one_float("a", 1));
  folder.write("two.safetensors", one_float("b", 2));
  folder.write("model.safetensors.index.json", R"({"weight_map":{"a":"one.safetensors","b":"two.safetensors"}})");
  EXPECT_THAT(values(index_weights(folder.path()), "b"), ElementsAre(2));
  folder.write("model.safetensors", one_float("b", 3));
  EXPECT_THAT(values(index_weights(folder.path()), "b"), ElementsAre(3));
}

TEST(Weights, NamesWhatIsWrongWithAnIndex) {
  const TempFolder folder;
  folder.write("one.safetensors", one_float("a", 1));
  for (const auto& [map, cause] : {std::pair{R"("a":"two.safetensors")", "two.safetensors is missing"},
                                   {R"("b":"one.safetensors")", "does not hold it"},
                                   {R"("a":"../one.safetensors")", "outside"},
                                   {R"("a":"/one.safetensors")", "outside"},
                                   {"", "empty"}}) {
    folder.write("model.safetensors.index.json", fmt::format(R"({{"weight_map":{{{}}}}})", map));
    expect_error([&] { index_weights(folder.path()); }, ErrorCode::bad_checkpoint, cause);
  }
}

// Transforms

MatrixSource counting(int rows, int columns, float first = 0) {
  std::vector<float> numbers(static_cast<std::size_t>(rows) * columns);
  std::iota(numbers.begin(), numbers.end(), first);
  return from_values(numbers, columns);
}

TEST(Transforms, TransposesAcrossBlockEdges) {
  for (const auto& [rows, columns] : {std::pair{1, 1}, {32, 16}, {133, 35}, {3, 70}}) {
    const int first = columns / 3;
    const std::vector<float> read = read_all(slice_rows(transpose(counting(rows, columns)), first, columns - first));
    ASSERT_EQ(read.size(), (columns - first) * rows);
    for (int i = 0; i < std::ssize(read); ++i) ASSERT_EQ(read[i], i % rows * columns + first + i / rows);
  }
}

TEST(Transforms, StacksSlicesAndCompares) {
  const MatrixSource stack = stack_rows({counting(2, 3), counting(40, 3, 6), counting(1, 3, 126)});
  EXPECT_TRUE(same_values(stack, counting(43, 3)));
  EXPECT_TRUE(same_values(slice_rows(stack, 41, 2), counting(2, 3, 123)));
  EXPECT_FALSE(same_values(stack, stack_rows({counting(42, 3), counting(1, 3)})));
  EXPECT_FALSE(same_values(counting(2, 3), counting(3, 2)));
  expect_error([&] { slice_rows(stack, 42, 2); }, ErrorCode::bad_checkpoint, "43 rows");
  expect_error([&] { stack_rows({stack, counting(1, 2)}); }, ErrorCode::bad_checkpoint, "3 and 2 columns");
}

// pytorch_model.bin

TEST(Pytorch, ReadsWhatTorchReads) {
  const fs::path folder = kFixtures / "pytorch";
  const StoredTensors expected = index_weight_file(folder / "expected.safetensors");
  for (const StoredTensors& read : {index_weight_file(folder / "zip.bin"), index_weight_file(folder / "stream.bin"),
                                    index_weight_file(folder / "protocol4.bin"), index_weights(folder / "sharded")}) {
    EXPECT_EQ(read.size(), expected.size() + 2);
    EXPECT_EQ(read.at("position_ids").dtype, "I64");
    for (const auto& [name, tensor] : expected) {
      EXPECT_EQ(read.at(name).shape, tensor.shape) << name;
      EXPECT_EQ(values(read, name), values(expected, name)) << name;
    }
  }
}

TEST(Pytorch, NamesWhatIsWrong) {
  const auto fixture = [](const char* name) { return read_file(kFixtures / "pytorch" / name); };
  const std::string stream = fixture("stream.bin");
  const std::vector<std::pair<std::string, std::string>> cases{
      {fixture("module.bin"), "torch.nn.modules.linear.Linear"},
      {fixture("training.bin"), "training checkpoint"},
      {fixture("zip.bin").substr(0, 3000), "truncated"},
      {stream.substr(0, 500), "truncated"},
      {stream.substr(0, stream.size() - 1), "truncated"},
      {replaced(stream, "ctorch._utils\n_rebuild_tensor_v2", "cmath\nsqrt"), "math.sqrt"},
      {replaced(stream, "K\x06K\x0a\x86", "K\x07K\x0a\x86"), "outside its storage"},
      {"\x80\x02}.", "torch.save did not write"},
      {"some text", "neither a zip file nor a pickle"},
  };
  for (const auto& bad : cases) {
    expect_error([&] { index_bytes("pytorch_model.bin", bad.first); }, ErrorCode::bad_checkpoint, bad.second);
  }
  expect_error([] { matrix(index_weight_file(kFixtures / "pytorch/expanded.bin"), "weight"); }, ErrorCode::unsupported,
               "repeats");
}

TEST(Weights, DamagedFilesAreReadOrRefused) {
  std::mt19937 random(1);
  const TempFolder folder;
  for (const char* name : {"zip.bin", "stream.bin", "expected.safetensors"}) {
    const std::string original = read_file(kFixtures / "pytorch" / name);
    int refused = 0;
    for (int round = 0; round < 500; ++round) {
      std::string bytes = original;
      for (int i = 0; i <= round % 3; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
      fs::remove(folder.path() / name);
      folder.write(name, bytes);
      try {
        for (const auto& [key, tensor] : index_weight_file(folder.path() / name)) {
          if (tensor.dtype.contains('F')) read_all(matrix_of(tensor, key));
        }
      } catch (const Error&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 100) << name;
  }
}

// Adapters

/// Merges every tensor, under the name that `rename` gives it.
void expect_peft_merge(const char* fixture, const std::function<std::string(std::string)>& rename) {
  const StoredTensors base = index_weight_file(kFixtures / fixture / "base.safetensors");
  const StoredTensors merged = index_weight_file(kFixtures / fixture / "merged.safetensors");
  Adapter adapter(kFixtures / fixture);
  expect_error([&] { adapter.check_all_used(); }, ErrorCode::bad_checkpoint, "does not use");
  for (const auto& [name, tensor] : base) {
    const MatrixSource result = adapter.merge(rename(name), matrix(base, name));
    const int half = result.rows / 2;
    const MatrixSource halves = stack_rows({slice_rows(result, 0, half), slice_rows(result, half, result.rows - half)});
    EXPECT_THAT(read_all(halves), Pointwise(FloatNear(2e-6), values(merged, name))) << name;
    EXPECT_TRUE(adapter.changes(rename(name)) || same_values(result, matrix(base, name))) << name;
  }
  adapter.check_all_used();
}

TEST(Adapter, MergesAsPeftDoes) {
  for (const char* fixture : {"lora_patterns", "lora_gpt2", "lora_biases"}) {
    expect_peft_merge(fixture, [](std::string name) { return name; });
  }
}

TEST(Adapter, AcceptsTheBasePrefixOnEitherSide) {
  expect_peft_merge("lora_gpt2", [](const std::string& name) { return "transformer." + name; });
  expect_peft_merge("lora_biases", [](const std::string& name) {
    const std::string old = name.ends_with("LayerNorm.bias") ? replaced(name, "Norm.bias", "Norm.beta") : name;
    return old.starts_with("bert.") ? old.substr(5) : old;
  });
}

TEST(Adapter, BringsANewHead) {
  StoredTensors base = index_weight_file(kFixtures / "lora_biases/base.safetensors");
  const StoredTensors merged = index_weight_file(kFixtures / "lora_biases/merged.safetensors");
  base.erase("classifier.weight");
  Adapter(kFixtures / "lora_biases").add_missing(base);
  EXPECT_EQ(base.size(), merged.size());
  EXPECT_EQ(values(base, "classifier.weight"), values(merged, "classifier.weight"));
}

TEST(Adapter, RefusesByName) {
  const TempFolder folder;
  expect_error([&] { Adapter{folder.path()}; }, ErrorCode::bad_checkpoint, "no adapter_config.json");
  fs::copy(kFixtures / "lora_gpt2/adapter_model.bin", folder.path());
  const auto merge_with = [&](const std::string& settings, int rows = 4) {
    folder.write("adapter_config.json", R"({"peft_type":"LORA","r":2,)" + settings + "}");
    Adapter(folder.path()).merge("h.0.attn.c_attn.weight", counting(rows, 12));
  };
  for (const auto& refused : {std::pair{R"("use_dora":true)", "use_dora"},
                              {R"("peft_type":"IA3")", "IA3"},
                              {R"("init_lora_weights":"pissa")", "pissa"},
                              {R"("layer_replication":[[0,1]])", "layer_replication"},
                              {R"("not_invented_yet":{"a":1})", "not_invented_yet"}}) {
    expect_error([&] { merge_with(refused.first); }, ErrorCode::unsupported, refused.second);
  }
  expect_error([&] { merge_with(R"("rank_pattern":{"c_attn":3})"); }, ErrorCode::bad_checkpoint, "has the rank 2");
  expect_error([&] { merge_with(R"("alpha_pattern":{"[":3})"); }, ErrorCode::bad_checkpoint, "regular expression");
  expect_error([&] { merge_with(R"("alpha_pattern":{"(.|.)*\\d":3})"); }, ErrorCode::bad_checkpoint,
               "regular expression");
  std::string patterns = R"("rank_pattern":{"a":1)";
  for (int i = 0; i < 4096; ++i) patterns += fmt::format(R"(,"{}":1)", i);
  expect_error([&] { merge_with(patterns + "}"); }, ErrorCode::unsupported, "4096 patterns");
  expect_error([&] { merge_with(R"("use_dora":false)", 5); }, ErrorCode::bad_checkpoint, "another model");
}

}  // namespace
}  // namespace simak

#include "base/config.h"

#include <cmath>

#include "support/expect.h"

namespace simak::test {
namespace {

TEST(Config, AbsentIsNotNull) {
  const Config config = Config::parse(R"({"window": null})", "c.json").with_defaults(R"({"window": 4096, "heads": 8})");
  EXPECT_FALSE(config["window"]);
  EXPECT_EQ(config["heads"].count(), 8);
}

TEST(Config, ReadsPythonsFloats) {
  const Config config =
      Config::parse(R"({"a": -Infinity, "b": NaN, "c": {"__float__": "Infinity"}, "d": "\\\" NaN"})", "c.json");
  EXPECT_EQ(config["a"].real(), -INFINITY);
  EXPECT_TRUE(std::isnan(config["b"].real()));
  EXPECT_EQ(config["c"].real(), INFINITY);
  EXPECT_EQ(config["d"].text(), "\\\" NaN");
}

TEST(Config, ARepeatedKeyHasItsFirstPlaceAndItsLastValue) {
  for (const int others : {1, 100}) {  // Large objects have an index.
    std::string text = R"({"a": 1, )";
    for (int key = 0; key < others; ++key) text += '"' + std::to_string(key) + R"(": {"a": 2}, )";
    const Config config = Config::parse(text + R"("a": 3})", "c.json").with_defaults(R"({"a": 4, "b": 5})");
    EXPECT_EQ(config.keys().front(), "a");
    EXPECT_EQ(config.keys().size(), others + 2);
    EXPECT_EQ(config["a"].integer(), 3);
    EXPECT_EQ(config["0"]["a"].integer(), 2);
    EXPECT_EQ(config["b"].integer(), 5);
    EXPECT_FALSE(config.contains("c"));
  }
}

TEST(Config, ErrorsNameTheFileAndKey) {
  const Config config = Config::parse(R"({"rope": {"factor": "two"}, "heads": 0})", "c.json");
  constexpr auto kBad = ErrorCode::bad_checkpoint;
  expect_error([&] { return config["rope"]["factor"].real(); }, kBad, "rope.factor in c.json must be a number");
  expect_error([&] { return config["heads"].count(); }, kBad, "heads in c.json must be a whole number from 1");
  expect_error([&] { return config["width"].count(); }, kBad, "width in c.json is missing");
  expect_error([] { return Config::parse("{", "c.json"); }, kBad, "c.json is not valid JSON");
  expect_error([] { return Config::parse(std::string(100000, '['), "c.json"); }, kBad, "nested");
}

}  // namespace
}  // namespace simak::test

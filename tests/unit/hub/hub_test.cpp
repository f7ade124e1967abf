#include "hub/hub.h"

#include <cstdlib>

#include "hub/model_id.h"
#include "support/expect.h"

// Downloads are tested in tests/e2e/test_hub.py. These tests need no server.
namespace simak::hub {
namespace {

using test::expect_error;

TEST(ModelId, FollowsTheHubsRules) {
  EXPECT_EQ(ModelId::parse("gpt2").value().revision, "main");
  const ModelId id = ModelId::parse("Org_1/name-0.5B@refs/pr/3").value();
  EXPECT_EQ(id.repo, "Org_1/name-0.5B");
  EXPECT_EQ(id.revision, "refs/pr/3");
  for (const char* bad : {"", "/a", "a/", "a/b/c", "a/.b", "a/b-", "a--b", "a..b", "café", "a@", "a@/b", "a@b/../c"}) {
    EXPECT_FALSE(ModelId::parse(bad)) << bad;
  }
}

/// A cache as `transformers` leaves it: some files of a commit, and no listing.
class CachedModel : public testing::Test {
 protected:
  CachedModel() {
    setenv("HF_HUB_CACHE", cache.path().c_str(), 1);
    setenv("HF_HUB_OFFLINE", "1", 1);
    cache.write("models--org--name/refs/main", commit);
    cache.write(snapshot / "tokenizer.json", "{}");
  }
  ~CachedModel() override {
    unsetenv("HF_HUB_CACHE");
    unsetenv("HF_HUB_OFFLINE");
  }

  static std::filesystem::path find(Files files = Files::all) {
    return locate("org/name", files, Freshness::cached, {});
  }

  test::TempFolder cache;
  std::string commit = std::string(40, 'c');
  std::filesystem::path snapshot = "models--org--name/snapshots/" + commit;
};

TEST_F(CachedModel, NeedsEveryShard) {
  EXPECT_EQ(find(Files::tokenizer), cache.path() / snapshot);
  expect_error([] { find(); }, ErrorCode::io_failure, "lacks its weights");
  cache.write(snapshot / "model.safetensors.index.json", R"({"weight_map":{"a":"1.safetensors","b":"2.safetensors"}})");
  cache.write(snapshot / "1.safetensors", "x");
  expect_error([] { find(); }, ErrorCode::io_failure, "lacks 2.safetensors");
  cache.write(snapshot / "2.safetensors", "x");
  EXPECT_EQ(find(), cache.path() / snapshot);
}

TEST_F(CachedModel, ADanglingLinkIsAMissingFile) {
  cache.write(snapshot / "model.safetensors", "x");
  std::filesystem::create_symlink("../../blobs/gone", cache.path() / snapshot / "config.json");
  expect_error([] { find(); }, ErrorCode::io_failure, "lacks config.json");
}

}  // namespace
}  // namespace simak::hub

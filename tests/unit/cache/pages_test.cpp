#include <gtest/gtest.h>

#include "cache/page_table.h"

namespace simak {
namespace {

using Pages = std::vector<int>;

PrefixKey key_of(const std::vector<Token>& tokens) { return PrefixKey().extended(tokens); }
Pages pages_of(const PageTable& table) { return {table.pages().begin(), table.pages().end()}; }

TEST(PrefixKey, StandsForTheWholeListHoweverItIsCut) {
  EXPECT_EQ(key_of({1, 2}).extended(std::vector{3}), key_of({1, 2, 3}));
  const std::vector<std::vector<Token>> lists{{}, {0}, {0, 0}, {1}, {0, 1}, {1, 0}, {-1}, {-1, 1}, {1, -1}};
  for (const auto& a : lists) {
    for (const auto& b : lists) EXPECT_EQ(key_of(a) == key_of(b), a == b);
  }
}

TEST(PagePool, KeepsPublishedPagesUntilItNeedsThemAndEvictsTheLongestIdle) {
  PagePool pool(3, 3);
  for (int page = 0; page < 3; ++page) pool.publish(pool.take(), key_of({page}));
  EXPECT_EQ(pool.available(), 0);
  for (const int page : {1, 0, 2}) pool.release(page);
  EXPECT_EQ(pool.available(), 3);

  pool.retain(pool.find(key_of({1})).value());
  pool.release(1);
  EXPECT_EQ(pool.take(), 0);
  EXPECT_EQ(pool.find(key_of({0})), std::nullopt);
  EXPECT_EQ(pool.take(), 2);
  EXPECT_EQ(pool.find(key_of({1})), 1);
}

TEST(PagePool, KeepsTheFirstOfTwoEqualPagesAndReusesTheOther) {
  PagePool pool(4, 4);
  for (int page = 0; page < 2; ++page) pool.publish(pool.take(), key_of({7}));
  for (const int page : {0, 1}) pool.release(page);
  EXPECT_EQ(pool.take(), 1);
  EXPECT_EQ(pool.find(key_of({7})), 0);
}

TEST(PagePool, IdlePagesAddNoMoreThanTheSpare) {
  PagePool pool(1000, 5);
  for (int i = 0; i < 100; ++i) {
    PageTable table(pool);
    table.prepare(0, 2);
    for (const int page : table.pages()) pool.publish(page, key_of({i, page}));
  }
  EXPECT_EQ(pool.extent(), 2 + 5);
}

TEST(PageTable, AForkSharesPagesUntilItWrites) {
  PagePool pool(8, 0);
  {
    PageTable parent(pool);
    EXPECT_EQ(parent.missing(0, 2), 2);
    EXPECT_EQ(parent.prepare(0, 2), std::nullopt);
    PageTable child = parent;
    EXPECT_EQ(pool.in_use(), 2);
    EXPECT_EQ(child.missing(2, 3), 1);
    EXPECT_EQ(child.missing(1, 3), 2);
    EXPECT_EQ(child.prepare(1, 3), 1);
    EXPECT_EQ(pages_of(child), (Pages{0, 2, 3}));

    EXPECT_EQ(parent.missing(1, 2), 0);
    EXPECT_EQ(parent.prepare(1, 2), std::nullopt);
    parent = std::move(child);
    EXPECT_EQ(pool.in_use(), 3);
  }
  EXPECT_EQ(pool.in_use(), 0);
}

TEST(PageTable, AWindowLeavesHolesThatForksKeep) {
  PagePool pool(4, 4);
  PageTable table(pool);
  table.prepare(0, 4);
  for (const int end : {1, 1, 3}) table.release_before(end);
  EXPECT_EQ(pages_of(PageTable(table)), (Pages{-1, -1, -1, 3}));
  EXPECT_EQ(pool.in_use(), 1);
}

TEST(PageTable, TheEndOfAPrefixIsEvictedBeforeItsStart) {
  PagePool pool(3, 3);
  {
    PageTable table(pool);
    table.prepare(0, 3);
    for (const int page : table.pages()) pool.publish(page, key_of({page}));
  }
  EXPECT_EQ(pool.take(), 2);
}

}  // namespace
}  // namespace simak

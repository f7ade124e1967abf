#include <random>

#include "unit/backend/devices.h"

namespace simak::test {
namespace {

using Attention = OnDevice;
INSTANTIATE_TEST_SUITE_P(, Attention, testing::ValuesIn(devices()), testing::PrintToStringParamName());

constexpr int kMostKeys = 1100;

enum class Mask { causal, sliding, all, band, prefix, gaps };

/// The last `rows` positions of a sequence of `keys`.
struct Shape {
  int keys, rows;
  Mask mask = Mask::causal;
  int width = 0;

  [[nodiscard]] Visible visible(int row) const {
    const int p = keys - rows + row;
    switch (mask) {
      case Mask::causal:
        return {p, 0, p + 1};
      case Mask::sliding:
        return {p, std::max(p - width + 1, 0), p + 1};
      case Mask::all:
        return {p, 0, keys};
      case Mask::band:
        return {p, std::max(p - width, 0), std::min(p + width + 1, keys)};
      case Mask::prefix:
        return {p, 0, std::max(p + 1, width)};
      case Mask::gaps:
        return row % 3 == 0 ? Visible{p, p, p} : Visible{p, p / 2, p + 1};
    }
    return {};
  }
};

struct Segment : Shape {
  Matrix q, k, v;
};

struct Problem {
  Problem(Heads heads, std::initializer_list<Shape> shapes, float softcap = 0, int reach = 0)
      : spec{heads, 2 / std::sqrt(static_cast<float>(heads.dim)), softcap} {
    for (const Shape& shape : shapes) {
      const std::uint64_t seed = 3 * segments.size();
      segments.push_back({shape, Matrix::random(shape.rows, heads.query * heads.dim, seed),
                          Matrix::random(shape.keys, heads.kv * heads.dim, seed + 1),
                          Matrix::random(shape.keys, heads.kv * heads.value_dim, seed + 2)});
    }
    if (reach == 0) return;
    Matrix& bias = learned.bias;
    bias = Matrix::random(heads.query, 2 * (reach + kBiasMargin) + 1, 99, 2);
    for (int head = 0; head < heads.query; ++head) {
      std::fill_n(bias[head], kBiasMargin, bias[head][0]);
      std::fill_n(bias[head] + bias.columns - kBiasMargin, kBiasMargin, bias[head][bias.columns - 1]);
    }
  }

  [[nodiscard]] Problem additive() const {
    Problem problem = *this;
    problem.learned.additive = Matrix::random(spec.heads.query, spec.heads.dim, 98);
    return problem;
  }

  /// One head's weights, in rows of `columns` keys. A weight moves with its own score and with the others' mean.
  [[nodiscard]] Expected weights(int head, int columns, Rounding rounding) const {
    Expected y;
    for (const Segment& s : segments) {
      for (int row = 0; row < s.rows; ++row) {
        const Expected seen = weigh(s.q[row], s.k, s.visible(row), head, spec, learned, rounding);
        double mean_error = 0;
        for (const auto [weight, error] : seen) mean_error += weight * error;
        y.resize(y.size() + columns);
        for (auto out = y.end() - columns + s.visible(row).lo; const auto [weight, error] : seen) {
          *out++ = {weight, weight * (std::expm1(error + mean_error) + kFormula) + 0x1p-40};
        }
      }
    }
    return y;
  }

  [[nodiscard]] Expected expected(Rounding rounding) const {
    Expected y;
    for (const Segment& s : segments) {
      for (int row = 0; row < s.rows; ++row) {
        const Expected one = attend(s.q[row], s.k, s.v, s.visible(row), spec, learned, rounding);
        y.append_range(one);
      }
    }
    return y;
  }

  AttentionSpec spec;
  Learned learned;
  bool int8 = false;  ///< Of its store.
  std::vector<Segment> segments;
};

/// A problem's keys and values in the second layer of shuffled pages, whose last owner left them full of NaN.
class Paged {
 public:
  struct Rows {
    int segment, first, count;
  };

  Paged(Backend& backend, const Problem& problem)
      : backend_(backend),
        problem_(problem),
        page_(backend.info().page_tokens),
        tables_(problem.segments.size()),
        written_(problem.segments.size()),
        store_(problem.int8 ? backend.int8_kv_store(2, problem.spec.heads)
                            : backend.kv_store(2, problem.spec.heads, static_cast<bool>(problem.learned.additive))) {
    int pages = 1;
    for (const Segment& s : problem.segments) pages += ceil_div(s.keys, page_);
    store_->grow(pages);
    std::vector<std::int32_t> slots(pages * page_);
    std::ranges::iota(slots, 0);
    for (const int layer : {0, 1}) spoil(layer, slots);
    free_.assign(slots.begin(), slots.begin() + pages);
    std::shuffle(free_.begin(), free_.end(), std::minstd_rand(1));
  }

  /// Stores the keys that the rows need and that are not there yet, and attends in one call. With a `head`, it gives
  /// that head's weights for `kMostKeys` keys instead.
  Matrix attend(const std::vector<Rows>& batch, std::optional<int> head = {}) {
    AttentionLayout layout;
    Matrix q(0, problem_.segments[0].q.columns, 0);
    Matrix k(0, problem_.segments[0].k.columns, 0);
    Matrix v(0, problem_.segments[0].v.columns, 0);
    std::vector<std::int32_t> slots;
    for (const auto [index, first, count] : batch) {
      const Segment& s = problem_.segments[index];
      std::vector<int>& table = tables_[index];
      int lo = s.keys;
      for (int row = first; row < first + count; ++row) {
        const Visible keys = s.visible(row);
        layout.query_pos.push_back(keys.position);
        layout.key_lo.push_back(keys.lo);
        layout.key_hi.push_back(keys.hi);
        if (keys.lo < keys.hi) lo = std::min(lo, keys.lo);
        for (int& key = written_[index]; key < keys.hi; ++key) {
          if (key % page_ == 0) table.push_back(take());
          slots.push_back(table.back() * page_ + key % page_);
          k.append(s.k[key], 1);
          v.append(s.v[key], 1);
        }
      }
      q.append(s.q[first], count);
      for (int i = 0; const int page : table) layout.page_ids.push_back(++i * page_ <= lo ? -1 : page);
      layout.row_start.push_back(q.rows);
      layout.page_start.push_back(static_cast<int>(layout.page_ids.size()));
    }
    if (!slots.empty()) store(k, v, 1, slots);

    const Framed bias(backend_, problem_.learned.bias);
    const Framed additive(backend_, problem_.learned.additive);
    AttentionSpec spec = problem_.spec;
    spec.bias = bias;
    spec.additive = additive;
    const Framed y(backend_, Matrix(q.rows, head ? kMostKeys : spec.heads.query * spec.heads.value_dim, NAN));
    if (head) {
      backend_.attention_weights(layout, spec, *head, Framed(backend_, q), {store_.get(), 1}, y);
    } else {
      backend_.attention(*backend_.plan(layout, spec.heads), spec, Framed(backend_, q), {store_.get(), 1}, y);
    }
    return y.read();
  }

  /// Moves a segment's last page to a stale one, as a fork does.
  void copy_last_page(int segment) {
    if (written_[segment] == 0) return;
    const PageCopy copy{tables_[segment].back(), take(), (written_[segment] - 1) % page_ + 1};
    backend_.copy_pages(*store_, {&copy, 1});
    tables_[segment].back() = copy.to;
    std::vector<std::int32_t> slots(page_);
    std::ranges::iota(slots, copy.from * page_);
    spoil(1, slots);
    free_.push_back(copy.from);
  }

 private:
  int take() {
    const int page = free_.back();
    free_.pop_back();
    return page;
  }
  void spoil(int layer, Ints slots) {
    const Segment& s = problem_.segments[0];
    const int count = static_cast<int>(slots.size());
    store(Matrix(count, s.k.columns, NAN), Matrix(count, s.v.columns, NAN), layer, slots);
  }
  void store(const Matrix& k, const Matrix& v, int layer, Ints slots) {
    backend_.prepare_qkv({problem_.spec.heads}, {}, Framed(backend_, k), Framed(backend_, v), {store_.get(), layer},
                         slots);
  }

  Backend& backend_;
  const Problem& problem_;
  int page_;
  std::vector<std::vector<int>> tables_;
  std::vector<int> written_;
  std::vector<int> free_;
  std::unique_ptr<KvStore> store_;
};

Matrix whole(Backend& backend, const Problem& problem, std::optional<int> head = {}) {
  std::vector<Paged::Rows> batch;
  batch.reserve(problem.segments.size());
  for (int i = 0; const Segment& s : problem.segments) batch.push_back({i++, 0, s.rows});
  return Paged(backend, problem).attend(batch, head);
}

/// Each segment alone, in uneven chunks, with a page copy between them. On several threads these split the keys.
Matrix in_pieces(Backend& backend, const Problem& problem) {
  constexpr int kChunks[] = {1, 2, 29, 1, 7, 100};
  Paged paged(backend, problem);
  Matrix y(0, problem.spec.heads.query * problem.spec.heads.value_dim, 0);
  for (int index = 0; const Segment& s : problem.segments) {
    for (int first = 0, i = 0; first < s.rows; ++i) {
      const int count = std::min(kChunks[i % std::size(kChunks)], s.rows - first);
      y.append(paged.attend({{index, first, count}})[0], count);
      paged.copy_last_page(index);
      first += count;
    }
    ++index;
  }
  return y;
}

TEST_P(Attention, FollowsItsDefinitionHoweverItIsDivided) {
  using enum Mask;
  const Problem problems[] = {
      {{1, 1, 1}, {{1, 1}, {2, 2}, {31, 31}, {32, 32}, {33, 33}}},
      {{1, 1, 5}, {{270, 270}}},
      {{2, 2, 16}, {{255, 1}, {256, 1}, {257, 1}, {512, 2}, {513, 3}, {1100, 1}}},
      {{6, 2, 33}, {{40, 35}, {260, 6}}},
      {{7, 1, 8}, {{290, 15}, {17, 17, all}}},
      {{100, 1, 3}, {{34, 2}}},
      {{2, 1, 64}, {{64, 5, all}, {300, 4, all}, {3, 40, all}}},
      {{2, 1, 128}, {{70, 3}}},
      {{2, 1, 72}, {{520, 33}}},
      {{1, 1, 136}, {{520, 2}}},
      {{2, 1, 257}, {{37, 7}}},
      {{1, 1, 530}, {{260, 2}, {5, 5}}},
      {{3, 1, 7}, {{70, 70, sliding, 1}, {100, 100, sliding, 33}, {600, 3, sliding, 64}, {800, 2, sliding, 300}}},
      {{1, 1, 12}, {{300, 300, band, 9}, {50, 50, prefix, 35}}},
      {{2, 1, 9}, {{40, 40, gaps}, {600, 5, gaps}, {300, 1, gaps}, {1, 1, gaps}}},
      {{4, 2, 10}, {{270, 20}, {64, 3, all}}, 1.5},
      {{3, 3, 6}, {{70, 70, all}, {300, 3}, {1, 1}}, 0, 20},
      {{3, 1, 6}, {{280, 30, band, 40}}, 3, 5},
      {{2, 1, 72}, {{1090, 100}}},
      {{4, 2, 4}, {{600, 170, sliding, 130}, {530, 70, gaps}, {300, 64, all}}},
      {{3, 1, 6}, {{560, 80, band, 400}}, 3, 5},
      {{2, 1, 7, 40}, {{270, 3, all}, {9, 9}}},
      {{1, 1, 300, 3}, {{33, 4, all}}},
      Problem({1, 1, 1, 270}, {{1, 1, all}, {520, 1, all}}).additive(),
      Problem({4, 2, 37, 9}, {{9, 7, all}, {260, 4}}).additive(),
  };
  for (int number = 0; const Problem& problem : problems) {
    SCOPED_TRACE(testing::Message() << "problem " << number++);
    const Rounding format = problem.learned.additive ? kFloat32 : rounding();
    const Matrix y = whole(*one, problem);
    EXPECT_TRUE(near(y, problem.expected(format)));
    EXPECT_TRUE(same_bits(y, whole(*three, problem)));
    const int head = problem.spec.heads.query - 1;
    EXPECT_TRUE(near(whole(*three, problem, head), problem.weights(head, kMostKeys, format)));
    EXPECT_TRUE(same_bits(y, in_pieces(*one, problem)));
    EXPECT_TRUE(same_bits(y, in_pieces(*three, problem)));
  }
}

TEST_P(Attention, FollowsItsDefinitionOverAnInt8Store) {
  if (GetParam().precision == Precision::f32 || !GetParam().kernels) GTEST_SKIP() << "bf16 on a processor covers it";
  for (Problem problem : {Problem({2, 1, 64}, {{300, 4}, {33, 33}}),
                          Problem({3, 3, 7, 40}, {{70, 9, Mask::sliding, 33}}, 2), Problem({1, 1, 330}, {{35, 2}})}) {
    const Matrix plain = whole(*one, problem);
    problem.int8 = true;
    const Matrix y = whole(*one, problem);
    EXPECT_TRUE(near(y, problem.expected(kFixed8)));
    EXPECT_FALSE(same_bits(y, plain));
    EXPECT_TRUE(same_bits(y, in_pieces(*three, problem)));
  }
}

TEST_P(Attention, TakesScoresAndValuesOfAnyMagnitude) {
  // Whole blocks score far below, and then far above, the one before.
  Problem steep({1, 1, 8}, {{800, 3}});
  for (int key = 0; key < 800; ++key) steep.segments[0].k[key][0] = key / 256 == 2 ? 16 : key / 256 == 1 ? -16 : 0;
  for (int row = 0; row < 3; ++row) steep.segments[0].q[row][0] = row == 1 ? -8 : 8;
  Problem uneven({1, 1, 8}, {{40, 40}});
  for (int key = 0; key < 40; ++key) {
    for (int i = 0; i < 8; ++i) uneven.segments[0].v[key][i] *= key < 2 ? 0 : key < 20 ? 1e-6F : key == 35 ? 1e7F : 1;
  }
  for (const Problem& problem : {steep, uneven}) {
    const Matrix y = whole(*one, problem);
    EXPECT_TRUE(near(y, problem.expected(rounding())));
    EXPECT_TRUE(same_bits(y, in_pieces(*three, problem)));
  }
}

// Integer formats meet their largest sums when a query is parallel to a key, and when equal weights meet equal values.
TEST_P(Attention, NeitherProductOverflows) {
  for (const int dim : {1, 2, 256, 512}) {
    Problem problem({1, 1, dim}, {{2, 1}});
    Segment& s = problem.segments[0];
    s.q = Matrix(1, dim, 127);
    s.k = s.v = Matrix(2, dim, 127);
    std::fill_n(s.k[1], dim, -127);
    std::fill_n(s.v[1], dim, 0);
    problem.spec.scale = 1 / (127.0F * 127 * static_cast<float>(dim));  // The scores are 1 and -1.
    const double value = 127 / (1 + std::exp(-2));
    EXPECT_TRUE(near(whole(*one, problem), Expected(dim, {value, value * (worst_case(dim) + worst_case(2))}))) << dim;
  }
  for (const int keys : {1, 2, 254, 255, 256, 512, 1030}) {
    Problem problem({1, 1, 2}, {{keys, 1}});
    Segment& s = problem.segments[0];
    s.k = s.v = Matrix(keys, 2, 127);
    for (int key = 0; key < keys; ++key) s.v[key][1] = -127;
    const double error = 127 * worst_case(keys);
    EXPECT_TRUE(near(whole(*one, problem), {{127, error}, {-127, error}})) << keys;
  }
}

TEST_P(Attention, PassesNanOnToItsOwnSegmentOnly) {
  for (const float softcap : {0.0F, 5.0F}) {
    for (Matrix Segment::* const input : {&Segment::q, &Segment::k, &Segment::v}) {
      for (const int key : {0, 299}) {
        Problem problem({1, 1, 5}, {{300, 1}, {40, 1}}, softcap);
        const Matrix clean = whole(*one, problem);
        (problem.segments[0].*input)[input == &Segment::q ? 0 : key][4] = NAN;
        for (Backend* backend : {one.get(), three.get()}) {
          const Matrix y = whole(*backend, problem);
          ASSERT_TRUE(std::isnan(y[0][4])) << "cap " << softcap << ", key " << key << ", in "
                                           << (input == &Segment::q   ? 'q'
                                               : input == &Segment::k ? 'k'
                                                                      : 'v');
          ASSERT_TRUE(same_bits(y.slice(1, 1), clean.slice(1, 1)));
        }
      }
    }
  }
}

TEST_P(Attention, PrepareNormalisesRotatesAndStores) {
  constexpr int kRows = 40;
  for (const auto& [dim, half, normed] : {std::tuple{2, 1, false}, {64, 32, true}, {38, 19, false}, {21, 5, true}}) {
    SCOPED_TRACE(dim);
    const Problem problem({6, 2, dim}, {{kRows, kRows}});
    const Segment& s = problem.segments[0];
    Matrix rotation = Matrix::random(kRows, 2 * half, 7, 0.5);
    const Matrix gains[] = {Matrix::random(1, dim, 8), Matrix::random(1, dim, 9)};
    const Framed turns(*three, rotation);
    const Framed query_gain(*three, gains[0]);
    const Framed key_gain(*three, gains[1]);
    QkvSpec spec{.heads = problem.spec.heads, .rotation = turns};
    if (normed) {
      spec.query_norm = {NormKind::rms, 1e-6, query_gain};
      spec.key_norm = {NormKind::layer, 1e-6, key_gain};
    }
    const auto expected = [&](const Matrix& x, const std::optional<NormSpec>& head_norm, const Matrix& gain) {
      Expected all;
      for (int row = 0; row < kRows; ++row) {
        for (const float* head = x[row]; head < x[row + 1]; head += dim) {
          Expected y = head_norm ? norm(head, dim, *head_norm, gain, {}) : Expected(head, head + dim);
          rotate(y, rotation[row], half);
          all.append_range(y);
        }
      }
      return all;
    };

    const int pages = ceil_div(kRows, three->info().page_tokens);
    const auto store = three->kv_store(1, spec.heads, false);
    store->grow(pages);
    std::vector<std::int32_t> slots(kRows);
    std::ranges::iota(slots, 0);
    const Framed q(*three, s.q);
    const Framed k(*three, s.k);
    three->prepare_qkv(spec, q, k, Framed(*three, s.v), {store.get()}, slots);
    EXPECT_TRUE(near(q.read(), expected(s.q, spec.query_norm, gains[0])));
    EXPECT_TRUE(near(k.read(), expected(s.k, spec.key_norm, gains[1])));

    const AttentionLayout layout{{0, 1}, {0, pages}, {slots.begin(), slots.begin() + pages}, {0}, {0}, {kRows}};
    const Framed y(*three, s.q.slice(0, 1));
    three->attention(*three->plan(layout, spec.heads), problem.spec, Framed(*three, s.q.slice(0, 1)), {store.get()}, y);
    EXPECT_TRUE(near(y.read(), attend(s.q[0], k.read(), s.v, {0, 0, kRows}, problem.spec, {}, rounding())));
  }
}

}  // namespace
}  // namespace simak::test

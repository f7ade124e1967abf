// What only the model can show: machines that will not do, failures, and whether graphs are used.

#include <gmock/gmock.h>

#include "backend/cuda/cuda_backend.h"
#include "cuda/model/model.h"
#include "simak/error.h"

namespace simak::cuda::model {
namespace {

class CudaModel : public testing::Test {
 protected:
  void SetUp() override { machine = {}; }
  void TearDown() override { machine = {}; }
};

auto fails_with(const char* words) { return testing::ThrowsMessage<Error>(testing::HasSubstr(words)); }

TEST_F(CudaModel, NamesWhatTheMachineLacks) {
  const std::pair<Machine, const char*> cases[] = {{{.driver = 0}, "needs NVIDIA's driver"},
                                                   {{.driver = 12040}, "driver is for CUDA 12.4"},
                                                   {{.devices = 0}, "needs a GPU"},
                                                   {{.major = 7}, "needs 8.0 or more"},
                                                   {{.memory = 1 << 20}, "too little free memory"}};
  for (const auto& [lacking, words] : cases) {
    machine = lacking;
    EXPECT_THAT([] { make_backend({}); }, fails_with(words));
  }
}

TEST_F(CudaModel, GivesIdleMemoryBackWhenItIsShort) {
  machine.memory = 28 << 20;
  const auto ops = make_backend({});
  ops->allocate(2, 1 << 20);
  const Buffer held = ops->allocate(1, 1 << 20);
  EXPECT_NO_THROW(ops->allocate(1, 1 << 20));
  EXPECT_THAT([&] { ops->allocate(4, 1 << 20); }, fails_with("too little free memory"));
}

TEST_F(CudaModel, GivesNoResultOnceWorkWasLost) {
  const auto ops = make_backend({});
  const Buffer x = ops->zeros(1, 4);
  machine.fails_launches = true;
  EXPECT_THAT([&] { ops->download(x); }, fails_with("failed to launch"));
  machine.fails_launches = false;
  EXPECT_THAT([&] { ops->download(x); }, fails_with("failed to launch"));
}

TEST_F(CudaModel, DecodeStepsBecomeAGraphThatLastsAsTheSequenceGrows) {
  const auto ops = make_backend({});
  const Heads heads{2, 1, 8};
  const auto store = ops->kv_store(2, heads, false);
  store->grow(4);
  for (int position = 0; position < 128; ++position) {
    if (position == 68) machine.graph_launches = 0;
    AttentionLayout layout{{0, 1}, {0, position / 32 + 1}, {0, 1, 2, 3}, {position}, {0}, {position + 1}};
    layout.page_ids.resize(layout.page_start[1]);
    const auto plan = ops->plan(layout, heads);
    const Buffer x = ops->zeros(1, 16);
    const Buffer y = ops->allocate(1, 16);
    for (int layer = 0; layer < 2; ++layer) {
      ops->norm(x, {.epsilon = 1}, {}, x);
      ops->prepare_qkv({heads}, x, x.slice_columns(0, 8), x.slice_columns(8, 8), {store.get(), layer},
                       layout.query_pos);
      ops->attention(*plan, {heads}, x, {store.get(), layer}, y);
    }
    ops->select(y, std::vector<Selection>(1));
  }
  EXPECT_EQ(machine.graph_launches, 60);
}

TEST_F(CudaModel, MeasuresItsLimits) {
  machine.memory = 32 << 20;
  const MachineLimits limits = make_backend({})->measure_limits();
  EXPECT_GT(limits.read_bytes_per_second, 0);
  EXPECT_GT(limits.matrix_flops, 0);
}

}  // namespace
}  // namespace simak::cuda::model

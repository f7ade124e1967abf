#include "checkpoint/pytorch.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.h"
#include "checkpoint/dtype.h"
#include "checkpoint/pickle.h"
#include "checkpoint/zip.h"

namespace simak {
namespace {

using Kind = PickleValue::Kind;

constexpr std::size_t kMaxRank = 16;
constexpr std::size_t kMaxName = 1024;
/// Each tensor is loaded by itself, so a small file could otherwise fill any memory. Tied tables come four times.
constexpr std::uint64_t kMaxSharing = 8;
constexpr std::uint64_t kSmallModel = 1 << 20;
constexpr std::string_view kRebuildTensor = "torch._utils._rebuild_tensor";
constexpr std::string_view kRebuildTensorV2 = "torch._utils._rebuild_tensor_v2";
constexpr std::string_view kRebuildParameter = "torch._utils._rebuild_parameter";
constexpr std::string_view kStreamMagic = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/// The dtype of a class such as `torch.FloatStorage`; empty for any other global.
std::string_view storage_dtype(std::string_view global) {
  constexpr auto kStorages = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"FloatStorage", "F32"},
      {"HalfStorage", "F16"},
      {"BFloat16Storage", "BF16"},
      {"DoubleStorage", "F64"},
      {"LongStorage", "I64"},
      {"IntStorage", "I32"},
      {"ShortStorage", "I16"},
      {"CharStorage", "I8"},
      {"ByteStorage", "U8"},
      {"BoolStorage", "BOOL"},
  });
  const std::size_t dot = global.rfind('.');
  if (global.substr(0, dot) != "torch" && global.substr(0, dot) != "torch.cuda") return {};
  for (const auto& [name, dtype] : kStorages) {
    if (global.substr(dot + 1) == name) return dtype;
  }
  return {};
}

bool is_allowed(std::string_view global) {
  return global == kRebuildTensor || global == kRebuildTensorV2 || global == kRebuildParameter ||
         !storage_dtype(global).empty();
}

[[noreturn]] void fail_file(const File& file, std::string_view cause) {
  fail(ErrorCode::bad_checkpoint, "{} is not a valid PyTorch checkpoint: {}", file.path().string(), cause);
}

std::string read_text(const File& file, FileRange range, std::uint64_t most) {
  std::string text(std::min(range.size, most), '\0');
  file.read(range.offset, std::as_writable_bytes(std::span(text)));
  return text;
}

/// A tensor before its storage has been found: `tensor.offset` counts from the start of that.
struct View {
  std::string name;
  std::string storage;
  std::uint64_t end = 0;  ///< Of its last element, in bytes.
  StoredTensor tensor;
};

/// Reads one entry of a state dict, checking the shape of every value that it touches.
class ViewReader {
 public:
  ViewReader(const File& file, const std::string& name) : file_(file), name_(name) {}

  /// `value` is `_rebuild_tensor_v2(storage, offset, shape, strides, requires_grad, hooks[, flags])`.
  View read(const PickleValue& value) const {
    const bool is_parameter = value.items[0]->text == kRebuildParameter;
    const PickleValue& call = is_parameter ? item(*value.items[1], 0, Kind::call) : value;
    require(call.items[0]->text == kRebuildTensorV2 || call.items[0]->text == kRebuildTensor, "is not a tensor");
    const PickleValue& arguments = *call.items[1];
    require(arguments.items.size() < 7 || arguments.items[6]->items.empty(), "is a negated or conjugated view");

    // ("storage", class, key, device, elements[, None or (key, offset, elements)])
    const PickleValue& id = item(item(arguments, 0, Kind::persistent), 0, Kind::sequence);
    View view{.name = name_, .storage = item(id, 2, Kind::text).text.substr(0, kMaxName)};
    StoredTensor& tensor = view.tensor;
    tensor.dtype = storage_dtype(item(id, 1, Kind::global).text);
    require(!tensor.dtype.empty(), "has no storage");
    tensor.shape = sizes(item(arguments, 2, Kind::sequence));
    tensor.strides = sizes(item(arguments, 3, Kind::sequence));
    const std::optional<std::int64_t> count = element_count(tensor.shape);
    require(count && tensor.strides.size() == tensor.shape.size(), "has no valid shape");
    if (*count == 0) return view;

    const bool is_storage_view = id.items.size() > 5 && id.items[5]->kind != Kind::none;
    const std::int64_t first = advance(size(arguments, 1), is_storage_view ? size(*id.items[5], 1) : 0, 1);
    std::int64_t last = first;
    for (std::size_t i = 0; i < tensor.shape.size(); ++i) {
      if (tensor.shape[i] == 1) tensor.strides[i] = 0;
      last = advance(last, tensor.shape[i] - 1, tensor.strides[i]);
    }
    const int width = dtype_bits(tensor.dtype) / 8;
    view.end = advance(width, last, width);
    tensor.offset = first * width;
    return view;
  }

 private:
  void require(bool holds, std::string_view otherwise) const {
    if (!holds) fail_file(file_, fmt::format("{:?} {}", name_, otherwise));
  }

  [[nodiscard]] const PickleValue& item(const PickleValue& parent, std::size_t index, Kind kind) const {
    require(index < parent.items.size() && parent.items[index]->kind == kind, "is a malformed tensor");
    return *parent.items[index];
  }

  [[nodiscard]] std::int64_t size(const PickleValue& parent, std::size_t index) const {
    const std::int64_t value = item(parent, index, Kind::integer).integer;
    require(value >= 0, "has a negative size, stride or offset");
    return value;
  }

  [[nodiscard]] std::vector<std::int64_t> sizes(const PickleValue& sequence) const {
    require(sequence.items.size() <= kMaxRank, "has too many dimensions");
    std::vector<std::int64_t> values(sequence.items.size());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = size(sequence, i);
    return values;
  }

  /// start + steps * stride
  [[nodiscard]] std::int64_t advance(std::int64_t start, std::int64_t steps, std::int64_t stride) const {
    std::int64_t sum = 0;
    require(!__builtin_mul_overflow(steps, stride, &sum) && !__builtin_add_overflow(start, sum, &sum),
            "reaches outside its storage");
    return sum;
  }

  const File& file_;
  const std::string& name_;
};

std::vector<View> read_views(const File& file, const PickleValue& state_dict) {
  if (state_dict.kind != Kind::dict) fail_file(file, "it does not hold a state dict");
  std::map<std::string_view, const PickleValue*> entries;
  for (std::size_t i = 0; i < state_dict.items.size(); i += 2) {
    const PickleValue& key = *state_dict.items[i];
    if (key.kind != Kind::text || key.text.size() > kMaxName) fail_file(file, "it has a key that is not a name");
    if (!entries.emplace(key.text, state_dict.items[i + 1]).second) fail_file(file, "it has a key twice");
  }
  std::vector<View> views;
  for (const auto& [key, value] : entries) {
    if (value->kind == Kind::dict && !value->items.empty()) {
      fail_file(file,
                fmt::format("{:?} is a dict, as in a training checkpoint; save the model's state dict alone", key));
    }
    if (value->kind == Kind::call) views.push_back(ViewReader(file, std::string(key)).read(*value));
  }
  return views;
}

StoredTensors place(const std::shared_ptr<const File>& file, std::vector<View> views, const FileRanges& storages,
                    const std::string& prefix) {
  StoredTensors tensors;
  std::uint64_t claimed = 0;
  for (View& view : views) {
    const auto storage = storages.find(prefix + view.storage);
    if (storage == storages.end()) fail_file(*file, fmt::format("the storage of {:?} is missing", view.name));
    if (view.end > storage->second.size) fail_file(*file, fmt::format("{:?} reaches outside its storage", view.name));
    claimed += view.end - view.tensor.offset;
    if (claimed > std::max(kMaxSharing * file->size(), kSmallModel)) {
      fail(ErrorCode::unsupported, "the tensors of {} share their values more than {} times; save it as safetensors",
           file->path().string(), kMaxSharing);
    }
    view.tensor.file = file;
    view.tensor.offset += storage->second.offset;
    tensors.emplace(std::move(view.name), std::move(view.tensor));
  }
  return tensors;
}

/// One folder of any name, with data.pkl and a member data/KEY for each storage.
StoredTensors index_archive(const std::shared_ptr<const File>& file) {
  const FileRanges members = index_zip(*file);
  const auto found = std::ranges::find_if(
      members, [](const auto& member) { return member.first.substr(member.first.find('/') + 1) == "data.pkl"; });
  if (found == members.end()) fail_file(*file, "it is a zip file without a data.pkl");
  const std::string folder = found->first.substr(0, found->first.find('/') + 1);
  const auto order = members.find(folder + "byteorder");
  if (order != members.end() && read_text(*file, order->second, 3) == "big") {
    fail(ErrorCode::unsupported, "{} was saved on a big-endian machine", file->path().string());
  }
  const Pickle pickle(*file, found->second.offset, found->second.offset + found->second.size, is_allowed);
  return place(file, read_views(*file, pickle.root()), members, folder + "data/");
}

/// Five pickles (a magic number, a version, facts about the machine, the state dict, the storages' keys), then each
/// storage as its number of elements and its bytes.
StoredTensors index_stream(const std::shared_ptr<const File>& file) {
  std::uint64_t at = 0;
  const auto next_pickle = [&] {
    auto pickle = std::make_unique<Pickle>(*file, at, file->size(), is_allowed);
    at = pickle->end();
    return pickle;
  };
  const auto magic = next_pickle();
  if (magic->root().text != kStreamMagic) fail_file(*file, "it is a pickle that torch.save did not write");
  next_pickle();
  next_pickle();  // Whatever the machine, storages are little-endian.
  std::vector<View> views = read_views(*file, next_pickle()->root());
  const auto keys = next_pickle();

  std::map<std::string_view, std::uint64_t> widths;
  for (const View& view : views) widths[view.storage] = dtype_bits(view.tensor.dtype) / 8;
  FileRanges storages;
  for (const PickleValue* key : keys->root().items) {
    const auto width = widths.find(key->text);
    if (width == widths.end()) fail_file(*file, "it has a storage that belongs to no tensor of the state dict");
    std::uint64_t count = 0;
    file->read(at, std::as_writable_bytes(std::span(&count, 1)));
    at += sizeof count;
    if (at > file->size() || count > (file->size() - at) / width->second) {
      fail(ErrorCode::bad_checkpoint, "{} is truncated: it ends within a tensor; download or copy it again",
           file->path().string());
    }
    storages[key->text] = {at, count * width->second};
    at += count * width->second;
  }
  return place(file, std::move(views), storages, "");
}

}  // namespace

StoredTensors index_pytorch(const std::shared_ptr<const File>& file) {
  const std::string start = read_text(*file, {0, file->size()}, 2);
  if (start == "PK") return index_archive(file);
  if (start.starts_with('\x80')) return index_stream(file);
  fail_file(*file, "it is neither a zip file nor a pickle");
}

}  // namespace simak

#include "text/files/sentencepiece_model.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/fail.h"
#include "base/file.h"
#include "text/subword/vocabulary.h"
#include "text/unicode.h"

namespace simak::text {
namespace {

[[noreturn]] void fail_damaged(std::string_view origin) {
  fail(ErrorCode::bad_checkpoint, "{} is truncated, or is not a SentencePiece model", origin);
}

/// The fields of one protobuf message, in turn.
class Fields {
 public:
  Fields(std::string_view message, std::string_view origin) : rest_(message), origin_(origin) {}

  bool next() {
    if (rest_.empty()) return false;
    const std::uint64_t tag = varint();
    number = tag >> 3U;
    const std::uint64_t wire_type = tag & 7U;
    integer = wire_type == 0 || wire_type == 2 ? varint() : 0;
    std::uint64_t size = wire_type == 2 ? integer : 0;
    if (wire_type == 1 || wire_type == 5) size = wire_type == 1 ? 8 : 4;
    if (size > rest_.size() || (wire_type > 2 && wire_type != 5)) fail_damaged(origin_);
    bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return true;
  }

  /// This field, as a message.
  [[nodiscard]] Fields inner() const { return {bytes, origin_}; }

  std::uint64_t number = 0;
  std::uint64_t integer = 0;
  std::string_view bytes;

 private:
  std::uint64_t varint() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const unsigned char byte = rest_[0];
      rest_.remove_prefix(1);
      value |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    fail_damaged(origin_);
  }

  std::string_view rest_;
  std::string_view origin_;
};

// The numbers are those of sentencepiece_model.proto.
SentencePieceModel::Piece read_piece(Fields field) {
  SentencePieceModel::Piece piece;
  while (field.next()) {
    if (field.number == 1) piece.text = field.bytes;
    if (field.number == 2 && field.bytes.size() == sizeof(float))
      std::memcpy(&piece.score, field.bytes.data(), sizeof(float));
    if (field.number == 3) piece.type = static_cast<SentencePieceModel::Piece::Type>(field.integer);
  }
  return piece;
}

void read_trainer_spec(Fields field, SentencePieceModel& model) {
  while (field.next()) {
    if (field.number == 3) model.algorithm = static_cast<SentencePieceModel::Algorithm>(field.integer);
    if (field.number == 24 && field.integer != 0) {
      fail(ErrorCode::unsupported, "{} sets treat_whitespace_as_suffix, which simak does not support", model.origin);
    }
  }
}

void read_normalizer_spec(Fields field, SentencePieceModel& model) {
  while (field.next()) {
    if (field.number == 2) model.charsmap = field.bytes;
    if (field.number == 3) model.add_dummy_prefix = field.integer != 0;
    if (field.number == 4) model.remove_extra_whitespaces = field.integer != 0;
  }
}

}  // namespace

SentencePieceModel::SentencePieceModel(const std::filesystem::path& file) : origin(file.string()) {
  const std::string bytes = read_file(file);
  bool complete = false;  // The normalizer is written after the pieces, so a file cut between two of them lacks it.
  for (Fields field(bytes, origin); field.next();) {
    if (field.number == 1) pieces.push_back(read_piece(field.inner()));
    if (std::ssize(pieces) > kMaxTokens) fail(ErrorCode::unsupported, "{} has more than {} pieces", origin, kMaxTokens);
    if (field.number == 2) read_trainer_spec(field.inner(), *this);
    if (field.number == 3) read_normalizer_spec(field.inner(), *this);
    complete |= field.number == 3;
  }
  const auto is_sound = [](const Piece& piece) { return is_valid_utf8(piece.text) && std::isfinite(piece.score); };
  if (!complete || pieces.size() < 3 || !std::ranges::all_of(pieces, is_sound)) fail_damaged(origin);
  if (algorithm != Algorithm::unigram && algorithm != Algorithm::bpe) {
    fail(ErrorCode::unsupported, "{} is a word or character model; simak supports Unigram and BPE", origin);
  }
}

}  // namespace simak::text

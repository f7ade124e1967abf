#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace simak::text {

/// The fields of SentencePiece's `ModelProto` that bear on encoding.
struct SentencePieceModel {
  enum class Algorithm { unigram = 1, bpe = 2 };
  struct Piece {
    enum class Type { normal = 1, unknown = 2, control = 3, user_defined = 4, unused = 5, byte = 6 };
    std::string text;
    float score = 0;
    Type type = Type::normal;
  };

  explicit SentencePieceModel(const std::filesystem::path& file);

  std::string origin;
  std::vector<Piece> pieces;  ///< At least three, each valid UTF-8.
  Algorithm algorithm = Algorithm::unigram;
  std::string charsmap;
  bool add_dummy_prefix = true;
  bool remove_extra_whitespaces = true;
};

}  // namespace simak::text

#include "checkpoint/zip.h"

#include <miniz.h>

#include <array>
#include <memory>

#include "base/fail.h"

namespace simak {
namespace {

std::size_t read_at(void* file, mz_uint64 offset, void* out, std::size_t size) try {
  (*static_cast<const File**>(file))->read(offset, {static_cast<std::byte*>(out), size});
  return size;
} catch (const Error&) {
  return 0;
}

[[noreturn]] void fail_zip(const File& file, std::string_view cause) {
  fail(ErrorCode::bad_checkpoint, "{} is a truncated or damaged zip file ({}); download or copy it again",
       file.path().string(), cause);
}

/// A member's bytes follow its local header: 30 bytes that end with the lengths of two further fields.
FileRange find_bytes(const File& file, const mz_zip_archive_file_stat& member) {
  std::array<std::uint16_t, 15> header{};
  if (member.m_local_header_ofs > file.size()) fail_zip(file, "a member starts after its end");
  file.read(member.m_local_header_ofs, std::as_writable_bytes(std::span(header)));
  if (header[0] != 0x4b50 || header[1] != 0x0403) fail_zip(file, "a member has no header");
  const std::uint64_t offset = member.m_local_header_ofs + sizeof header + header[13] + header[14];
  if (offset > file.size() || member.m_uncomp_size > file.size() - offset) fail_zip(file, "a member is cut short");
  return {offset, member.m_uncomp_size};
}

}  // namespace

FileRanges index_zip(const File& file) {
  const File* source = &file;
  mz_zip_archive zip{};
  zip.m_pRead = read_at;
  zip.m_pIO_opaque = static_cast<void*>(&source);
  if (mz_zip_reader_init(&zip, file.size(), MZ_ZIP_FLAG_DO_NOT_SORT_CENTRAL_DIRECTORY) == MZ_FALSE) {
    fail_zip(file, mz_zip_get_error_string(zip.m_last_error));
  }
  const std::unique_ptr<mz_zip_archive, decltype(&mz_zip_reader_end)> closer(&zip, mz_zip_reader_end);
  FileRanges members;
  for (mz_uint i = 0; i < mz_zip_reader_get_num_files(&zip); ++i) {
    mz_zip_archive_file_stat member;
    if (mz_zip_reader_file_stat(&zip, i, &member) == MZ_FALSE)
      fail_zip(file, mz_zip_get_error_string(zip.m_last_error));
    if (member.m_is_directory == MZ_TRUE) continue;
    if (member.m_method != 0 || member.m_is_encrypted == MZ_TRUE) {
      fail(ErrorCode::unsupported, "{} is a compressed or encrypted zip file; simak reads what torch.save writes",
           file.path().string());
    }
    members[member.m_filename] = find_bytes(file, member);
  }
  return members;
}

}  // namespace simak

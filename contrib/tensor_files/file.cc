#include "contrib/tensor_files/file.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

namespace byoblas::tensor_files {
namespace {

namespace fs = std::filesystem;

using File = std::unique_ptr<std::FILE, CloseFile>;

void CheckCall(bool succeeded, const fs::path& path, const char* action) {
  if (succeeded) return;
  const std::string cause = std::generic_category().message(errno);
  throw FileError(path, std::string("cannot ") + action + ": " + cause);
}

File OpenToRead(const fs::path& path) {
  File file(std::fopen(path.c_str(), "rbe"));
  CheckCall(file != nullptr, path, "read");
  return file;
}

// Errors name `path`, the file that the user knows.
void WriteParts(const File& file, const fs::path& path,
                const std::vector<std::string_view>& parts) {
  CheckCall(file != nullptr, path, "write");
  for (const std::string_view part : parts) {
    if (part.empty()) continue;
    CheckCall(std::fwrite(part.data(), part.size(), 1, file.get()) == 1, path, "write");
  }
  CheckCall(std::fflush(file.get()) == 0, path, "write");
}

// Removes a file, unless it has been renamed by then.
class Draft {
 public:
  explicit Draft(const fs::path& target)
      : path_(target.parent_path() / (".partial-" + std::to_string(std::random_device()()))) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { unlink(path_.c_str()); }

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace

InputFile::InputFile(fs::path path) : path_(std::move(path)), file_(OpenToRead(path_)) {
  if (!fs::is_regular_file(path_)) {
    throw FileError(path_, "expected a regular file, but got a folder, pipe or device");
  }
  size_ = fs::file_size(path_);
}

void InputFile::Require(uint64_t offset, uint64_t count, std::string_view what) const {
  if (offset <= size_ && count <= size_ - offset) return;
  throw FileError(path_, "truncated: " + std::string(what) + " needs " + std::to_string(count) +
                             " bytes at offset " + std::to_string(offset) + ", but the file has " +
                             std::to_string(size_) + " bytes");
}

void InputFile::Read(uint64_t offset, std::span<std::byte> to) const {
  while (!to.empty()) {
    const ssize_t got =
        pread(fileno(file_.get()), to.data(), to.size(), static_cast<off_t>(offset));
    CheckCall(got >= 0, path_, "read");
    if (got == 0) throw FileError(path_, "truncated while it was being read");
    offset += got;
    to = to.subspan(got);
  }
}

std::string InputFile::ReadText(uint64_t offset, uint64_t count, std::string_view what) const {
  Require(offset, count, what);
  std::string text(count, '\0');
  Read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

uint64_t InputFile::ReadLength(uint64_t offset, size_t width) const {
  Require(offset, width, "the header's length");
  uint64_t length = 0;
  Read(offset, std::as_writable_bytes(std::span(&length, 1)).first(width));
  return length;
}

std::string ReadFile(const fs::path& path, size_t limit) {
  const auto check_size = [&](uint64_t size) {
    if (size <= limit) return;
    throw FileError(path, "larger than the limit of " + std::to_string(limit) + " bytes");
  };
  const File file = OpenToRead(path);
  if (fs::is_regular_file(path)) check_size(fs::file_size(path));
  std::string content;
  std::array<char, 1U << 16U> block{};
  while (std::feof(file.get()) == 0) {
    const size_t got = std::fread(block.data(), 1, block.size(), file.get());
    CheckCall(std::ferror(file.get()) == 0, path, "read");
    check_size(content.size() + got);
    content.append(block.data(), got);
  }
  return content;
}

void WriteFile(const fs::path& path, const std::vector<std::string_view>& parts) {
  const fs::file_status old = fs::status(path);
  if (fs::exists(old) && !fs::is_regular_file(old)) {
    WriteParts(File(std::fopen(path.c_str(), "wbe")), path, parts);
    return;
  }
  const fs::path target = fs::weakly_canonical(path);
  const Draft draft(target);
  const File file(std::fopen(draft.path().c_str(), "wbxe"));
  WriteParts(file, path, parts);
  if (fs::exists(old)) fs::permissions(draft.path(), old.permissions());
  CheckCall(fsync(fileno(file.get())) == 0, path, "write");
  CheckCall(std::rename(draft.path().c_str(), target.c_str()) == 0, path, "write");
}

}  // namespace byoblas::tensor_files

// Reading and writing files, with errors that name the path and the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace byoblas::tensor_files {

class FileError : public std::runtime_error {
 public:
  FileError(const std::filesystem::path& path, const std::string& cause)
      : runtime_error(path.string() + ": " + cause) {}
};

struct CloseFile {
  void operator()(std::FILE* file) const noexcept { std::fclose(file); }
};

// A regular file. Its size is known, so a length that lies is refused before it is allocated.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] uint64_t size() const { return size_; }

  // Throws unless the file has `count` bytes at `offset`; `what` names them in the message.
  void Require(uint64_t offset, uint64_t count, std::string_view what) const;
  void Read(uint64_t offset, std::span<std::byte> to) const;
  [[nodiscard]] std::string ReadText(uint64_t offset, uint64_t count, std::string_view what) const;
  // A little-endian unsigned integer of at most 8 bytes.
  [[nodiscard]] uint64_t ReadLength(uint64_t offset, size_t width) const;

 private:
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, CloseFile> file_;
  uint64_t size_;
};

// All of a file or a pipe. Refuses more than `limit` bytes.
[[nodiscard]] std::string ReadFile(const std::filesystem::path& path, size_t limit = 1U << 30U);

// Afterwards the file holds all of `parts`, or else is as it was. A link is followed, and a pipe or
// device is written in place.
void WriteFile(const std::filesystem::path& path, const std::vector<std::string_view>& parts);

}  // namespace byoblas::tensor_files

#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "runtime/base/error.h"

namespace byoblas::runtime {

// Drivers are given no length, so they would read past the end of an image that was cut short.
// This follows an image's headers first, and throws where they lead outside it.
class ImageReader {
 public:
  explicit ImageReader(std::span<const unsigned char> image)
      : bytes_(reinterpret_cast<const char*>(image.data()), image.size()) {}

  [[nodiscard]] std::string_view bytes() const { return bytes_; }

  void Require(uint64_t offset, uint64_t count) const {
    if (offset <= bytes_.size() && count <= bytes_.size() - offset) return;
    Fail(ErrorKind::kInvalidArgument, "the image is cut short: its header describes more than its ",
         bytes_.size(), " bytes");
  }

  template <typename T>
  [[nodiscard]] T Read(uint64_t offset) const {
    Require(offset, sizeof(T));
    T value{};
    std::memcpy(&value, &bytes_[offset], sizeof(T));
    return value;
  }

 private:
  std::string_view bytes_;
};

}  // namespace byoblas::runtime

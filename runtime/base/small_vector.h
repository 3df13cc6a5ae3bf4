// A vector that holds its first few elements itself. Planning copies thousands of shapes and
// strides, and would otherwise spend nearly half its time in malloc.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <vector>

namespace byoblas::runtime {

template <typename T, size_t kInline>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() = default;
  explicit SmallVector(size_t size, T value = {}) { resize(size, value); }
  SmallVector(std::initializer_list<T> values) : SmallVector(values.begin(), values.end()) {}
  template <std::forward_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    resize(std::distance(first, last));
    std::copy(first, last, begin());
  }

  [[nodiscard]] size_t size() const { return spilled_.empty() ? inline_size_ : spilled_.size(); }
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] T* data() { return spilled_.empty() ? inline_.data() : spilled_.data(); }
  [[nodiscard]] const T* data() const {
    return spilled_.empty() ? inline_.data() : spilled_.data();
  }
  [[nodiscard]] T* begin() { return data(); }
  [[nodiscard]] const T* begin() const { return data(); }
  [[nodiscard]] T* end() { return data() + size(); }
  [[nodiscard]] const T* end() const { return data() + size(); }
  [[nodiscard]] T& operator[](size_t index) { return data()[index]; }
  [[nodiscard]] const T& operator[](size_t index) const { return data()[index]; }
  [[nodiscard]] const T& front() const { return *begin(); }
  [[nodiscard]] T& back() { return end()[-1]; }
  [[nodiscard]] const T& back() const { return end()[-1]; }

  void resize(size_t size, T value = {}) {
    if (spilled_.empty() && size <= kInline) {
      for (size_t i = inline_size_; i < size; ++i) inline_[i] = value;
      inline_size_ = size;
      return;
    }
    if (spilled_.empty()) spilled_.assign(begin(), end());
    inline_size_ = 0;
    spilled_.resize(size, value);
  }
  void push_back(T value) { resize(size() + 1, value); }
  void pop_back() { resize(size() - 1); }

  T* insert(const T* position, T value) {
    const ptrdiff_t index = position - begin();
    push_back(value);
    std::rotate(begin() + index, end() - 1, end());
    return begin() + index;
  }
  void erase(const T* position) {
    T* gap = begin() + (position - begin());
    std::copy(gap + 1, end(), gap);
    pop_back();
  }

  bool operator==(const SmallVector& other) const { return std::ranges::equal(*this, other); }
  auto operator<=>(const SmallVector& other) const {
    return std::lexicographical_compare_three_way(begin(), end(), other.begin(), other.end());
  }

 private:
  std::array<T, kInline> inline_{};
  size_t inline_size_ = 0;
  std::vector<T> spilled_;  // Holds all the elements, if any.
};

}  // namespace byoblas::runtime

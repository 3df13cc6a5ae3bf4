// The C boundary, where every exception becomes a status and a message.
#pragma once

#include <cxxabi.h>

#include <span>
#include <string>
#include <string_view>

#include "byoblas/byoblas.h"
#include "runtime/base/error.h"

namespace byoblas::runtime {

// Call it from a catch block. `subject`, unless empty, goes in front of the message.
[[nodiscard]] byoblas_status ReportCurrentException(std::string_view subject) noexcept;

template <typename Body>
[[nodiscard]] byoblas_status Guard(std::string_view subject, const Body& body) {
  try {
    body();
    return BYOBLAS_OK;
  } catch (const abi::__forced_unwind&) {
    throw;  // The thread is being cancelled, and swallowing that would abort the process.
  } catch (...) {
    return ReportCurrentException(subject);
  }
}

template <typename T>
T& Require(T* pointer, const char* name) {
  if (pointer == nullptr) Fail(ErrorKind::kInvalidArgument, name, " is null");
  return *pointer;
}

template <typename T>
std::span<T> RequireArray(T* items, size_t count, const char* name) {
  return {count == 0 ? items : &Require(items, name), count};
}

// Keeps `text` until this thread's next report.
[[nodiscard]] const char* Publish(std::string text);

}  // namespace byoblas::runtime

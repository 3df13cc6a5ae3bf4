#include "runtime/base/shared_library.h"

#include <dlfcn.h>

#include "runtime/base/error.h"

namespace byoblas::runtime {

SharedLibrary::SharedLibrary(std::initializer_list<std::string> files) {
  std::string reasons;
  for (const int only_if_loaded : {RTLD_NOLOAD, 0}) {
    for (const std::string& file : files) {
      handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | only_if_loaded);
      file_ = file;
      if (handle_ != nullptr) return;
      const char* reason = dlerror();
      if (only_if_loaded == 0) reasons += Concat(reasons.empty() ? "" : "; ", reason);
    }
  }
  Fail(ErrorKind::kUnavailable, reasons);
}

void* SharedLibrary::Find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) Fail(ErrorKind::kUnavailable, file_, " has no symbol ", symbol);
  return address;
}

}  // namespace byoblas::runtime

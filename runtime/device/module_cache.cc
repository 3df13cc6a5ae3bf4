#include "runtime/device/module_cache.h"

#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "runtime/base/global.h"

namespace byoblas::runtime {
namespace {

struct Loaded {
  std::mutex mutex;  // Held while loading, which can take long, so that other images need not wait.
  std::unique_ptr<Module> module;
  std::map<std::string, Function> functions;
};

struct Modules {
  std::map<std::pair<const Device*, const unsigned char*>, Loaded> by_image;
  size_t count = 0;
};

}  // namespace

Function LoadFunction(Device& device, std::span<const unsigned char> image, const char* name) {
  const SlowScope scope(device);
  Loaded& loaded = Global<Modules>()->by_image[{&device, image.data()}];
  const std::lock_guard lock(loaded.mutex);
  if (!loaded.module) {
    loaded.module = device.Load(image);
    ++Global<Modules>()->count;
  }
  Function& function = loaded.functions[name];
  if (function == nullptr) function = loaded.module->Find(name);
  return function;
}

size_t LoadedModuleCount() { return Global<Modules>()->count; }

}  // namespace byoblas::runtime

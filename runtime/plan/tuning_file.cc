#include "runtime/plan/tuning_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <system_error>

#include "runtime/base/error.h"
#include "runtime/graph/json_text.h"

namespace byoblas::runtime {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr const char* kFormat = "byoblas-tuning";
constexpr int kVersion = 1;
constexpr uintmax_t kMaxFileBytes = 64 << 20;

void CheckSystem(bool succeeded, const char* action) {
  if (!succeeded)
    Fail(ErrorKind::kFile, "cannot ", action, ": ", std::generic_category().message(errno));
}

class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags, const char* action)
      : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    CheckSystem(number_ >= 0, action);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    flock(number_, LOCK_UN);  // A child forked meanwhile would otherwise keep the lock.
    close(number_);
  }

  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

Choices Read(const fs::path& path) {
  if (!fs::exists(path)) return {};
  if (fs::file_size(path) > kMaxFileBytes) Fail(ErrorKind::kFile, "it is past the limit of 64 MiB");
  std::ifstream file(path, std::ios::binary);
  CheckSystem(file.is_open(), "read it");
  const std::string text(std::istreambuf_iterator<char>(file), {});
  if (text.empty()) return {};  // As `touch` and `mktemp` leave it.

  const Json root = ParseJson(text, ErrorKind::kFile);
  if (root.at("format") != kFormat || root.at("version") != kVersion) {
    Fail(ErrorKind::kFile, "expected format \"", kFormat, "\" version ", kVersion, ", but got ",
         root.at("format"), " version ", root.at("version"));
  }
  Choices choices;
  for (const Json& entry : root.at("entries").get_ref<const Json::array_t&>()) {
    choices[{entry.at("device"), entry.at("libraries"), entry.at("problem")}] = entry.at("choice");
  }
  return choices;
}

std::string Format(const Choices& choices) {
  std::string text =
      Concat(R"({"format": ")", kFormat, R"(", "version": )", kVersion, R"(, "entries": [)");
  const char* separator = "\n";
  for (const auto& [key, choice] : choices) {
    const Json entry = {{"device", key.device},
                        {"libraries", key.libraries},
                        {"problem", key.problem},
                        {"choice", choice}};
    text += std::exchange(separator, ",\n") + entry.dump();
  }
  return text + "\n]}\n";
}

void Replace(const fs::path& path, std::string_view text) {
  // The caller's lock makes the name ours, and the next writer reuses what a killed one left.
  const fs::path draft = path.string() + ".draft";
  try {
    const Descriptor file(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, "write beside it");
    while (!text.empty()) {
      const ssize_t written = write(file.number(), text.data(), text.size());
      CheckSystem(written > 0, "write it");
      text.remove_prefix(written);
    }
    CheckSystem(fsync(file.number()) == 0, "write it");
    if (fs::exists(path)) fs::permissions(draft, fs::status(path).permissions());
    fs::rename(draft, path);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

template <typename Body>
auto ForFile(const std::string& path, const Body& body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    Fail(ErrorKind::kFile, "tuning file ", path, " was left as it is: ", error.what());
  }
}

}  // namespace

Choices ReadTuningFile(const std::string& path) {
  return ForFile(path, [&] { return Read(path); });
}

void MergeIntoTuningFile(const std::string& path, const Choices& choices) {
  ForFile(path, [&] {
    const fs::path target = fs::weakly_canonical(fs::absolute(path));
    // The file is replaced, so it cannot carry the lock; its folder can, and no lock file is left.
    const Descriptor folder(target.parent_path(), O_RDONLY | O_DIRECTORY, "open its folder");
    CheckSystem(TEMP_FAILURE_RETRY(flock(folder.number(), LOCK_EX)) == 0, "lock its folder");
    Choices merged = choices;
    merged.merge(Read(target));
    Replace(target, Format(merged));
  });
}

}  // namespace byoblas::runtime

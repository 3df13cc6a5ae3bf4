// Each rank but the first makes a mailbox: a private folder with a fresh random name. Rank 0 puts
// the ticket in every mailbox of its own user, and a rank removes its mailbox once it has read it.
// So no rank can read what an earlier run left behind, or what another user wrote.
#include "runtime/collective/rendezvous.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <system_error>

#include "runtime/base/error.h"
#include "runtime/files/file.h"

namespace byoblas::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRandomPart = ".XXXXXX";
constexpr const char* kLetter = "ticket";

// The path of every mailbox, up to its rank.
fs::path PrefixOf(const std::string& name) {
  const fs::path prefix = name + ".byoblas-rank";
  return prefix.has_parent_path() ? prefix : fs::temp_directory_path() / prefix;
}

class Mailbox {
 public:
  Mailbox(const fs::path& prefix, int rank) : path_(Concat(prefix.string(), rank, kRandomPart)) {
    if (mkdtemp(path_.data()) != nullptr) return;
    throw fs::filesystem_error("cannot make a folder", path_, {errno, std::generic_category()});
  }
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] fs::path letter() const { return fs::path(path_) / kLetter; }

 private:
  std::string path_;
};

std::string Receive(const Meeting& meeting, Clock::time_point deadline) {
  const Mailbox mailbox(PrefixOf(meeting.name), meeting.rank);
  // Listing, unlike looking a name up, is not answered from a network file system's stale cache.
  const auto has_come = [&] {
    return !fs::is_empty(mailbox.letter().parent_path()) && fs::exists(mailbox.letter());
  };
  if (!PollUntil(deadline, has_come)) {
    Fail(ErrorKind::kDevice,
         "rank 0 did not answer in time: it is missing, or waits for a rank that is");
  }
  std::ifstream letter(mailbox.letter(), std::ios::binary);
  int world_size = 0;
  (letter >> world_size).ignore();
  if (world_size != meeting.world_size) {
    Fail(ErrorKind::kInvalidArgument, "expected rank 0's world size of ", world_size, ", but got ",
         meeting.world_size);
  }
  return {std::istreambuf_iterator<char>(letter), {}};
}

using Mailboxes = std::map<fs::path, int>;  // With the rank of each.

Mailboxes FindMailboxes(const fs::path& prefix) {
  const std::string start = prefix.filename();
  Mailboxes found;
  for (const fs::path& path : fs::directory_iterator(prefix.parent_path())) {
    const std::string name = path.filename();
    if (!name.starts_with(start)) continue;
    int rank = 0;
    const char* end = name.data() + name.size();
    const char* rest = std::from_chars(name.data() + start.size(), end, rank).ptr;
    struct stat status = {};
    if (rank > 0 && end - rest == std::ssize(kRandomPart) && lstat(path.c_str(), &status) == 0 &&
        S_ISDIR(status.st_mode) && status.st_uid == geteuid()) {
      found[path] = rank;
    }
  }
  return found;
}

// Fails only if the mailbox is gone or spoilt, and its rank then counts as missing.
bool Deliver(const fs::path& mailbox, int world_size, const std::string& ticket) {
  try {
    files::WriteFile(mailbox / kLetter, {Concat(world_size, '\n'), ticket});
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }
}

// The first few that are not among `ranks`, as text; empty if all are.
std::string MissingRanks(const std::set<int>& ranks, int world_size) {
  constexpr size_t kLongest = 60;
  std::string missing;
  for (int rank = 1; rank < world_size; ++rank) {
    if (missing.size() > kLongest) return missing + ", ...";
    if (!ranks.contains(rank)) missing += Concat(missing.empty() ? "" : ", ", rank);
  }
  return missing;
}

std::string Distribute(const Meeting& meeting, Clock::time_point deadline,
                       const std::function<std::string()>& make) {
  const fs::path prefix = PrefixOf(meeting.name);
  std::optional<std::string> ticket;  // Made late, since the library then listens until all come.
  Mailboxes served;
  std::set<int> ranks;  // Those that have a mailbox; once there is a ticket, those that took it.
  const auto all_have_it = [&] {
    const Mailboxes mailboxes = FindMailboxes(prefix);
    if (!ticket) {
      for (const auto& [path, rank] : mailboxes) ranks.insert(rank);
      if (!MissingRanks(ranks, meeting.world_size).empty()) return false;
      ticket = make();
      ranks.clear();
    }
    for (const auto& [path, rank] : mailboxes) {
      if (!served.contains(path) && Deliver(path, meeting.world_size, *ticket)) served[path] = rank;
    }
    for (const auto& [path, rank] : served) {
      if (!mailboxes.contains(path)) ranks.insert(rank);
    }
    return MissingRanks(ranks, meeting.world_size).empty();
  };
  if (!PollUntil(deadline, all_have_it)) {
    Fail(ErrorKind::kDevice,
         "these ranks did not come in time: ", MissingRanks(ranks, meeting.world_size));
  }
  // What is left belongs to ranks of earlier runs that were killed.
  std::error_code ignored;
  for (const auto& [path, rank] : served) {
    if (rank < meeting.world_size) fs::remove_all(path, ignored);
  }
  return *ticket;
}

}  // namespace

std::string ShareTicket(const Meeting& meeting, Clock::time_point deadline,
                        const std::function<std::string()>& make) {
  if (meeting.world_size == 1) return make();
  try {
    return meeting.rank == 0 ? Distribute(meeting, deadline, make) : Receive(meeting, deadline);
  } catch (const fs::filesystem_error& error) {
    Fail(ErrorKind::kFile, "cannot meet the other ranks at ", error.path1(), ": ",
         error.code().message());
  }
}

}  // namespace byoblas::runtime

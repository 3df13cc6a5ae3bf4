#include "contrib/cli/ranks.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string_view>

#include "contrib/cli/text.h"

namespace byoblas::cli {
namespace {

// The names of its variables.
struct Launcher {
  const char* rank;
  const char* world_size;
  const char* local_rank;
  const char* job;
};

// torchrun comes first, since mpirun may have started it. Then Open MPI, and MPICH and its kin.
constexpr std::array<Launcher, 3> kLaunchers = {{
    {"RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_PORT"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "PMIX_NAMESPACE"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "PMI_JOBID"},
}};

int Number(const char* name) {
  const std::string text = Variable(name);
  if (const auto number = WholeNumber<int>(text)) return *number;
  throw std::runtime_error(std::string(name) + ": expected a whole number, but got '" + text + "'");
}

}  // namespace

Ranks FindRanks() {
  for (const Launcher& launcher : kLaunchers) {
    if (Variable(launcher.rank).empty() || Variable(launcher.world_size).empty()) continue;
    std::string job = Variable(launcher.job);
    if (job.empty()) job = "parent-" + std::to_string(getppid());
    std::ranges::replace(job, '/', '-');
    return {Number(launcher.rank), Number(launcher.world_size),
            Number(Variable(launcher.local_rank).empty() ? launcher.rank : launcher.local_rank),
            "job-" + job};
  }
  return {.job = "alone"};
}

bool InsertRank(std::string& path, int rank) {
  constexpr std::string_view kMark = "{rank}";
  const bool marked = path.find(kMark) != std::string::npos;
  for (size_t at = 0; (at = path.find(kMark, at)) != std::string::npos;) {
    path.replace(at, kMark.size(), std::to_string(rank));
  }
  return marked;
}

}  // namespace byoblas::cli

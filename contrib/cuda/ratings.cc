#include "contrib/cuda/ratings.h"

#include <array>

namespace byoblas::cuda {
namespace {

struct DataSheet {
  const char* name;
  int architecture;
  int multiprocessors;
  size_t shared_memory_kib;  // The most that a block may ask for.
  double gigabytes_per_second;
  double gigahertz;
};

// Where a name has several models, this is the one for SXM; the Orin is the AGX with 64 GB.
constexpr std::array<DataSheet, 11> kCards = {{
    {"v100", 70, 80, 96, 900, 1.53},
    {"t4", 75, 40, 64, 320, 1.59},
    {"a100", 80, 108, 163, 2039, 1.41},
    {"a10", 86, 72, 99, 600, 1.695},
    {"orin", 87, 16, 163, 204, 1.3},
    {"l4", 89, 58, 99, 300, 2.04},
    {"rtx4090", 89, 128, 99, 1008, 2.52},
    {"h100", 90, 132, 227, 3352, 1.98},
    {"h200", 90, 132, 227, 4814, 1.98},
    {"b200", 100, 148, 227, 7700, 1.965},
    {"rtx5090", 120, 170, 99, 1792, 2.407},
}};

}  // namespace

void Rate(runtime::DeviceInfo& card, double hertz) {
  const int major = card.architecture / 10;
  const double per_clock = major == 10               ? 8192
                           : major == 9              ? 4096
                           : card.architecture == 80 ? 2048
                                                     : 1024;
  card.half_flops = hertz * card.multiprocessors * per_clock;
  card.advised_workspace_bytes = size_t{card.architecture >= 90 ? 32U : 4U} << 20;
}

std::vector<runtime::DeviceInfo> NamedCards() {
  std::vector<runtime::DeviceInfo> cards;
  for (const DataSheet& sheet : kCards) {
    cards.push_back({.id = {kDLCUDA, 0},
                     .name = sheet.name,
                     .model = sheet.name,
                     .architecture = sheet.architecture,
                     .multiprocessors = sheet.multiprocessors,
                     .shared_memory_bytes = sheet.shared_memory_kib << 10,
                     .bytes_per_second = 1e9 * sheet.gigabytes_per_second,
                     .max_block_threads = 1024,
                     .max_grid = {INT32_MAX, 65535, 65535},
                     .max_block = {1024, 1024, 64},
                     .max_cluster = sheet.architecture >= 90 ? 8 : 1});
    // As an H200 reports them.
    if (sheet.architecture == 90) {
      cards.back().clustered_multiprocessors = {132, 117, 120, 110, 102, 105, 120};
    }
    Rate(cards.back(), 1e9 * sheet.gigahertz);
  }
  return cards;
}

}  // namespace byoblas::cuda

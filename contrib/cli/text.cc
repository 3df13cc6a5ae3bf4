#include "contrib/cli/text.h"

#include <algorithm>
#include <cstdlib>
#include <iomanip>
#include <sstream>

#include "contrib/tensor_files/file.h"
#include "contrib/tensor_files/host_tensor.h"

namespace byoblas::cli {
namespace {

// In characters. An absurdly long cell does not widen every other row.
size_t WidthOf(const std::string& cell) {
  const auto count = std::ranges::count_if(cell, [](char c) { return (c & 0xc0) != 0x80; });
  return std::min<size_t>(count, 200);
}

}  // namespace

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string Fixed(double value, int decimals) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(decimals) << value;
  return text.str();
}

std::string TypeAndShape(DLDataType dtype, const Shape& shape) {
  return std::string(TypeName(dtype)) + ' ' + tensor_files::ShapeText(shape);
}

std::string Join(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text.append(text.empty() ? "" : ", ").append(item);
  return tensor_files::Printable(text);
}

void Table::Add(std::vector<std::string> row) {
  for (std::string& cell : row) cell = tensor_files::Printable(cell);
  rows_.push_back(std::move(row));
}

std::ostream& operator<<(std::ostream& out, const Table& table) {
  std::vector<size_t> widths(table.alignment_.size());
  for (const auto& row : table.rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths.at(i), WidthOf(row[i]));
  }
  for (const auto& row : table.rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - WidthOf(row[i]), ' ');
      line.append("  ").append(table.alignment_[i] == 'l' ? row[i] + padding : padding + row[i]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    out << line << '\n';
  }
  return out;
}

}  // namespace byoblas::cli

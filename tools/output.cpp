#include "tools/output.hpp"

#include <algorithm>
#include <vector>

#include "cli/program.hpp"

namespace libzap::tools {
namespace {

// Counts the characters of a UTF-8 text.
std::size_t width_of(const std::string& text) {
  return static_cast<std::size_t>(
      std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; }));
}

}  // namespace

std::string cell(const Json& value) {
  if (value.is_null()) {
    return "-";
  }
  if (value.is_array()) {
    std::string all;
    for (const Json& element : value) {
      all += (all.empty() ? "" : ",") +
             printable(element.is_string() ? element.get<std::string>() : element.dump());
    }
    return all.empty() ? "-" : all;
  }
  return printable(value.is_string() ? value.get<std::string>() : value.dump());
}

void print_table(const Json& rows, std::size_t indent) {
  std::vector<std::string> lines(rows.size() + 1);
  std::size_t start = indent;
  for (const auto& column : rows.front().items()) {
    std::size_t widest = 0;
    for (std::size_t line = 0; line < lines.size(); ++line) {
      lines[line].append(start - width_of(lines[line]), ' ');
      lines[line] += line == 0 ? column.key() : cell(rows[line - 1].value(column.key(), Json()));
      widest = std::max(widest, width_of(lines[line]));
    }
    start = widest + 2;
  }
  std::ranges::for_each(lines, cli::print_result);
}

void print_fields(const Json& object) {
  for (const auto& field : object.items()) {
    const Json& value = field.value();
    if (!value.is_structured() || (value.is_array() && !value.empty() && value[0].is_string())) {
      cli::print_result(fmt::format("{}: {}", field.key(), cell(value)));
    } else if (!value.empty()) {
      cli::print_result(field.key() + ":");
      print_table(value.is_array() ? value : Json::array({value}), 2);
    }
  }
}

}  // namespace libzap::tools

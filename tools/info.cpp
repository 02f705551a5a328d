#include "tools/info.hpp"

#include <algorithm>
#include <vector>

#include "cli/program.hpp"
#include "tools/findings.hpp"

namespace libzap::tools {
namespace {

std::string cell(const Json& value) {
  if (value.is_null()) {
    return "-";
  }
  return printable(value.is_string() ? value.get<std::string>() : value.dump());
}

void print_table(const std::string& title, const Json& rows) {
  std::vector<std::string> lines(rows.size() + 1);
  for (const auto& column : rows.front().items()) {
    const std::size_t start = std::ranges::max(lines, {}, &std::string::size).size() + 2;
    for (std::size_t line = 0; line < lines.size(); ++line) {
      lines[line].resize(start, ' ');
      lines[line] += line == 0 ? column.key() : cell(rows[line - 1].value(column.key(), Json()));
    }
  }
  cli::print_result(title + ":");
  std::ranges::for_each(lines, cli::print_result);
}

}  // namespace

void info(bool json) {
  const Json findings = inspect(nullptr);
  if (json) {
    print_json(findings);
    return;
  }
  for (const auto& kind : findings.items()) {
    if (kind.key() != "faults" && !kind.value().empty()) {
      print_table(kind.key(), kind.value());
    }
  }
  for (const Json& fault : findings["faults"]) {
    cli::say("Warning", cell(fault["cause"]) + "; see zapctl doctor");
  }
}

}  // namespace libzap::tools

#include "tools/info.hpp"

#include "cli/program.hpp"
#include "tools/findings.hpp"

namespace libzap::tools {

void info(bool json) {
  const Json findings = inspect(nullptr);
  if (json) {
    print_json(findings);
    return;
  }
  for (const auto& kind : findings.items()) {
    if (kind.key() != "faults" && !kind.value().empty()) {
      cli::print_result(kind.key() + ":");
      print_table(kind.value(), 2);
    }
  }
  for (const Json& fault : findings["faults"]) {
    cli::say("Warning", cell(fault["cause"]) + "; see zapctl doctor");
  }
}

}  // namespace libzap::tools

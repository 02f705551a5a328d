#pragma once

#include <map>

#include "daemon/runtime/log.hpp"
#include "daemon/runtime/outcome.hpp"

namespace libzap::daemon {

// The jobs on regions that have failed, and have not worked since. The status shows them.
class Faults {
 public:
  enum class Job : std::uint8_t { kCheckpoint, kMove };

  // Logs and keeps a failure. Success clears the job's fault.
  void note(const std::string& region, Job job, const Outcome& outcome) {
    if (outcome) {
      log::error("{}", causes_[{region, job}] = outcome->what());
    } else {
      causes_.erase({region, job});
    }
  }

  [[nodiscard]] const auto& causes() const { return causes_; }

 private:
  std::map<std::pair<std::string, Job>, std::string> causes_;
};

}  // namespace libzap::daemon

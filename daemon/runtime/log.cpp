#include "daemon/runtime/log.hpp"

#include "cli/program.hpp"
#include "support/repeats.hpp"

namespace libzap::daemon::log {
namespace {

std::atomic<Level> most = Level::kInfo;
Repeats repeats;

}  // namespace

void set_level(Level level) { most = level; }

void write(Level level, fmt::string_view format, fmt::format_args arguments) {
  constexpr std::array kLabels{"Error", "Warning", "Info", "Debug"};
  if (level > most) {
    return;
  }
  if (const auto remark = most == Level::kDebug ? Repeats::Remark()
                                                : repeats.admit({format.data(), format.size()})) {
    const auto say = [&] {
      cli::say(kLabels[static_cast<std::size_t>(level)],
               fmt::vformat(format, arguments) + remark->data());
    };
    attempt(say, [](zap_err_t status, const char*) { return status; });  // there may be no memory
  }
}

void announce(std::string_view text) { cli::say("Info", text); }

}  // namespace libzap::daemon::log

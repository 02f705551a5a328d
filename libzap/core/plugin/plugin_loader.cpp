#include "libzap/core/plugin/plugin_loader.hpp"

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <memory>
#include <ranges>
#include <string>
#include <thread>
#include <vector>

#include "libzap/core/base/address.hpp"
#include "libzap/core/base/process.hpp"
#include "libzap/core/base/settings.hpp"
#include "support/failure.hpp"
#include "support/immovable.hpp"

namespace libzap {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "zap_";

struct OwnFolder {
  std::string path;

  OwnFolder() {
    Dl_info library{};
    std::error_code ignored;
    if (dladdr(&kPrefix, &library) != 0) {
      path = fs::weakly_canonical(library.dli_fname, ignored).parent_path() / "zap";
    }
  }
};

// The loader may know this library by a relative path, so resolve it before any chdir().
[[gnu::constructor]] void find_own_folder() { immortal<OwnFolder>(); }

std::vector<std::string> plugin_folders() {
  std::vector<std::string> folders;
  for (const auto folder : std::views::split(environment("ZAP_LIBPATH"), ':')) {
    if (!folder.empty()) {
      folders.emplace_back(folder.begin(), folder.end());
    }
  }
  folders.push_back(immortal<OwnFolder>().path);
  return folders;
}

Failure unknown_transport(std::string_view name, const std::vector<std::string>& folders) {
  const std::set<std::string> known = plugin_names();
  if (known.empty()) {
    return {ZAP_ERR_PARAMETER, "unknown transport '{}': there is no plugin in {}; set ZAP_LIBPATH",
            printable(name), fmt::join(folders, ":")};
  }
  return {ZAP_ERR_PARAMETER, "unknown transport '{}'; the transports here are {}", printable(name),
          fmt::join(known, ", ")};
}

bool is_whole(const zap_transport& table) {
  return table.name != nullptr && table.listen != nullptr && table.connect != nullptr &&
         table.answer != nullptr && table.transmit != nullptr && table.progress != nullptr &&
         table.close != nullptr && table.stop != nullptr && table.destroy != nullptr;
}

// Not a mutex, which a fork could leave locked for good.
class OneAtATime : Immovable {
 public:
  OneAtATime() {
    while (owner.exchange(getpid()) == getpid()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  ~OneAtATime() { owner = 0; }

 private:
  static inline std::atomic<pid_t> owner;
};

// Some libraries take over signals as they load, as the PSM library under libfabric does.
void* load_keeping_signals(const fs::path& file) {
  static constexpr std::array kSignals{SIGABRT, SIGBUS, SIGILL, SIGINT, SIGSEGV, SIGTERM};
  const OneAtATime turn;  // or a second thread would keep the handlers that the first is undoing
  std::array<struct sigaction, kSignals.size()> before{};
  for (std::size_t index = 0; index < kSignals.size(); ++index) {
    sigaction(kSignals[index], nullptr, &before[index]);
  }
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  for (std::size_t index = 0; index < kSignals.size(); ++index) {
    if (struct sigaction now{}; sigaction(kSignals[index], nullptr, &now) == 0 &&
                                now.sa_handler != before[index].sa_handler) {
      sigaction(kSignals[index], &before[index], nullptr);
    }
  }
  return library;
}

zap_transport open_plugin(std::string_view name, const fs::path& file) {
  const auto refusal = [&](std::string_view why) {
    return Failure(ZAP_ERR_TRANSPORT, "cannot load transport '{}' from {}: {}", name, file.string(),
                   why);
  };
  std::unique_ptr<void, int (*)(void*)> library(load_keeping_signals(file), dlclose);
  if (!library) {
    throw refusal(dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps it per thread.
  }
  const auto entry = reinterpret_cast<decltype(&zap_plugin)>(dlsym(library.get(), "zap_plugin"));
  const zap_transport* table = entry == nullptr ? nullptr : entry();
  if (table == nullptr) {
    throw refusal("it is not a zap plugin, which exports zap_plugin()");
  }
  if (table->version != ZAP_TRANSPORT_VERSION) {
    throw refusal(fmt::format("it has plugin interface {}, and this library has {}; rebuild it",
                              table->version, ZAP_TRANSPORT_VERSION));
  }
  if (table->size < offsetof(zap_transport, view) || !is_whole(*table)) {
    throw refusal("its struct zap_transport lacks a required member");
  }
  if (name != table->name) {
    throw refusal(fmt::format("it calls itself '{}'", printable(table->name)));
  }
  std::ignore = library.release();
  zap_transport known{};  // the plugin's table may end before the last optional members
  std::memcpy(&known, table, std::min(table->size, sizeof known));
  return known;
}

}  // namespace

std::set<std::string> plugin_names() {
  std::set<std::string> names;
  for (const std::string& folder : plugin_folders()) {
    std::error_code unreadable;
    for (const auto& entry : fs::directory_iterator(folder, unreadable)) {
      const std::string stem = entry.path().stem();
      if (stem.starts_with(kPrefix) && entry.path().extension() == ".so" &&
          is_transport_name(stem.substr(kPrefix.size()))) {
        names.insert(stem.substr(kPrefix.size()));
      }
    }
  }
  return names;
}

zap_transport load_plugin(std::string_view name) {
  const auto folders = plugin_folders();
  if (is_transport_name(name)) {
    for (const std::string& folder : folders) {
      const auto file = fs::path(folder) / fmt::format("{}{}.so", kPrefix, name);
      if (std::error_code ignored; fs::exists(file, ignored)) {
        return open_plugin(name, file);
      }
    }
  }
  throw unknown_transport(name, folders);
}

}  // namespace libzap

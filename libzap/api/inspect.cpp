// zap_inspect(3)
#include <dlfcn.h>

#include <array>

#include "libzap/core/base/error.hpp"
#include "libzap/core/plugin/plugin_loader.hpp"
#include "libzap/core/plugin/transport.hpp"

namespace libzap {
namespace {

std::string capabilities_in_words(const zap_transport& plugin) {
  constexpr std::array kByBit{"isolation", "encryption", "identity",  "direct",
                              "paths",     "atomics",    "write-ack", "registration"};
  std::string words;
  for (std::size_t bit = 0; bit < kByBit.size(); ++bit) {
    if ((plugin.capabilities >> bit & 1) != 0) {
      words += fmt::format("{}{}", words.empty() ? "" : ",", kByBit[bit]);
    }
  }
  return words;
}

void inspect(const std::string& name, zap_finding_fn_t report, void* context) {
  const zap_transport* plugin = nullptr;
  const zap_err_t status = guarded([&] { plugin = &Transport::named(name).plugin(); });
  const std::string error = plugin == nullptr ? zap_last_error() : "";
  throw_if_failed(status == ZAP_ERR_PARAMETER ? status : ZAP_ERR_OK);

  Dl_info file{"", nullptr, nullptr, nullptr};
  if (plugin != nullptr) {
    dladdr(reinterpret_cast<const void*>(plugin->connect), &file);
  }
  const std::string longest = plugin == nullptr ? "" : std::to_string(plugin->max_message);
  const std::string declared = plugin == nullptr ? "" : capabilities_in_words(*plugin);
  const std::array<const char*, 11> fields{
      "name", name.c_str(),   "max_message", longest.c_str(), "capabilities", declared.c_str(),
      "file", file.dli_fname, "error",       error.c_str(),   nullptr};
  report("plugin", fields.data(), context);
  if (plugin == nullptr) {
    const std::array<const char*, 5> fault{"cause", error.c_str(), "remedy",
                                           "install what it lacks, or rebuild or remove that file",
                                           nullptr};
    report("fault", fault.data(), context);
  } else if (plugin->inspect != nullptr) {
    throw_if_failed(plugin->inspect(report, context));
  }
}

}  // namespace
}  // namespace libzap

zap_err_t zap_inspect(const char* transport, zap_finding_fn_t report, void* context) {
  return libzap::guarded([&] {
    libzap::required(report, "the function to report to");
    for (const std::string& name :
         transport == nullptr ? libzap::plugin_names() : std::set<std::string>{transport}) {
      libzap::inspect(name, report, context);
    }
  });
}

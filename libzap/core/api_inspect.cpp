// zap_inspect(3)
#include <dlfcn.h>

#include <array>

#include "libzap/core/error.hpp"
#include "libzap/core/plugin_loader.hpp"
#include "libzap/core/transport.hpp"

namespace libzap {
namespace {

void inspect(const std::string& name, zap_finding_fn_t report, void* context) {
  const zap_transport* plugin = nullptr;
  const zap_err_t status = guarded([&] { plugin = &Transport::named(name).plugin(); });
  const std::string error = plugin == nullptr ? zap_last_error() : "";
  check_plugin(status == ZAP_ERR_PARAMETER ? status : ZAP_ERR_OK);

  Dl_info file{"", nullptr, nullptr, nullptr};
  if (plugin != nullptr) {
    dladdr(plugin, &file);
  }
  const std::string longest = plugin == nullptr ? "" : std::to_string(plugin->max_message);
  const std::array<const char*, 9> fields{"name",          name.c_str(),  "max_message",
                                          longest.c_str(), "file",        file.dli_fname,
                                          "error",         error.c_str(), nullptr};
  report("plugin", fields.data(), context);
  if (plugin == nullptr) {
    const std::array<const char*, 5> fault{"cause", error.c_str(), "remedy",
                                           "install what it lacks, or rebuild or remove that file",
                                           nullptr};
    report("fault", fault.data(), context);
  } else if (plugin->inspect != nullptr) {
    check_plugin(plugin->inspect(report, context));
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

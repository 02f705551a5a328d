#include "daemon/collect/remote_daemon.hpp"

#include <algorithm>

#include "cli/address.hpp"
#include "support/async/completion.hpp"

namespace libzap::daemon {
namespace {

using namespace std::chrono_literals;

// Gathers what a list or a stat reports, on the I/O thread.
struct Listing : Completion {
  static void add(const zap_region_info* info, void* completion) noexcept {
    Listing& listing = *static_cast<Listing*>(static_cast<Completion*>(completion));
    try {
      RemoteDaemon::Info added{info->name,
                               info->flags,
                               info->series,
                               {},
                               region::unix_ms() - info->clock_ms,
                               info->stale_cause,
                               info->members[0] != nullptr};
      for (const zap_region_hop& hop : std::span(info->route, info->route_length)) {
        added.route.push_back({hop.daemon, hop.region, hop.address});
      }
      listing.all.push_back(std::move(added));
    } catch (const std::bad_alloc&) {
      listing.whole = false;
    }
  }

  std::vector<RemoteDaemon::Info> take() {
    check();
    if (!whole) {
      throw std::bad_alloc();
    }
    return std::move(all);
  }

  std::vector<RemoteDaemon::Info> all;
  bool whole = true;
};

region::Version own_form(const zap_region_version& version) {
  return {version.generation, version.length, version.checksum, version.time_ms, version.flags};
}

// Several rails get a thread each, beside the one for the client's own work.
unsigned threads_for(const Collection& entry) {
  std::size_t rails = 1;
  for (const std::string& address : entry.from) {
    rails = std::max(rails, cli::Address(address).rails().size());
  }
  return rails == 1 ? 1 : static_cast<unsigned>(rails) + 1;
}

}  // namespace

RemoteDaemon::RemoteDaemon(Workers& workers, const Collection& entry)
    : workers_(workers), group_({.threads = threads_for(entry), .poll = ZAP_POLL_SLEEP}) {}

Task<> RemoteDaemon::connect(const Collection& entry) {
  std::vector<const char*> addresses(entry.whole_from.size());
  std::ranges::transform(entry.whole_from, addresses.begin(),
                         [](const std::string& text) { return text.c_str(); });
  zap_client_options options{};
  options.size = sizeof options;
  options.group = group_.get();
  options.identity = entry.identity.empty() ? nullptr : entry.identity.c_str();
  options.key_file = entry.key_file.empty() ? nullptr : entry.key_file.c_str();
  options.timeout_ms = static_cast<std::uint64_t>(
      std::clamp<std::chrono::milliseconds>(5 * entry.every, 2s, 10s).count());
  const auto submit = [&](Completion* context) {
    zap_client_t client = nullptr;
    const zap_err_t status = zap_client_connect_async(&client, addresses.data(), addresses.size(),
                                                      &options, Completion::on_done, context);
    client_.reset(client);
    return status;
  };
  co_await complete(submit);
}

// Freeing a client waits for its I/O thread, which a driver can hold up.
Task<> RemoteDaemon::disconnect() {
  auto client = std::move(client_);
  if (client) {
    const auto free_client = [&] { client.reset(); };
    co_await workers_.run(free_client);
  }
}

Task<std::vector<RemoteDaemon::Info>> RemoteDaemon::list() {
  Listing listing;
  listing.start([&](Completion* context) {
    return zap_region_list_async(client_.get(), Listing::add, Completion::on_done, context);
  });
  co_await listing.wait();
  co_return listing.take();
}

Task<RemoteDaemon::Info> RemoteDaemon::stat(const std::string& name) {
  Listing listing;
  listing.start([&](Completion* context) {
    return zap_region_stat_async(client_.get(), name.c_str(), Listing::add, Completion::on_done,
                                 context);
  });
  co_await listing.wait();
  co_return listing.take().at(0);
}

Task<RemoteDaemon::RegionHandle> RemoteDaemon::open(const std::string& name) {
  zap_region_t region = nullptr;
  const auto submit = [&](Completion* context) {
    return zap_region_open_async(&region, client_.get(), name.c_str(), ZAP_ACCESS_READ,
                                 Completion::on_done, context);
  };
  co_await complete(submit);
  co_return RegionHandle(region);
}

Task<region::Version> RemoteDaemon::peek(const RegionHandle& region) {
  zap_region_version version{};
  const auto submit = [&](Completion* context) {
    return zap_region_peek_async(region.get(), &version, Completion::on_done, context);
  };
  co_await complete(submit);
  co_return own_form(version);
}

Task<region::Version> RemoteDaemon::refresh(const RegionHandle& region, zap_copy_t copy) {
  zap_region_version version{};
  const auto submit = [&](Completion* context) {
    return zap_region_refresh_async(region.get(), copy, &version, Completion::on_done, context);
  };
  co_await complete(submit);
  co_return own_form(version);
}

}  // namespace libzap::daemon

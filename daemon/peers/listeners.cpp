#include "daemon/peers/listeners.hpp"

#include <fcntl.h>

#include <algorithm>

#include "cli/program.hpp"
#include "daemon/runtime/outcome.hpp"
#include "support/file.hpp"
#include "support/socket_address.hpp"

namespace libzap::daemon {
namespace {

constexpr std::chrono::seconds kRetryPeriod{2};

// The same server line should work on a laptop, where even the plugin may be missing.
bool can_wait(const std::string& address, const Failure& failure) {
  return address.starts_with("rdma:") && zap_addr_is_wildcard(cli::Address(address).handle.get()) &&
         (failure.status() == ZAP_ERR_NOT_SUPPORTED || zap_get("rdma", nullptr) == nullptr);
}

bool is_path(const std::string& address) { return address.at(address.find(':') + 1) == '/'; }

std::string options_of(const std::string& address) {
  return address.substr(std::min(address.find(','), address.size()));
}

std::string with_port(const std::string& address, const std::string& port) {
  return address.substr(0, address.rfind(':', address.find(',')) + 1) + port + options_of(address);
}

std::string tls_file(const std::string& address, const std::string& option, const char* variable) {
  const char* fallback = secure_getenv(variable);
  const std::string path = option_in(address, option);
  if (!address.starts_with("tls:")) {
    return "";
  }
  return path.empty() && fallback != nullptr ? fallback : path;
}

// A file that cannot be read counts as empty here, as the listener itself reports it.
std::string content_of(const std::string& path) {
  std::string content;
  outcome_of([&] { content = File::open(path, O_RDONLY).read_all(16 * kMiB); });
  return content;
}

std::string authorities_of(const std::string& address) {
  return content_of(tls_file(address, "ca", "ZAP_TLS_CA")) +
         content_of(tls_file(address, "crl", "ZAP_TLS_CRL"));
}

std::string credentials_of(const std::string& address) {
  return content_of(tls_file(address, "cert", "ZAP_TLS_CERT")) +
         content_of(tls_file(address, "key", "ZAP_TLS_KEY"));
}

// Only a plugin can judge its options, so this listens for a moment, at a place of no importance.
void try_out(const Setting& configured, const std::string& full_address) {
  const cli::Address trial(is_path(full_address)
                               ? fmt::format("{}:/tmp/zapd-check-{:x}{}",
                                             full_address.substr(0, full_address.find(':')),
                                             region::random_id(), options_of(full_address))
                               : with_port(full_address, "0"));
  const Outcome failure = outcome_of([&] {
    cli::check(zap_listen_addr(trial.new_endpoint(nullptr, nullptr).get(), trial.handle.get()));
  });
  if (failure && failure->status() == ZAP_ERR_PARAMETER && !can_wait(full_address, *failure)) {
    std::string cause = failure->what();
    if (const std::size_t at = cause.find(trial.text); at != std::string::npos) {
      cause.replace(at, trial.text.size(), configured.text);
    }
    configured.origin.refuse("{}", cause);
  }
}

// Finds the record of a listener that the configuration still has, and takes it out of `records`.
std::optional<ListenerRecord> take_record(std::vector<ListenerRecord>& records,
                                          const Setting& configured) {
  const auto found = std::ranges::find(records, configured.text, &ListenerRecord::configured);
  if (found == records.end()) {
    return std::nullopt;
  }
  ListenerRecord record = std::move(*found);
  records.erase(found);
  return record;
}

// An address's port, or its path.
std::string place_of(const std::string& address) {
  const std::string plain = address.substr(0, address.find(','));
  return plain.substr(plain.rfind(':') + 1);
}

}  // namespace

void Listeners::check(const Config& config, bool try_all) {
  for (const Setting& configured : config.listen) {
    const cli::Address address(config.complete(configured.text));
    const char* transport = zap_addr_transport(address.handle.get());
    if (!config.open && zap_get(transport, nullptr) != nullptr && !address.can(ZAP_CAP_ISOLATION)) {
      configured.origin.refuse(
          "{} cannot keep a peer to its own maps, so it can be used only with --open",
          configured.text);
    }
    // A group may read it, as is the custom for a host's certificate.
    const std::string key = tls_file(address.text, "key", "ZAP_TLS_KEY");
    if (struct stat status{}; stat(key.c_str(), &status) == 0 && (status.st_mode & S_IRWXO) != 0) {
      configured.origin.refuse("every user has access to the key '{}'; run chmod o= on it", key);
    }
    if (try_all || !configured.origin.text.empty()) {
      try_out(configured, address.text);
    }
  }
}

// An address may be busy only because a listener that is to go has it.
void Listeners::check_changes(const Config& config, const std::vector<ListenerRecord>& running) {
  std::vector<ListenerRecord> leaving = running;
  std::vector<Setting> added = config.listen;
  std::erase_if(added, [&](const Setting& each) { return take_record(leaving, each).has_value(); });
  std::vector<cli::EndpointHandle> trials;
  for (const Setting& configured : added) {
    const cli::Address address(config.complete(configured.text));
    const Outcome failure = outcome_of([&] {
      zap_ep_t ep = trials.emplace_back(address.new_endpoint(nullptr, nullptr)).get();
      cli::check(zap_listen_addr(ep, address.handle.get()));
    });
    const bool is_vacated = std::ranges::any_of(leaving, [&](const ListenerRecord& old) {
      return place_of(old.bound) == place_of(address.text);
    });
    if (failure && !can_wait(address.text, *failure) &&
        (!is_vacated || failure->status() != ZAP_ERR_BUSY)) {
      configured.origin.refuse("{}", failure->what());
    }
  }
}

bool Listeners::names_by_certificate(const cli::Address& address) {
  if (address.text.starts_with("tls:")) {
    return !tls_file(address.text, "ca", "ZAP_TLS_CA").empty();
  }
  return address.can(ZAP_CAP_IDENTITY) && !address.can(ZAP_CAP_DIRECT);
}

Listeners::Listeners(cli::MainLoop& loop, Acceptor& acceptor)
    : acceptor_(acceptor), timer_(loop, [this] { retry(); }) {}

// A listener that has had a port keeps that port.
void Listeners::open(Listener& listener) {
  const std::string& bound = listener.bound;
  const Fd socket = std::move(listener.socket);
  const cli::Address address((bound.empty() || is_path(bound)
                                  ? listener.full_address
                                  : with_port(listener.full_address, place_of(bound))) +
                             (socket && option_in(listener.full_address, "fd").empty()
                                  ? fmt::format(",fd={}", socket.get())
                                  : ""));
  listener.authorities = authorities_of(address.text);
  listener.credentials = credentials_of(address.text);
  auto [ep, info] = acceptor_.listen(address);
  listener.bound = zap_ep_local_addr(ep.get());
  listener.ep = std::move(ep);
  listener.infos.push_back(info);
  listener.cause.clear();
}

void Listeners::start(const Config& config, bool strict) {
  std::size_t down = 0;
  for (const Setting& configured : config.listen) {
    Listener& listener = all_.emplace_back(Listener{configured, config.complete(configured.text)});
    if (const Outcome failure = outcome_of([&] { open(listener); })) {
      listener.cause = failure->what();
      if (strict || !can_wait(listener.full_address, *failure) || ++down == config.listen.size()) {
        throw cli::cannot_listen(*failure);
      }
    }
  }
  for (const Listener& listener : all_) {
    if (!listener.ep) {
      log::warn("{}. That listener is down until a device appears", listener.cause);
      timer_.start(kRetryPeriod);
    }
  }
}

void Listeners::take_over(const Config& config, const std::vector<ListenerRecord>& inherited) {
  const auto socket_of = [](const ListenerRecord& record) {
    return record.descriptor == 0 ? Fd() : Fd(static_cast<int>(record.descriptor));
  };
  std::vector<ListenerRecord> leaving = inherited;
  for (const Setting& configured : config.listen) {
    Listener& listener = all_.emplace_back(Listener{configured, config.complete(configured.text)});
    if (const auto record = take_record(leaving, configured)) {
      listener.bound = record->bound;
      listener.socket = socket_of(*record);
    }
  }
  for (const ListenerRecord& record : leaving) {
    if (socket_of(record) && is_path(record.bound)) {
      unlink(record.bound.substr(record.bound.find(':') + 1).c_str());
    }
  }
  retry();
}

void Listeners::keep_sockets() {
  for (Listener& listener : all_) {
    if (int socket = -1;
        listener.ep && zap_listener_keep_socket(listener.ep.get(), &socket) == ZAP_ERR_OK) {
      listener.socket = Fd(socket);
    }
  }
}

std::vector<ListenerRecord> Listeners::hand_over(HandoverWriter& handover) const {
  std::vector<ListenerRecord> records;
  records.reserve(all_.size());
  for (const Listener& listener : all_) {
    records.push_back(
        {listener.configured.text, listener.bound, handover.pass(listener.socket.get())});
  }
  return records;
}

// Warns only when the cause is new.
void Listeners::retry() {
  for (Listener& listener : all_) {
    if (listener.ep) {
      continue;
    }
    if (const Outcome failure = outcome_of([&] { open(listener); })) {
      if (std::exchange(listener.cause, failure->what()) != failure->what()) {
        log::warn("{}", listener.cause);
      }
      timer_.start(kRetryPeriod);
    } else {
      log::announce("listening on " + listener.bound);
    }
  }
}

std::vector<std::string> Listeners::refresh(const Config& config) {
  std::vector<std::string> unapplied;
  for (Listener& listener : all_) {
    const std::string full_address = config.complete(listener.configured.text);
    if (!full_address.starts_with("tls:")) {
      if (full_address != listener.full_address) {
        unapplied.push_back(listener.configured.text + " keeps its options until a restart");
      }
      continue;
    }
    listener.full_address = full_address;
    if (authorities_of(full_address) != listener.authorities) {
      for (ListenerInfo* info : std::exchange(listener.infos, {})) {
        info->trusted = false;
      }
    }
    if (listener.infos.empty() || credentials_of(full_address) != listener.credentials) {
      listener.ep.reset();
    }
  }
  retry();
  for (const Listener& listener : all_) {
    if (!listener.ep && listener.full_address.starts_with("tls:")) {
      unapplied.push_back(listener.cause);
    }
  }
  return unapplied;
}

void Listeners::close() {
  timer_.stop();
  for (Listener& listener : all_) {
    listener.ep.reset();
    listener.cause = "the daemon is stopping";
  }
}

std::string Listeners::rails_of(const ListenerInfo& info) const {
  const auto found = std::ranges::find_if(all_, [&](const Listener& listener) {
    return listener.ep && std::ranges::count(listener.infos, &info) > 0;
  });
  return found == all_.end() ? "" : zap_listener_rails(found->ep.get());
}

bool Listeners::reach_beyond_host() const {
  return std::ranges::any_of(all_, [](const Listener& listener) {
    if (listener.bound.empty()) {
      return true;  // it is a wildcard, and starts when a device appears
    }
    SocketAddress local;
    SocketAddress none;
    socklen_t length = sizeof(sockaddr_in6);
    return listener.ep && !listener.infos.back()->direct &&
           (zap_get_name(listener.ep.get(), local.get(), none.get(), &length) != ZAP_ERR_OK ||
            !local.unmapped().is_loopback());
  });
}

}  // namespace libzap::daemon

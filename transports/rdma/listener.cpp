#include "transports/rdma/listener.hpp"

#include <algorithm>

#include "transports/rdma/connection.hpp"
#include "transports/rdma/selection.hpp"
#include "transports/rdma/survey.hpp"

namespace libzap::rdma {
namespace {

constexpr int kBacklog = 1024;
constexpr unsigned kSurveyPeriodMs = 2000;

}  // namespace

Listener::Listener(zap_link_t link, const SocketAddress& address)
    : ListenerHandler(link), options_(Options::of(link)), address_(address.unmapped()) {
  const Inventory inventory = survey();
  channel_ = std::make_unique<CmChannel>();
  if (on_every_device()) {
    require_active_port(inventory);
    bind_everywhere();
    offer_rails(inventory.sources());
  } else {
    const std::vector<Source> sources = listening_sources(inventory, options_.selectors, address_);
    bind_at_start(sources);
    offer_rails(sources);
  }
  release_removed_devices();
  zap_tp_timer(link, 0);  // the first check warns of whatever could not be bound
  zap_tp_names(link, address_.get(), nullptr);
  watch(link, channel_->fd(), ZAP_TP_READABLE);
}

// Binds an identifier to `address`, and listens on it. Returns 0, or the errno value of the
// failure.
int Listener::try_to_bind(const SocketAddress& address, const std::string& device,
                          const PathConstraints& constraints) {
  constexpr unsigned kMostPorts = 8;  // on iWARP, TCP may be using the one that is picked
  CmId id;
  for (unsigned tries = 1;; ++tries) {
    id = channel_->new_id();
    int only = 1;
    rdma_set_option(id.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &only, sizeof only);
    set_tos(id.get(), constraints.tos);
    if (rdma_bind_addr(id.get(), address.with_port(address_.port()).get()) == 0 &&
        rdma_listen(id.get(), kBacklog) == 0) {
      break;
    }
    if (errno != EADDRINUSE || address_.port() != 0 || tries == kMostPorts) {
      return errno;
    }
  }
  if (!device.empty() && device != device_of(id.get())) {
    throw Failure(ZAP_ERR_PARAMETER, "{} is on several devices, and the kernel takes {}, not {}",
                  address.host(), device_of(id.get()), device);
  }
  address_ = address_.with_port(ntohs(rdma_get_src_port(id.get())));
  bindings_.push_back({std::move(id), address, device, constraints});
  return 0;
}

// On iWARP a listener on :: takes no IPv4 client, whatever it asks for, and erdma has no IPv6.
void Listener::bind_everywhere() {
  const sockaddr_in any{AF_INET, 0, {INADDR_ANY}, {}};
  int error =
      try_to_bind(SocketAddress::of(reinterpret_cast<const sockaddr*>(&any)), "", {options_.tos});
  if (error == 0 && address_.family() == AF_INET6) {
    error = try_to_bind(address_, "", {options_.tos});
  }
  if (error == EAFNOSUPPORT && !bindings_.empty()) {
    log(ZAP_LOG_WARN, "the listener on rdma:{} takes IPv4 alone, as a device here has no IPv6",
        address_.text());
  } else if (error != 0) {
    throw system_failure("", error);
  }
}

void Listener::bind(const Source& source) {
  const SocketAddress& address = source.assigned.address;
  const int error =
      try_to_bind(address, source.port->device, {options_.tos, source.pin, source.gid->index});
  if (error == EAFNOSUPPORT && address_.is_wildcard()) {
    return;
  }
  if (error != 0) {
    throw system_failure(address_.is_wildcard() ? address.host() : "", error);
  }
  log(ZAP_LOG_INFO, "listening on {} port {}, GID {} ({}), at {}", source.port->device,
      source.port->number, source.gid->index, text_of(source.gid->value),
      source.assigned.address.with_port(address_.port()).text());
}

// Binds the first set of addresses. A new IPv6 address cannot be bound for a moment, so a wildcard
// listener skips it and binds the rest.
void Listener::bind_at_start(std::span<const Source> sources) {
  for (const Source& source : sources) {
    try {
      bind(source);
    } catch (const Failure& failure) {
      if (failure.status() != ZAP_ERR_ADDRESS || !address_.is_wildcard()) {
        throw;
      }
    }
  }
  if (bindings_.empty()) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "none of the addresses selected can be bound yet");
  }
}

// Returns whether to survey the host again. A GID appears later than its address, so each change
// causes two surveys.
bool Listener::may_have_changed() {
  std::string now;
  attempt([&] { now = fingerprint(); }, zap_tp_error);
  const bool changed = std::exchange(last_fingerprint_, now) != now;
  return std::exchange(just_changed_, changed) || changed || !problem_.empty();
}

// Binds the addresses that have appeared, and drops those that have gone. Each selector is resolved
// alone, so that one whose device has gone does not take the rest with it.
void Listener::follow_changes() {
  std::string problem;
  const auto tolerate = [&](const auto& body) {
    attempt(body, [&](zap_err_t status, const char* cause) {
      problem = cause;
      return status;
    });
  };
  Inventory inventory;
  if (tolerate([&] { inventory = survey(); }); !problem.empty()) {
    report(problem);  // that may be for want of descriptors, so keep what is bound
    return;
  }
  std::vector<Source> wanted;
  const std::span<const Selector> selectors = options_.selectors;
  for (std::size_t index = 0; index < std::max<std::size_t>(selectors.size(), 1); ++index) {
    tolerate([&] {
      const auto one = selectors.empty() ? selectors : selectors.subspan(index, 1);
      std::ranges::copy(listening_sources(inventory, one, address_), std::back_inserter(wanted));
    });
  }
  const auto same = [](const Binding& binding, const Source& source) {
    return binding.address == source.assigned.address && binding.device == source.port->device;
  };
  bindings_.remove_if([&](const Binding& binding) {
    return std::ranges::none_of(wanted, [&](const Source& each) { return same(binding, each); });
  });
  for (const Source& source : wanted) {
    if (std::ranges::none_of(bindings_, [&](const Binding& each) { return same(each, source); })) {
      tolerate([&] { bind(source); });
    }
  }
  tolerate([&] { offer_rails(wanted); });
  report(problem);
}

// The kernel moves a wildcard identifier to whatever devices there are, so this only reports them.
void Listener::look_for_a_port() {
  std::string problem;
  const auto look = [this] {
    const Inventory inventory = survey();
    offer_rails(inventory.sources());
    require_active_port(inventory);
  };
  attempt(look, [&](zap_err_t status, const char* cause) {
    problem = cause;
    return status;
  });
  report(problem);
}

void Listener::offer_rails(std::span<const Source> sources) {
  if (!address_.is_wildcard()) {
    return;
  }
  std::vector<sockaddr_storage> rails;
  for (const SocketAddress& address : offered_addresses(sources)) {
    if (address.family() == AF_INET || address_.family() == AF_INET6) {
      rails.push_back(address.with_port(address_.port()).stored());
    }
  }
  if (zap_tp_rails(link(), rails.data(), rails.size()) != ZAP_ERR_OK) {
    throw std::bad_alloc();
  }
}

void Listener::report(const std::string& problem) {
  const bool is_down = bindings_.empty() || on_every_device();
  zap_tp_fault(link(), is_down ? problem.c_str() : "");
  if (std::exchange(problem_, problem) != problem) {
    const char* down = is_down ? "down: " : "down in part: ";
    log(ZAP_LOG_WARN, "the listener on rdma:{} is {}{}", address_.text(),
        problem.empty() ? "up again" : down, problem);
  }
}

void Listener::take_peers(unsigned events) {
  if ((events & ZAP_TP_TIMER) != 0) {
    if (const bool changed = may_have_changed(); changed && on_every_device()) {
      look_for_a_port();
    } else if (changed) {
      follow_changes();
    }
    release_removed_devices();
    zap_tp_timer(link(), kSurveyPeriodMs);
  } else if (const auto event = channel_->next_event()) {
    if (event->type == RDMA_CM_EVENT_CONNECT_REQUEST) {
      on_request(*event);
    } else if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL ||
               event->type == RDMA_CM_EVENT_ADDR_CHANGE) {
      bindings_.remove_if([&](const Binding& each) { return each.id.get() == event->id; });
      last_fingerprint_.clear();
      zap_tp_timer(link(), 0);
    }
  }
}

void Listener::on_request(const CmEvent& event) {
  CmId id(event.id);
  const auto binding = std::ranges::find(bindings_, event.listener,
                                         [](const Binding& each) { return each.id.get(); });
  if (const auto request = decode_request(event.data()); request && binding != bindings_.end()) {
    add_incoming_peer(link(), [&](zap_link_t peer) {
      return std::make_unique<Connection>(peer, id, event, *request, binding->constraints);
    });
  } else {
    log(ZAP_LOG_WARN, "cannot accept rdma:{}: {}",
        SocketAddress::of(rdma_get_peer_addr(id.get())).text(),
        request ? "its address is no longer served" : fault_in_request(event.data()));
  }
  if (id) {
    rdma_reject(id.get(), nullptr, 0);
  }
}

void Listener::stop() {
  bindings_.clear();
  channel_.reset();
}

}  // namespace libzap::rdma

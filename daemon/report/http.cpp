#include "daemon/report/http.hpp"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/listener.h>

#include "cli/program.hpp"
#include "support/socket_address.hpp"
#include "support/units.hpp"

namespace libzap::daemon {
namespace {

constexpr std::size_t kMostVisitors = 256;
constexpr std::size_t kLongestHeaders = 16 * kKiB;
constexpr std::chrono::seconds kSweepPeriod{1};

// libevent gives its listener's error callback no argument of ours.
cli::MainLoop::Timer* resume_accepting = nullptr;

evhttp_bound_socket* bind_to(evhttp* server, const std::string& address) {
  const std::size_t colon = address.rfind(':');
  const auto port = static_cast<std::uint16_t>(parse_number(address.substr(colon + 1)).value_or(0));
  std::string host = address.substr(0, colon);
  std::erase_if(host, [](char letter) { return letter == '[' || letter == ']'; });
  const bool everywhere = host == "*";
  errno = EADDRNOTAVAIL;  // for a name that does not resolve
  auto* socket = evhttp_bind_socket_with_handle(server, everywhere ? "::" : host.c_str(), port);
  if (socket == nullptr && everywhere && errno != EADDRINUSE) {
    socket = evhttp_bind_socket_with_handle(server, "0.0.0.0", port);
  }
  if (socket == nullptr) {
    throw cli::Fatal(cli::Exit::kFailed, "cannot serve metrics on {}: {}", address,
                     describe_errno(errno));
  }
  return socket;
}

void send_text(evhttp_request* request, int code, const std::string& text,
               const char* type = "text/plain; charset=utf-8") {
  evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", type);
  if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD) {
    evbuffer_add(evhttp_request_get_output_buffer(request), text.data(), text.size());
  }
  evhttp_send_reply(request, code, nullptr, nullptr);
}

}  // namespace

void Http::check_address(cli::MainLoop& loop, const std::string& address) {
  const Owned<evhttp, evhttp_free> trial(evhttp_new(loop.base()));
  if (!trial) {
    throw std::bad_alloc();
  }
  bind_to(trial.get(), address);
}

Http::Http(cli::MainLoop& loop, const std::string& address, const Report& report)
    : report_(report),
      server_(evhttp_new(loop.base())),
      resume_(loop, [this] { evconnlistener_enable(listener_); }),
      sweep_(loop, [this] { forget_those_gone(); }) {
  constexpr int kPatienceSeconds = 10;
  if (!server_) {
    throw std::bad_alloc();
  }
  event_set_log_callback([](int /*severity*/, const char* text) { log::debug("{}", text); });
  evhttp_set_allowed_methods(server_.get(), EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
  evhttp_set_max_headers_size(server_.get(), kLongestHeaders);
  evhttp_set_max_body_size(server_.get(), 0);
  evhttp_set_timeout(server_.get(), kPatienceSeconds);
  evhttp_set_gencb(
      server_.get(),
      [](evhttp_request* request, void* self) {
        if (outcome_of([&] { static_cast<Http*>(self)->answer(request); })) {
          evhttp_send_error(request, HTTP_INTERNAL, nullptr);
        }
      },
      this);

  connections_.reserve(kMostVisitors);
  evhttp_set_bevcb(
      server_.get(),
      [](event_base* base, void* self) { return static_cast<Http*>(self)->admit(base); }, this);
  evhttp_bound_socket* socket = bind_to(server_.get(), address);
  SocketAddress local;
  socklen_t length = sizeof(sockaddr_in6);
  getsockname(evhttp_bound_socket_get_fd(socket), local.get(), &length);
  bound_ = local.text();

  // Without a pause, it would spin for as long as there are no descriptors.
  listener_ = evhttp_bound_socket_get_listener(socket);
  resume_accepting = &resume_;
  evconnlistener_set_error_cb(listener_, [](evconnlistener* listener, void* /*server*/) {
    log::warn("cannot take a request for metrics: {}", describe_errno(errno));
    evconnlistener_disable(listener);
    resume_accepting->start(std::chrono::seconds(1));
  });
}

// Visitors must not take the clients' descriptors, so one too many ends the oldest.
bufferevent* Http::admit(event_base* base) {
  forget_those_gone();
  if (connections_.size() == kMostVisitors) {
    bufferevent_trigger_event(connections_.front().get(), BEV_EVENT_READING | BEV_EVENT_EOF, 0);
    connections_.erase(connections_.begin());
  }
  bufferevent* fresh = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
  if (fresh != nullptr) {
    bufferevent_setwatermark(fresh, EV_READ, 0, 2 * kLongestHeaders);
    bufferevent_incref(fresh);
    connections_.emplace_back(fresh);
    sweep_.start(kSweepPeriod);
  }
  return fresh;
}

// libevent does not say when it has done with a connection, but it clears the callbacks.
void Http::forget_those_gone() {
  std::erase_if(connections_, [](const HttpConnection& visitor) {
    bufferevent_event_cb on_event = nullptr;
    bufferevent_getcb(visitor.get(), nullptr, nullptr, &on_event, nullptr);
    return on_event == nullptr;
  });
  if (!connections_.empty()) {
    sweep_.start(kSweepPeriod);
  }
}

void Http::answer(evhttp_request* request) const {
  const char* given = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
  const std::string_view path = given == nullptr ? "" : given;
  const auto& faults = report_.faults.causes();
  if (path == "/metrics") {
    send_text(request, HTTP_OK, report_.metrics(), "text/plain; version=0.0.4; charset=utf-8");
  } else if (path == "/healthz" && faults.empty()) {
    send_text(request, HTTP_OK, "ok\n");
  } else if (path == "/healthz") {
    send_text(request, HTTP_SERVUNAVAIL, faults.begin()->second + "\n");
  } else {
    send_text(request, HTTP_NOTFOUND, "There are /metrics and /healthz.\n");
  }
}

}  // namespace libzap::daemon

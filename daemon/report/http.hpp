#pragma once

#include <event2/bufferevent.h>
#include <event2/http.h>

#include "daemon/report/report.hpp"

namespace libzap::daemon {

// /metrics and /healthz, on the main thread.
class Http : Immovable {
 public:
  // Throws Fatal unless it could serve there.
  static void check_address(cli::MainLoop& loop, const std::string& address);

  // Throws Fatal if it cannot listen on `address`, which is HOST:PORT.
  Http(cli::MainLoop& loop, const std::string& address, const Report& report);

  [[nodiscard]] const std::string& bound() const { return bound_; }

 private:
  using HttpConnection = Owned<bufferevent, bufferevent_decref>;

  bufferevent* admit(event_base* base);
  void forget_those_gone();
  void answer(evhttp_request* request) const;

  const Report& report_;
  std::vector<HttpConnection> connections_;  // the connections, oldest first
  Owned<evhttp, evhttp_free> server_;
  std::string bound_;
  evconnlistener* listener_ = nullptr;
  cli::MainLoop::Timer resume_;
  cli::MainLoop::Timer sweep_;
};

}  // namespace libzap::daemon

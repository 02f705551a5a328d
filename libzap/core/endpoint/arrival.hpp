#pragma once

#include "libzap/core/endpoint/endpoint.hpp"

namespace libzap {

// A peer that has reached a listener, but whose connection request is not yet whole. It runs on
// the listener's thread, unseen by the application, and then hands its link to a Connection.
class Arrival final : public Counted, public LinkRunner {
 public:
  // Throws Failure if the peer cannot be taken. The arrival owns itself.
  static void begin(EndpointBase& listener, const Link::StartPeer& start);

  void abort() override;

 private:
  explicit Arrival(EndpointBase& listener);
  ~Arrival() override { link_.reset(); }  // before the endpoint, to which the link refers

  void run(IoThread& thread) noexcept override;
  void on_alarm(Time now) override;
  ItemPtr take_request() noexcept;
  bool advance(IoThread& thread) noexcept;
  bool poll_for_request();

  EndpointBase& listener_;
  const Retained retained_listener_{listener_};
  EndpointHandle endpoint_;
  Watchdog watchdog_{listener_.settings()};
  bool aborted_ = false;  // under mutex_
};

}  // namespace libzap

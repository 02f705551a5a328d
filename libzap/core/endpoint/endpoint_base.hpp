#pragma once

#include "libzap/core/endpoint/dispatcher.hpp"
#include "libzap/core/loop/group.hpp"
#include "libzap/core/plugin/link.hpp"
#include "libzap/core/plugin/transport.hpp"

struct zap_ep {};

namespace libzap {

// What every endpoint has, whether it listens or connects. Any thread may use it.
class EndpointBase : public zap_ep, public Counted {
 public:
  [[nodiscard]] Transport& transport() const { return transport_; }
  [[nodiscard]] const zap_transport& plugin() const { return transport_.plugin(); }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] Group* group() const { return group_.get(); }
  [[nodiscard]] Addressing& addressing() { return addressing_; }
  [[nodiscard]] const Addressing& addressing() const { return addressing_; }
  [[nodiscard]] Dispatcher& dispatcher() { return dispatcher_; }

  [[nodiscard]] std::unique_ptr<Link> make_link() {
    return std::make_unique<Link>(plugin(), settings_, addressing_);
  }

  // These two do nothing for an endpoint that has no group.
  void join_group(Runnable& runnable) const;
  void leave_group(Runnable& runnable) const;

  // Why the endpoint has ended, or "". The cause is set once, before the state changes.
  [[nodiscard]] const char* end_cause() const { return has_ended_ ? end_cause_.c_str() : ""; }
  void set_end_cause(std::string cause) noexcept;

  // Whether the endpoint was made before a fork, by the parent process.
  [[nodiscard]] bool is_inherited() const { return fork_guard_.inherited(); }

  // These two throw Failure.
  void check_own_process() const;
  void check_connected() const;

  std::atomic<zap_ep_state_t> state = ZAP_EP_INIT;
  std::atomic<IoThread*> thread = nullptr;  // which counts this endpoint in its statistics
  std::atomic<void*> context = nullptr;     // the application's

 protected:
  EndpointBase(Transport& transport, zap_cb_fn_t callback, const Settings& settings,
               std::shared_ptr<Group> group);
  ~EndpointBase() override;

 private:
  Transport& transport_;
  const Settings settings_;
  const std::shared_ptr<Group> group_;
  const ForkGuard fork_guard_;
  Addressing addressing_;
  Dispatcher dispatcher_;
  std::string end_cause_;
  std::atomic<bool> has_ended_ = false;
};

}  // namespace libzap

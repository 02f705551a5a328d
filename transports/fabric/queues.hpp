// libfabric's two kinds of queue, each with a descriptor that its link watches.
#pragma once

#include <rdma/fi_eq.h>
#include <rdma/fi_errno.h>

#include <optional>

#include "transports/fabric/provider.hpp"

namespace libzap::fabric {

template <typename T>
class Queue : Immovable {
 public:
  [[nodiscard]] T* get() const { return queue_.get(); }
  [[nodiscard]] int fd() const { return fd_; }

  // Makes the descriptor quiet until there is something new. Returns false if there is something
  // already.
  [[nodiscard]] bool arm() const {
    fid* queue = &queue_->fid;
    const int result = gated([&] { return fi_trywait(fabric_.get(), &queue, 1); });
    check(result == -FI_EAGAIN ? 0 : result, "cannot wait for the provider");
    return result == 0;
  }

 protected:
  Queue(zap_link_t link, Fabric fabric, Fid<T> queue)
      : fabric_(std::move(fabric)), queue_(std::move(queue)) {
    check(gated([&] { return fi_control(&queue_->fid, FI_GETWAIT, &fd_); }),
          "the provider has no descriptor to wait on");
    watch(link, fd_, ZAP_TP_READABLE);
  }

 private:
  Fabric fabric_;
  Fid<T> queue_;
  int fd_ = -1;
};

// The queue of connection events. An Endpoint or a Listener owns it, and uses it under the link's
// lock.
class EventQueue : public Queue<fid_eq> {
 public:
  struct Event {
    std::uint32_t type = 0;
    int error = 0;  // in place of a type
    Info request;   // with FI_CONNREQ
  };

  EventQueue(zap_link_t link, const Fabric& fabric);
  std::optional<Event> next();
};

// The context that goes with each posted operation, and comes back with its completion.
struct WorkRequest : fi_context2 {
  enum class Kind : std::uint8_t { kReceive, kSend, kTransfer };
  Kind kind{};
};

// The queue of completed work requests. An Endpoint owns it, and uses it under the link's lock.
class CompletionQueue : public Queue<fid_cq> {
 public:
  struct Completion {
    WorkRequest* work = nullptr;  // null for an error that belongs to none
    std::size_t length = 0;
    bool flushed = false;  // by the end of the connection
    std::optional<Failure> failure;
  };

  static constexpr std::size_t kDepth = 256;

  CompletionQueue(zap_link_t link, const Fabric& fabric, fid_domain* domain);
  std::optional<Completion> next();

 private:
  Completion read_error();

  std::array<fi_cq_msg_entry, 16> batch_{};
  std::span<fi_cq_msg_entry> unread_;
};

}  // namespace libzap::fabric

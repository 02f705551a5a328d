#pragma once

#include <mutex>

#include "transports/rdma/key_lists.hpp"
#include "transports/rdma/send_queue.hpp"
#include "transports/rdma/served_atomics.hpp"
#include "transports/rdma/windows.hpp"

namespace libzap::rdma {

// Moves one connection's operations and messages over its queue pair, under the peer's credits. A
// Connection owns it, and uses it under the link's lock.
class DataPath : Immovable {
 public:
  DataPath(zap_link_t link, std::shared_ptr<Domain> domain, std::uint8_t port);

  [[nodiscard]] QueuePair& pair() { return pair_; }
  [[nodiscard]] Device& device() const { return domain_->device(); }
  [[nodiscard]] const std::shared_ptr<Domain>& domain() const { return domain_; }

  // Records the agreed extensions. It must be called before the first operation.
  void set_features(std::uint8_t features) {
    features_ = features;
    owes_probe_word_ = (features & kProbeWords) != 0 && device().is_iwarp();
  }

  // Checks an operation and registers its map. Unlike the other functions, it may run beside other
  // calls. The lock `alive` keeps this object from being destroyed, and is released before a
  // registration.
  void admit(zap_op& op, std::unique_lock<std::mutex>& alive) const;

  void enqueue(zap_op* ops) { queued_.push_all(ops); }
  void request_probe() { probe_wanted_ = true; }
  void send_first() { must_send_ = true; }
  void prepare_to_close() { probe_wanted_ = sends_.confirm_all() || probe_wanted_; }
  void post();

  // Handles a batch of completions, and returns whether there were any.
  bool poll();

  // Returns the bits for progress() that those completions earned. An answered probe earns none: it
  // shows that the peer's adapter lives, but a message that waits for a credit needs the peer
  // itself.
  unsigned take_outcome();

  void log_costs() const { sends_.log_costs(domain_->maps_registered()); }

  [[nodiscard]] bool has_received() const { return ever_received_; }
  [[nodiscard]] bool has_transfers() const { return sends_.has_transfers(); }
  [[nodiscard]] bool drained() const { return queued_.empty() && sends_.idle(); }

 private:
  enum class Step : std::uint8_t { kAdded, kWait, kBind };

  Step add_next(SendQueue::Batch& batch);
  Step add_message(SendQueue::Batch& batch, zap_op& op);
  [[nodiscard]] bool must_bind_next() const;
  Step add_atomic(SendQueue::Batch& batch, zap_op& op);
  void add_using_credit(SendQueue::Batch& batch, Message message, zap_op* op);
  void add_more_keys(SendQueue::Batch& batch, zap_map_t map);
  Message describe_share(const zap_op& op, bool gone);
  Step add_transfer(SendQueue::Batch& batch, zap_op& op);
  [[nodiscard]] KeyLists::Reach reach_of(const zap_op& op, std::size_t offset) const;
  void bind_windows();
  void on_message(Bytes bytes);

  zap_link_t link_;
  std::shared_ptr<Domain> domain_;
  QueuePair pair_;
  // The windows refer to the queue pair, and so must be destroyed before it.
  Windows windows_;
  SendQueue sends_;
  ServedAtomics atomics_;
  KeyLists key_lists_;

  std::uint8_t features_ = 0;
  OpChain queued_;
  std::size_t split_at_ = 0;   // how much of the first queued transfer has been posted
  std::size_t keys_sent_ = 0;  // ahead of the first queued share
  std::uint64_t credits_ = kImpliedCredits;
  std::uint16_t owed_;
  bool owes_probe_word_ = false;  // as its first message
  bool probe_wanted_ = false;
  bool must_send_ = false;  // a credit update will do
  bool flushed_ = false;
  bool ever_received_ = false;
  bool just_received_ = false;
};

}  // namespace libzap::rdma

#pragma once

#include <array>
#include <optional>
#include <vector>

#include "transports/plugin.hpp"
#include "transports/rdma/queue_pair.hpp"

namespace libzap::rdma {

// Tracks the work requests that are in flight. They complete in order, so one signalled request
// stands for all those before it. A DataPath owns this object, and uses it under the link's lock.
//
// On iWARP a write or a message completes once it has left, when the peer may yet refuse it. With
// Soft-iWARP it also overtakes the reads before it. So there, while any transfer is in flight, only
// reads are signalled, and a probe is added where need be.
class SendQueue {
 public:
  SendQueue(zap_link_t link, QueuePair& pair)
      : link_(link), pair_(pair), iwarp_(pair.device().is_iwarp()), entries_(pair.send_depth()) {}

  // Requests that leave with one doorbell. Nothing is in flight until post().
  class Batch : Immovable {
   public:
    explicit Batch(SendQueue& queue) : queue_(queue) {}

    [[nodiscard]] bool has_room() const;
    [[nodiscard]] bool has_room_for_message() const;

    // Pins the map of the next request, until the batch is gone.
    bool pin(zap_map_t map) { return pins_[count_].take(map); }

    // `op` completes with the request, and may be null.
    void add_message(const Message& message, zap_op* op);
    void add_transfer(zap_op& op, std::size_t offset, std::size_t length, std::uint32_t local_key,
                      std::uint32_t remote_key);
    void add_atomic(zap_op& op, std::uint32_t remote_key);
    void add_probe(zap_op* op = nullptr);
    void add_bind(ibv_mw& window, std::uint32_t key, const ibv_mw_bind_info& range);

    void post();

   private:
    static constexpr std::size_t kLongest = 64;

    ibv_send_wr& add(ibv_wr_opcode opcode, Bytes memory, std::uint32_t key, zap_op* op, bool last);
    void signal_if_due();
    void signal();

    SendQueue& queue_;
    std::size_t count_ = 0;
    std::array<ibv_send_wr, kLongest> requests_;
    std::array<ibv_sge, kLongest> parts_;
    std::array<Pin, kLongest> pins_;
  };

  [[nodiscard]] bool idle() const { return added_ == retired_; }
  // Returns whether a read, write or atomic of the application's is in flight.
  [[nodiscard]] bool has_transfers() const;

  // Soft-iWARP answers an empty read wrongly while it is busy, so probes read a byte of this word
  // of the peer's.
  void set_probe_word(std::uint64_t address, std::uint32_t key) { probe_word_ = {address, key}; }

  // Soft-RoCE checks the key of an empty read that is sent again after a loss, so those reads name
  // the last map that the peer has shared.
  void note_remote_key(std::uint32_t key) {
    empty_read_key_ = key == 0 || iwarp_ ? empty_read_key_ : key;
  }

  // Prepares for a close: from now on, a completion shows that the peer has all that came before.
  // Returns true if that takes a probe.
  bool confirm_all();

  // Returns whether a part of an operation has completed since the last call.
  bool has_advanced() { return std::exchange(advanced_, false); }

  // Completes the operations that `completion` stands for. Throws Failure if it is an error.
  void on_completion(const ibv_wc& completion);

  // Logs how many work requests, doorbells, completions and copies the operations have taken, and
  // the registrations in the connection's domain.
  void log_costs(std::uint64_t registrations) const;

 private:
  // An adapter ignores the key of an empty transfer, but those of iWARP reserve 0, and use this.
  static constexpr std::uint32_t kEmptyTransferKey = 1;

  struct Entry {
    zap_op* op;
    bool last;     // of its operation's requests
    bool message;  // so it holds a send buffer
  };

  struct RemoteWord {
    std::uint64_t address;
    std::uint32_t key;
  };

  Entry& entry(std::uint64_t serial) { return entries_[serial % entries_.size()]; }

  zap_link_t link_;
  QueuePair& pair_;
  const bool iwarp_;
  std::vector<Entry> entries_;
  std::uint64_t added_ = 0;  // a request's identifier is its serial number
  std::uint64_t retired_ = 0;
  std::uint64_t after_last_atomic_ = 0;
  std::uint64_t after_last_transfer_ = 0;
  bool has_unconfirmed_ = false;  // a message of the application's, with no read behind it
  bool confirms_all_ = false;
  std::optional<RemoteWord> probe_word_;
  std::uint32_t empty_read_key_ = kEmptyTransferKey;
  std::uint64_t messages_added_ = 0;
  std::uint64_t messages_retired_ = 0;
  bool advanced_ = false;

  std::uint64_t operations_ = 0;
  std::uint64_t doorbells_ = 0;
  std::uint64_t completions_ = 0;
  std::uint64_t copies_ = 0;  // into a send buffer, or inline into a request
};

}  // namespace libzap::rdma

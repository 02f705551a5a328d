#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "test/survival/walk/area.hpp"

namespace libzap::test {

// Each thread has its own, seeded from the program's seed.
unsigned draw(std::size_t below);

// What the walk has seen hold, so that a test can tell that it got somewhere.
struct Tally {
  std::atomic<unsigned> connections, messages, reads, writes, failed_operations;
};
inline Tally tally;

// One end of a connection, and the checks on its events. Any thread may use it at any time.
class Side : Immovable {
 public:
  // Runs at the end of each callback, with no lock held.
  static inline void (*after_event)(Side& side);

  // It takes over a reference.
  explicit Side(zap_ep_t ep);

  static void on_event(zap_ep_t ep, zap_event_t event);

  void connect(zap_addr_t address);
  void accept();
  void reject();

  void send(std::size_t size);
  void share(const AreaPtr& area, bool writable);
  void transfer();  // with one of the peer's maps
  void close(bool abort);
  void free();  // a connection lives on, and can still be reached
  void fork_and_let_go();

  [[nodiscard]] bool is_live();  // a terminal event is due
  [[nodiscard]] bool is_behind();

 private:
  struct Note;
  struct Operation {
    zap_event_type_t completion;
    AreaPtr kept;  // unless it was unmapped at once
  };
  struct Offer {
    std::shared_ptr<struct zap_map> map;
    std::uint32_t number;
    bool writable;
  };
  using Reference = std::unique_ptr<zap_ep, void (*)(zap_ep_t)>;

  Reference borrow();
  void take(const zap_event& event);
  void take_note(const zap_event& event);
  void take_completion(const zap_event& event);
  bool submit(Operation operation, const std::function<zap_err_t(void* context)>& start);
  void send_note(const Note& note, std::size_t size);
  void write(const Offer& offer);

  zap_ep_t ep_;
  std::atomic<bool> in_callback_ = false;

  // It is held across calls, as none of them waits for a callback.
  std::mutex mutex_;
  bool owned_ = true;
  bool live_ = false;
  bool connected_ = false;
  std::thread::id thread_;
  std::deque<Operation> operations_;
  std::uint64_t completed_ = 0;
  std::uint32_t sent_ = 0;
  std::uint32_t received_ = 0;
  std::vector<Offer> offers_;
};

// By its number, an area that a peer may write. Null once it has been unmapped.
AreaPtr find_area(std::uint32_t number);

}  // namespace libzap::test

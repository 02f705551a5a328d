#pragma once

#include "libzap/region/client.hpp"

namespace libzap::region {

// Looks after a client's rails for as long as one lead lasts. It has the side rails join, cuts a
// rail that has stalled, and tells the daemon of each one's share. It sleeps while the client is
// idle. Only the client's background executor uses it.
//
// A rail has stalled if it stays silent while another one answers. If all are silent, the daemon
// may only be suspended, and the client's timeout decides.
class RailWatch : public std::enable_shared_from_this<RailWatch>, Immovable {
 public:
  RailWatch(Client& client, Rails& rails, ConnectionPtr lead);

  static Task<> run(std::shared_ptr<RailWatch> self);

 private:
  // What is known of one connection. It counts ticks, so that a pause of this process is not held
  // against a rail.
  struct Health {
    ConnectionPtr connection;
    libzap::Connection::Pulse pulse{};
    bool had_turn = false;
    unsigned silent_ticks = 0;
    unsigned ticks_behind = 0;  // those of them in which another rail answered
    std::shared_ptr<std::atomic<bool>> is_pinged = std::make_shared<std::atomic<bool>>(false);
  };

  struct Watched {
    RailPtr rail;
    Health health{};
    bool is_kept = false;  // a task is connecting it, or waiting for its end
    Time next_try{};
    Clock::duration pause{};
  };

  Task<> watch();
  void add_new_rails();
  bool tick();
  static bool take_pulse(Watched& watched);
  static void ping(Watched& watched);
  void cut_if_stalled(Watched& watched);
  void join_due_rails();
  static Task<> keep(std::shared_ptr<RailWatch> self, Watched& watched);
  Task<> join_and_follow(Watched& watched, Dial& dial);
  Task<> note_refusal(Rail& rail, const WrongDaemon& refusal);
  void leave_out(Rail& rail, const std::string& cause, bool is_foreign = false);
  void report();

  const std::shared_ptr<Client> client_;
  Rails& rails_;
  const ConnectionPtr lead_;
  const std::chrono::milliseconds tick_;
  const Time started_ = Clock::now();
  std::deque<Watched> watched_;
  bool is_lead_doubted_ = false;  // the daemon has answered on another rail without knowing it
  std::vector<RailReport> reported_;
};

}  // namespace libzap::region

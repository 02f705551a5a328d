#pragma once

#include "daemon/collect/mirror.hpp"

namespace libzap::daemon {

// One entry under `collect`. In each round it finds the regions of another daemon that it mirrors,
// and starts a pull of each. A round does not wait for those pulls, so no region holds up another.
// The collector owns it, on the main thread.
class Upstream : public std::enable_shared_from_this<Upstream>, Immovable {
 public:
  Upstream(CollectContext& context, Workers& workers, const Collection& entry);

  // Takes over the regions that a stopped entry had too. This comes before the first round.
  void follow(const Upstream& earlier);

  // Starts a round, or asks for another after the one that is under way.
  void start_round();

  // Frees the regions for other feeds at once. The pulls that are under way end soon after.
  void stop();

  [[nodiscard]] const Collection& entry() const { return entry_; }

  // Why the source, or else one of its regions, could not be pulled last time. It may be empty.
  [[nodiscard]] std::string last_error() const;

 private:
  // A mirror, and the state of its pulls. It stays in place while it is being pulled.
  struct Member {
    std::unique_ptr<Mirror> mirror;
    bool listed = true;  // by the source, when that was last asked
    bool pulling = false;
    bool pull_due = false;
    std::string last_error{};
  };
  using Members = std::map<std::string, Member>;  // by the name at the source

  static Task<> run_rounds(std::shared_ptr<Upstream> self);
  static Task<> run_pulls(std::shared_ptr<Upstream> self, Members::iterator member);
  static Task<> disconnect(std::shared_ptr<Upstream> self);
  Task<> run_round();
  Task<> recover();
  Task<> find_regions();
  Member& member_for(const std::string& name);
  void report(std::string& kept, const Outcome& failure) const;

  CollectContext& context_;
  const Collection entry_;
  Uplink uplink_;
  Members members_;
  Ticker ticker_;
  Time next_listing_;
  std::size_t pulling_ = 0;  // how many members
  Event pull_ended_;
  bool started_ = false;
  bool running_ = false;
  bool round_due_ = false;
  bool stopped_ = false;
  std::string source_error_ = "it has not been reached yet";
};

}  // namespace libzap::daemon

#pragma once

#include <set>

#include "daemon/collect/feed.hpp"

namespace libzap::daemon {

class Courier;

// One entry under `collect`: the regions that a courier brings from another daemon, in rounds.
class Upstream : public std::enable_shared_from_this<Upstream>, Immovable {
 public:
  static std::shared_ptr<Upstream> start(const Feed::Means& means, const Collection& terms);
  Upstream(const Feed::Means& means, const Collection& terms);
  ~Upstream();

  [[nodiscard]] const Collection& terms() const { return terms_; }
  [[nodiscard]] const std::string& trouble() const { return trouble_; }  // in the last round

 private:
  struct Delivery;

  void start_round();
  void end_round(const Outcome& failure);
  void receive(const Delivery& delivery);
  void with_feed(const std::string& name, std::uint64_t size, const Done& then);
  void keep(const Delivery& delivery, Feed& feed);
  void settle(const Delivery& delivery, const Outcome& failure);

  const Feed::Means means_;
  const Collection terms_;
  std::shared_ptr<Courier> courier_;
  std::map<std::string, std::unique_ptr<Feed>> feeds_;  // by the name at the source
  std::set<std::string> awaited_;                       // in this round
  Ticker ticker_;
  bool in_round_ = false;
  bool again_ = false;
  std::string trouble_ = "it has not been reached yet";
  std::string new_trouble_;
};

}  // namespace libzap::daemon

#pragma once

#include "daemon/config/config.hpp"

namespace libzap::daemon {

// What the regions take of the configuration's limits, and of the quotas of their spaces. A
// *charge* is the memory that one region counts for.
class Usage {
 public:
  struct Amount {
    std::uint64_t memory = 0;
    std::uint64_t regions = 0;
  };

  // A quota binds clients. What the configuration declares, or a checkpoint holds, only counts.
  enum class Quota : bool { kIgnored, kEnforced };

  // Says who has the most memory in a space, or with null in the daemon.
  using NameHolders = std::function<std::string(const Space*)>;

  explicit Usage(Config::Limits limits, NameHolders name_holders = {})
      : limits_(std::move(limits)), name_holders_(std::move(name_holders)) {}

  void set_limits(const Config::Limits& limits) { limits_ = limits; }

  // Forgets all regions. The caller then calls count() for each.
  void set_spaces(const std::vector<Space>& spaces);
  void count(const std::string& name, std::uint64_t charge);

  // These three throw Failure, and change nothing, if there is no room.
  void add(const std::string& name, std::uint64_t charge, Quota quota = Quota::kIgnored);
  void change(const std::string& name, std::uint64_t from, std::uint64_t to);
  void rename(const std::string& name, const std::string& new_name, std::uint64_t charge,
              Quota quota);

  void remove(const std::string& name, std::uint64_t charge);

  [[nodiscard]] const Config::Limits& limits() const { return limits_; }
  [[nodiscard]] std::uint64_t memory() const { return total_.memory; }
  [[nodiscard]] std::uint64_t regions() const { return total_.regions; }
  [[nodiscard]] const std::vector<Space>& spaces() const { return spaces_; }
  [[nodiscard]] const Amount& of(const Space& space) const { return by_space_[index_of(space)]; }

 private:
  [[nodiscard]] std::size_t index_of(const Space& space) const {
    return static_cast<std::size_t>(&space - spaces_.data());
  }
  void check_memory(const std::string& name, std::uint64_t from, std::uint64_t to) const;
  void check_quota(const std::string& name, const Amount& from, const Amount& to) const;
  void replace(const std::string& name, const Amount& from, const Amount& to);
  [[nodiscard]] std::string holders_of(const Space* space) const;

  Config::Limits limits_;
  NameHolders name_holders_;
  Amount total_;
  std::vector<Space> spaces_;
  std::vector<Amount> by_space_;
};

}  // namespace libzap::daemon

#pragma once

#include <zap/zap.hpp>

#include "daemon/config/config.hpp"
#include "daemon/runtime/workers.hpp"

namespace libzap::daemon {

// A thread that reads regions from another daemon, as any client would. Looking up a name or
// connecting can block for long, so nothing ever waits for it: once dismissed, it ends by itself.
class Courier : public std::enable_shared_from_this<Courier>, Immovable {
 public:
  struct Parcel {
    std::string name;  // at the source
    std::uint64_t size = 0;
    region::Version version{};
    std::optional<std::vector<std::byte>> value{};  // nothing if the last one is still current
    Outcome failure{};
    std::uint64_t series = 0;
    std::vector<region::Hop> route{};  // from the source on
  };

  // These run on the main thread. One with a value is to be answered by acknowledge().
  struct Recipient {
    std::function<void(const std::shared_ptr<Parcel>&)> on_parcel;
    Done on_round_end;
  };

  // `epoch` is this daemon's, by which it knows itself on a route.
  static std::shared_ptr<Courier> hire(cli::MainLoop& loop, const Collection& terms,
                                       std::uint64_t epoch, Recipient recipient);
  Courier(cli::MainLoop& loop, Collection terms, std::uint64_t epoch, Recipient recipient);

  // It fetches no value of over `longest` bytes.
  void start_round(std::uint64_t longest);
  void acknowledge(bool kept);
  void dismiss();

 private:
  struct Source {
    std::optional<libzap::Region> handle;
    std::optional<region::Version> delivered;
    std::optional<RegionInfo> info;  // as it was last looked up
  };

  void work();
  void make_round(std::uint64_t longest);
  void find_sources();
  void visit(const std::string& name, Source& source, std::uint64_t longest);
  void read(Parcel& parcel, Source& source, std::uint64_t longest);
  void trace(Parcel& parcel, const RegionInfo& info) const;
  void post(std::function<void(const Recipient&)> delivery);
  template <typename T>
  std::optional<T> await(std::optional<T>& spec);

  const Collection terms_;
  const std::uint64_t epoch_;
  Recipient recipient_;  // the main thread's

  // The thread's own.
  Group group_ = Group::passive(ZAP_POLL_SLEEP);
  std::optional<RegionClient> client_;
  std::map<std::string, Source> sources_;
  std::chrono::steady_clock::time_point next_listing_;

  std::mutex mutex_;
  cli::MainLoop* loop_;  // null once it is dismissed
  std::optional<std::uint64_t> round_;
  std::optional<bool> kept_;
};

// After the last has been destroyed. If one is still blocked, exit handlers could free what it is
// using.
bool couriers_end_soon();

}  // namespace libzap::daemon

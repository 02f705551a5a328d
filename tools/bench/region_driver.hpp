#pragma once

#include <exception>
#include <future>
#include <string>
#include <zap/cxx/region.hpp>

#include "support/quick_mutex.hpp"
#include "tools/bench/window_driver.hpp"

namespace libzap::bench {

// Drives reads or writes of a region in zapd, through the client library. It creates the region, so
// that nobody's data is overwritten, and removes it at the end. Driver says who owns it and which
// threads use it.
class RegionDriver final : public WindowDriver {
 public:
  // Unless `batch` is 1, each slot's bytes are moved as that many ranges, in a scattered order.
  RegionDriver(Run& run, const RegionClient& client, const std::string& name, std::size_t batch);

  void start(std::uint64_t count) override;
  bool wait(Clock::time_point deadline) override;
  [[nodiscard]] const cli::Address& server() const override { return server_; }

 private:
  struct TemporaryRegion : libzap::Immovable {
    TemporaryRegion(const RegionClient& owner, std::string region_name, std::size_t size);
    ~TemporaryRegion();

    const RegionClient& client;
    const std::string name;
    bool daemon_reachable = true;
  };

  void read(std::size_t offset, MutableBytes into, WindowSlot& slot) override;
  void submit(MutableBytes bytes, WindowSlot& slot) override;
  [[gnu::noinline]] const zap_range* scatter(std::size_t offset, MutableBytes bytes);
  static void on_done(zap_err_t status, void* context);

  const cli::Address server_;
  TemporaryRegion temporary_region_;
  const Region region_;
  std::vector<zap_range> ranges_;
  WindowSlot start_slot_;
  QuickMutex mutex_;  // After a lost connection, completions come from other threads.
  std::size_t in_flight_ = 0;
  std::exception_ptr failure_;
  std::promise<void> drained_;  // This is set once no operation is in flight and none will follow.
  std::future<void> end_ = drained_.get_future();
};

}  // namespace libzap::bench

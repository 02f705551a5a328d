#include "tools/bench/region_driver.hpp"

#include <mutex>
#include <utility>

#include "cli/program.hpp"

namespace libzap::bench {

RegionDriver::TemporaryRegion::TemporaryRegion(const RegionClient& owner, std::string region_name,
                                               std::size_t size)
    : client(owner), name(std::move(region_name)) {
  try {
    client.create(name, size);
  } catch (const Error& error) {
    if (error.status() == ZAP_ERR_FLUSH) {
      cli::say("Warning", fmt::format("'{}' may be left behind", name));
    }
    throw;
  }
}

RegionDriver::TemporaryRegion::~TemporaryRegion() {
  if (!daemon_reachable || zap_region_remove(client.get(), name.c_str()) != ZAP_ERR_OK) {
    cli::say("Warning",
             fmt::format("'{}' may be left behind: {}", name,
                         daemon_reachable ? zap_last_error() : "the daemon is out of reach"));
  }
}

RegionDriver::RegionDriver(Run& run, const RegionClient& client, const std::string& name,
                           std::size_t batch)
    : WindowDriver(run),
      server_(zap_client_address(client.get())),
      temporary_region_(client, name, run.workload.pattern_size()),
      region_(client.open(name)),
      ranges_(batch) {
  start_slot_.driver = this;
  if (run.workload.op == Op::kRead) {
    region_.write(0, std::as_bytes(run.pattern.bytes()));
  }
}

// Submits an empty read, so that its completion fills the window on the I/O thread.
void RegionDriver::start(std::uint64_t count) {
  count_ = count;
  in_flight_ = 1;
  cli::check(zap_region_read_async(region_.get(), 0, destination_.map(),
                                   destination_.bytes().data(), 0, on_done, &start_slot_));
}

bool RegionDriver::wait(Clock::time_point deadline) {
  const bool over = end_.wait_until(deadline) == std::future_status::ready;
  if (over && failure_) {
    std::rethrow_exception(failure_);
  }
  return over;
}

// The step is a prime above any number of ranges, so each range comes once.
const zap_range* RegionDriver::scatter(std::size_t offset, MutableBytes bytes) {
  constexpr std::size_t kPrime = 2'654'435'761;
  const std::size_t length = bytes.size() / ranges_.size();
  const std::size_t step = kPrime % ranges_.size() * length;
  std::size_t at = bytes.size() - length;
  for (zap_range& range : ranges_) {
    range = {offset + at, &bytes[at], length};
    at = at + step < bytes.size() ? at + step : at + step - bytes.size();
  }
  return ranges_.data();
}

void RegionDriver::read(std::size_t offset, MutableBytes into, WindowSlot& slot) {
  cli::check(ranges_.size() == 1
                 ? zap_region_read_async(region_.get(), offset, destination_.map(), into.data(),
                                         into.size(), on_done, &slot)
                 : zap_region_readv_async(region_.get(), destination_.map(), scatter(offset, into),
                                          ranges_.size(), on_done, &slot));
  ++in_flight_;
}

void RegionDriver::submit(MutableBytes bytes, WindowSlot& slot) {
  cli::check(ranges_.size() == 1
                 ? zap_region_write_async(region_.get(), slot.offset, run_.pattern.map(),
                                          bytes.data(), bytes.size(), on_done, &slot)
                 : zap_region_writev_async(region_.get(), run_.pattern.map(),
                                           scatter(slot.offset, bytes), ranges_.size(), on_done,
                                           &slot));
  ++in_flight_;
}

[[gnu::flatten]] void RegionDriver::on_done(zap_err_t status, void* context) {
  WindowSlot& slot = *static_cast<WindowSlot*>(context);
  auto& self = *static_cast<RegionDriver*>(slot.driver);
  std::unique_lock lock(self.mutex_);
  try {
    cli::check(status);
    if (!self.failure_) {
      if (&slot == &self.start_slot_) {
        self.fill();
      } else {
        self.on_completion(slot);
      }
    }
  } catch (const std::exception&) {
    if (!self.failure_) {
      self.failure_ = std::current_exception();
    }
    self.temporary_region_.daemon_reachable =
        status == ZAP_ERR_OK || cli::exit_for(status) != cli::Exit::kUnreachable;
  }
  if (--self.in_flight_ == 0) {
    std::promise drained = std::move(self.drained_);
    lock.unlock();
    drained.set_value();  // The main thread may now destroy `self`.
  }
}

}  // namespace libzap::bench

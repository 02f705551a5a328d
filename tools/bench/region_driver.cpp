#include "tools/bench/region_driver.hpp"

#include <mutex>
#include <utility>

#include "cli/program.hpp"

namespace libzap::bench {

RegionDriver::Scratch::Scratch(const RegionClient& owner, std::string called, std::size_t size)
    : client(owner), name(std::move(called)) {
  client.create(name, size);
}

RegionDriver::Scratch::~Scratch() {
  if (!in_reach || zap_region_remove(client.get(), name.c_str()) != ZAP_ERR_OK) {
    cli::say("Warning", fmt::format("'{}' may be left behind: {}", name,
                                    in_reach ? zap_last_error() : "the daemon is out of reach"));
  }
}

RegionDriver::RegionDriver(Run& run, const RegionClient& client, const std::string& name)
    : WindowDriver(run),
      server_(zap_client_address(client.get())),
      scratch_(client, name, run.work.pattern_size()),
      region_(client.open(name)) {
  starter_.driver = this;
  if (run.work.op == Op::kRead) {
    region_.write(0, std::as_bytes(run.pattern.bytes()));
  }
}

// An empty read hands the start over to the I/O thread.
void RegionDriver::start(std::uint64_t count) {
  count_ = count;
  under_way_ = 1;
  cli::check(zap_region_read_async(region_.get(), 0, landing_.map(), landing_.bytes().data(), 0,
                                   on_done, &starter_));
}

bool RegionDriver::wait(Clock::time_point deadline) {
  const bool over = end_.wait_until(deadline) == std::future_status::ready;
  if (over && failure_) {
    std::rethrow_exception(failure_);
  }
  return over;
}

void RegionDriver::read(std::size_t offset, MutableBytes into, Place& place) {
  cli::check(zap_region_read_async(region_.get(), offset, landing_.map(), into.data(), into.size(),
                                   on_done, &place));
  ++under_way_;
}

void RegionDriver::change(MutableBytes bytes, Place& place) {
  cli::check(zap_region_write_async(region_.get(), place.offset, run_.pattern.map(), bytes.data(),
                                    bytes.size(), on_done, &place));
  ++under_way_;
}

[[gnu::flatten]] void RegionDriver::on_done(zap_err_t status, void* context) {
  Place& place = *static_cast<Place*>(context);
  auto& self = *static_cast<RegionDriver*>(place.driver);
  std::unique_lock lock(self.mutex_);
  try {
    cli::check(status);
    if (!self.failure_) {
      if (&place == &self.starter_) {
        self.fill();
      } else {
        self.on_completion(place);
      }
    }
  } catch (const std::exception&) {
    if (!self.failure_) {
      self.failure_ = std::current_exception();
    }
    self.scratch_.in_reach =
        status == ZAP_ERR_OK || cli::exit_for(status) != cli::Exit::kUnreachable;
  }
  if (--self.under_way_ == 0) {
    std::promise at_rest = std::move(self.at_rest_);
    lock.unlock();
    at_rest.set_value();  // and now `self` may be gone
  }
}

}  // namespace libzap::bench

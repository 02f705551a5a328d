#include "libzap/region/publication.hpp"

#include <sys/mman.h>

#include "support/races.hpp"

namespace libzap::region {
namespace {

// The control block has room for a copy of the value. Those pages cost nothing until they are used.
Mapping new_control_block(std::size_t capacity) {
  const std::size_t size = ControlBlock(capacity).copy_at + capacity;
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? throw system_failure("cannot allocate a publication")
                             : Mapping(start, size);
}

}  // namespace

Publication::Publication(Client& client, PublishRequest request, Bytes buffer)
    : client_(client.shared_from_this()),
      request_(std::move(request)),
      route_(client, Spec{request_.name, buffer.size(), ZAP_REGION_VERSIONED, {}}),
      buffer_(buffer),
      control_block_(new_control_block(buffer.size())) {
  expect_races(buffer_);
  expect_races({control_block_.data(), control_block_.size()});
  version_.pack(control_block_.data() + ControlBlock::kLiveAt);
  maps_.reserve(2);
  maps_.emplace_back(new Map(address_of(control_block_.data()), control_block_.size(), kAllAccess));
  maps_.emplace_back(new Map(address_of(buffer.data()), buffer.size(), ZAP_ACCESS_READ));
}

Publication& Publication::open(Client& client, PublishRequest request, Bytes buffer) {
  const auto publication = std::make_shared<Publication>(client, std::move(request), buffer);
  client.block_on(publication->publish());
  return *(publication->handle_ = publication);
}

void Publication::free() {
  client_->check_own_process();
  const auto last = std::move(handle_);
  const Lock lock(mutex_);
  const auto revoked = std::exchange(maps_, {});
  if (connection_) {
    connection_->forget(this);
    connection_->count_publication(-1);
    std::exchange(connection_, nullptr)
        ->call_async(Method::kWithdraw, encode(Target{request_.name}));
  }
}

void Publication::begin() {
  version_.flags = Version::kUpdating;
  version_.pack(control_block_.data() + ControlBlock::kLiveAt);
}

void Publication::commit(std::size_t length) {
  if (length > buffer_.size()) {
    throw Failure(ZAP_ERR_LOCAL_LEN, "{} bytes are more than the {} that were published", length,
                  buffer_.size());
  }
  const Bytes value = buffer_.first(length);
  const std::span<Hash> list = list_at(ControlBlock::kLiveListAt, length);
  for (std::size_t block = 0; block < list.size(); ++block) {
    list[block] = hash_of(block_of(value, block));
  }
  version_ = {version_.generation + 1, length, checksum_of(list), unix_ms()};
  version_.pack(control_block_.data() + ControlBlock::kLiveAt);
  const std::uint64_t asked = std::atomic_ref(*reinterpret_cast<std::uint64_t*>(
                                                  control_block_.data() + ControlBlock::kAskedAt))
                                  .load();
  if (asked != std::exchange(copied_for_, asked)) {
    leave_copy(value, list);
  }
}

std::span<Hash> Publication::list_at(std::size_t offset, std::size_t length) const {
  return {reinterpret_cast<Hash*>(control_block_.data() + offset), blocks_in(length)};
}

void Publication::leave_copy(Bytes value, std::span<const Hash> list) {
  const ControlBlock layout(buffer_.size());
  const std::span<Hash> copied = list_at(layout.copied_list_at, value.size());
  for (std::size_t block = 0; block < list.size(); ++block) {
    if (std::exchange(copied[block], list[block]) != list[block]) {
      copy_to(control_block_.data() + layout.copy_at + block * kBlockSize, block_of(value, block));
    }
  }
  std::atomic_thread_fence(std::memory_order_release);
  version_.pack(control_block_.data() + ControlBlock::kCopiedAt);
}

// One notice is on its way at a time. Without a connection none is needed, as the daemon pulls
// whatever is published anew.
void Publication::notify() {
  client_->check_own_process();
  const Lock lock(mutex_);
  if (!connection_) {
    return;
  }
  if (notices_ > 0) {
    ++notices_;
    return;
  }
  const auto answered = [self = shared_from_this()] {
    Lock again(self->mutex_);
    const bool more = std::exchange(self->notices_, 0) > 1;
    again.unlock();
    if (more) {
      self->notify();
    }
  };
  if (connection_->call_async(Method::kNotify, encode(Target{request_.name}), answered)) {
    notices_ = 1;
  }
}

// Sends the request, or returns null if the publication has been freed.
Connection::CallPtr Publication::start_call(Connection& connection) {
  const Lock lock(mutex_);
  PublishRequest request = request_;
  request.clock_ms = unix_ms();
  return maps_.empty() ? nullptr : connection.start_publish(*maps_[0], *maps_[1], request);
}

void Publication::on_published(const ConnectionPtr& connection) {
  const Lock lock(mutex_);
  if (maps_.empty()) {
    connection->call_async(Method::kWithdraw, encode(Target{request_.name}));
    return;
  }
  connection_ = connection;
  connection->count_publication(1);
  const auto again = [weak = weak_from_this()] {
    if (const auto self = weak.lock()) {
      self->republish_later();
    }
  };
  if (!connection->when_ended(this, again)) {
    republish_later();
  }
}

Task<> Publication::publish() {
  const Client::UseConnection make_call = [&](const ConnectionPtr& connection) -> Task<> {
    const Connection::CallPtr call = start_call(*connection);
    if (call) {
      co_await connection->finish(call, Connection::Pace::kSlow);
      on_published(connection);
    }
  };
  co_await route_.with_connection(make_call);
}

void Publication::republish_later() {
  if (!client_->is_freed()) {
    client_->spawn(republish(shared_from_this()));
  }
}

bool Publication::is_wanted() {
  const Lock lock(mutex_);
  return !maps_.empty() && !client_->is_freed();
}

// It tries until it succeeds, or until the publication or its client is freed. The pause is inside
// the try block, as even that can fail for want of memory.
Task<> Publication::republish(std::shared_ptr<Publication> self) {
  std::string last_cause;
  for (bool first = true; self->is_wanted(); first = false) {
    bool paused = first;
    try {
      if (!first) {
        co_await self->client_->pause_until(Clock::now() + std::chrono::seconds(1));
        paused = true;
      }
      co_await self->publish();
      co_return;
    } catch (const Failure& failure) {
      if (!paused) {
        throw;  // the group has been freed
      }
      attempt([&] { self->report_refusal(failure.what(), last_cause); }, set_error);
    } catch (const std::bad_alloc&) {
      log(ZAP_LOG_INFO, "a publication is out of memory, and tries on");
    }
  }
}

void Publication::report_refusal(const char* cause, std::string& last_cause) {
  if (is_wanted() && std::exchange(last_cause, cause) != cause) {
    client_->report_notice(
        fmt::format("'{}' is not being collected: {}; trying on", request_.name, cause));
  }
}

}  // namespace libzap::region

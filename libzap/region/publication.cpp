#include "libzap/region/publication.hpp"

#include <sys/mman.h>

#include "support/races.hpp"

namespace libzap::region {
namespace {

// The pages for a copy cost nothing until there is one.
Mapping new_desk(std::size_t capacity) {
  const std::size_t size = ControlBlock::kCopyAt + capacity;
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? throw system_failure("cannot allocate a publication")
                             : Mapping(start, size);
}

}  // namespace

Publication::Publication(Client& client, PublishRequest offer, Bytes buffer)
    : client_(client.shared_from_this()),
      offer_(std::move(offer)),
      buffer_(buffer),
      desk_(new_desk(buffer.size())) {
  expect_races(buffer_);
  expect_races({desk_.data(), desk_.size()});
  version_.pack(desk_.data() + ControlBlock::kLiveAt);
  maps_.reserve(2);
  maps_.emplace_back(new Map(address_of(desk_.data()), desk_.size(), kAllAccess));
  maps_.emplace_back(new Map(address_of(buffer.data()), buffer.size(), ZAP_ACCESS_READ));
}

Publication& Publication::open(Client& client, PublishRequest offer, Bytes buffer) {
  client.check_may_block();
  const auto publication = std::make_shared<Publication>(client, std::move(offer), buffer);
  publication->announce();
  return *(publication->handle_ = publication);
}

void Publication::free() {
  const auto last = std::move(handle_);
  const Lock lock(mutex_);
  const auto revoked = std::exchange(maps_, {});
  if (session_) {
    session_->forget(*this);
    std::exchange(session_, nullptr)->tell(Method::kWithdraw, encode(Target{offer_.name}));
  }
}

void Publication::begin() {
  version_.flags = Version::kUpdating;
  version_.pack(desk_.data() + ControlBlock::kLiveAt);
}

void Publication::commit(std::size_t length) {
  if (length > buffer_.size()) {
    throw Failure(ZAP_ERR_LOCAL_LEN, "{} bytes are more than the {} that were published", length,
                  buffer_.size());
  }
  const Bytes value = buffer_.first(length);
  version_ = {version_.generation + 1, length, checksum_of_value(value), unix_ms()};
  version_.pack(desk_.data() + ControlBlock::kLiveAt);
  const std::uint64_t asked =
      std::atomic_ref(*reinterpret_cast<std::uint64_t*>(desk_.data() + ControlBlock::kAskedAt))
          .load();
  if (asked != std::exchange(copied_for_, asked)) {
    copy_to(desk_.data() + ControlBlock::kCopyAt, value);
    std::atomic_thread_fence(std::memory_order_release);
    version_.pack(desk_.data() + ControlBlock::kCopiedAt);
  }
}

// One is on its way at a time. Without a connection none is needed, as an offer brings a pull.
void Publication::notify() {
  const Lock lock(mutex_);
  if (!session_ || ++notices_ > 1) {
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
  if (!session_->tell(Method::kNotify, encode(Target{offer_.name}), answered)) {
    notices_ = 0;
  }
}

void Publication::announce() {
  client_->persevere([&](const auto& session) {
    Lock lock(mutex_);
    if (maps_.empty()) {
      return;
    }
    const Session::CallHandle call = session->offer(*maps_[0], *maps_[1], offer_);
    lock.unlock();
    session->await(call);
    lock.lock();
    if (maps_.empty()) {
      session->tell(Method::kWithdraw, encode(Target{offer_.name}));
      return;
    }
    session_ = session;
    const auto again = [weak = weak_from_this()] {
      if (const auto self = weak.lock()) {
        self->announce_later();
      }
    };
    if (!session->when_ended(*this, again)) {
      announce_later();
    }
  });
}

void Publication::announce_later() {
  if (!client_->is_closed()) {
    client_->errands().add([self = shared_from_this()] { self->announce_again(); });
  }
}

// It never gives up, but lets the client's other errands have their turns.
void Publication::announce_again() noexcept {
  if (attempt([&] { announce(); }, set_error) == ZAP_ERR_OK) {
    refusal_.clear();
    return;
  }
  const auto try_later = [&] {
    if (const std::string cause = zap_last_error();
        !client_->is_closed() && std::exchange(refusal_, cause) != cause) {
      client_->notify(
          fmt::format("'{}' is not being collected: {}; trying on", offer_.name, cause));
    }
    client_->pause_until(Clock::now() + std::chrono::seconds(1));
    if (const Lock lock(mutex_); !maps_.empty()) {
      announce_later();
    }
  };
  attempt(try_later, set_error);
}

}  // namespace libzap::region

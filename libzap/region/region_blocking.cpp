// The operations that wait, on memory that the caller has not mapped.
#include <array>

#include "libzap/region/region.hpp"

namespace libzap::region {

struct Region::Outcome {
  static void record(zap_err_t status, void* context) {
    Outcome& outcome = *static_cast<Outcome*>(context);
    outcome.status = status;
    if (status != ZAP_ERR_OK) {
      keep_cause(outcome.cause, zap_last_error());
    }
    const std::shared_ptr<Region> waiter = std::move(outcome.region);
    outcome.due = false;  // and now it may be gone
    if (waiter) {
      waiter->signal_.notify();
    }
  }

  void start(Region& on, Transfer transfer) {
    region = on.shared_from_this();
    transfer.done = record;
    transfer.context = this;
    due = true;
    if (const zap_err_t refusal = attempt([&] { on.start(transfer); }, set_error);
        refusal != ZAP_ERR_OK) {
      record(refusal, this);
    }
  }

  void check() const {
    if (status != ZAP_ERR_OK) {
      throw Failure(status, "{}", cause);
    }
  }

  std::shared_ptr<Region> region;
  std::atomic<bool> due = false;
  zap_err_t status = ZAP_ERR_OK;
  std::string cause;
};

void Region::await(const Outcome& outcome) {
  signal_.wait(client_->group(), client_->poll(), kNever, [&] { return !outcome.due; });
}

// A copy costs far less than an adapter's registration. False if another thread has the buffer.
bool Region::move_small(zap_op_kind kind, std::uint64_t offset, Bytes memory) {
  constexpr std::size_t kBounceSize = 16 * kKiB;
  const Lock lock(bounce_mutex_, std::try_to_lock);
  if (!lock || memory.size() > kBounceSize) {
    return false;
  }
  if (!bounce_) {
    bounce_ = std::make_unique<MappedBuffer>(kBounceSize);
  }
  unsigned char* copy = pointer_to(bounce_->map().address());
  if (kind == ZAP_OP_WRITE) {
    copy_to(copy, memory);
  }
  Outcome outcome;
  outcome.start(*this, {kind, offset, memory.size(), &bounce_->map(), copy});
  await(outcome);
  outcome.check();
  if (kind == ZAP_OP_READ) {
    copy_to(pointer_to(address_of(memory.data())), {copy, memory.size()});
  }
  return true;
}

// Each piece has a map of its own, so that an adapter locks only a few MiB at a time.
void Region::move(zap_op_kind kind, std::uint64_t offset, Bytes memory) {
  struct Piece : Outcome {
    MapReference map;
  };
  client_->check_may_block();
  check({kind, offset, memory.size()});
  if (move_small(kind, offset, memory)) {
    return;
  }
  Lock lock(mutex_);
  const std::uint64_t losses = history_.losses();
  lock.unlock();
  std::array<Piece, 4> window;
  const auto send_all = [&] {
    for (std::size_t done = 0; done < memory.size(); done += kMiB) {
      Piece& piece = window[done / kMiB % window.size()];
      await(piece);
      piece.check();
      const Bytes part = memory.subspan(done, std::min(kMiB, memory.size() - done));
      piece.map.reset(new Map(address_of(part.data()), part.size(), ZAP_ACCESS_NONE));
      piece.start(*this, {kind, offset + done, part.size(), piece.map.get(), part.data()});
    }
  };
  Outcome sending;
  Outcome::record(attempt(send_all, set_error), &sending);
  for (const Piece& piece : window) {
    await(piece);
  }
  sending.check();
  for (const Piece& piece : window) {
    piece.check();
  }
  lock.lock();
  history_.check_since(target_.name, losses);
}

std::uint64_t Region::atomic(std::uint64_t offset, zap_atomic terms) {
  client_->check_may_block();
  Outcome outcome;
  outcome.start(*this, {ZAP_OP_ATOMIC, offset, sizeof terms.previous, nullptr, nullptr, &terms});
  await(outcome);
  outcome.check();
  return terms.previous;
}

}  // namespace libzap::region

#include "libzap/region/transfer.hpp"

#include <array>

#include "support/async/completion.hpp"
#include "support/owned.hpp"

namespace libzap::region {
namespace {

constexpr std::size_t kBounceSize = 16 * kKiB;

void start(RemoteMemory& remote, Operation operation, Completion& completion) {
  completion.start([&](Completion* context) {
    operation.done = Completion::on_done;
    operation.context = context;
    return attempt([&] { remote.start(operation); }, set_error);
  });
}

void give_back(BounceBuffer* buffer) { buffer->in_use = false; }

// Each piece has a map of its own, so that an adapter locks only a few MiB at a time.
Task<> transfer_in_pieces(RemoteMemory& remote, zap_op_kind kind, std::uint64_t offset,
                          Bytes local) {
  struct Piece {
    Completion completion;
    MapReference map;
  };
  const std::uint64_t losses = remote.losses();
  std::array<Piece, 4> window;
  std::exception_ptr failure;
  try {
    for (std::size_t done = 0; done < local.size(); done += kMiB) {
      Piece& piece = window[done / kMiB % window.size()];
      co_await piece.completion.wait();
      piece.completion.check();
      const Bytes part = local.subspan(done, std::min(kMiB, local.size() - done));
      piece.map.reset(new Map(address_of(part.data()), part.size(), ZAP_ACCESS_NONE));
      start(remote, {kind, offset + done, part.size(), piece.map.get(), part.data()},
            piece.completion);
    }
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  for (Piece& piece : window) {
    co_await piece.completion.wait();
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
  for (const Piece& piece : window) {
    piece.completion.check();
  }
  remote.check_no_loss_since(losses);
}

}  // namespace

Task<> transfer(RemoteMemory& remote, zap_op_kind kind, std::uint64_t offset, Bytes local) {
  remote.check({kind, offset, local.size()});
  if (local.size() > kBounceSize || remote.bounce_buffer().in_use.exchange(true)) {
    co_await transfer_in_pieces(remote, kind, offset, local);
    co_return;
  }
  const Owned<BounceBuffer, give_back> bounce(&remote.bounce_buffer());
  if (!bounce->memory) {
    bounce->memory = std::make_unique<MappedBuffer>(kBounceSize);
  }
  Map& map = bounce->memory->map();
  unsigned char* copy = pointer_to(map.address());
  if (kind == ZAP_OP_WRITE) {
    copy_to(copy, local);
  }
  Completion completion;
  start(remote, {kind, offset, local.size(), &map, copy}, completion);
  co_await completion.wait();
  completion.check();
  if (kind == ZAP_OP_READ) {
    copy_to(pointer_to(address_of(local.data())), {copy, local.size()});
  }
}

Task<std::uint64_t> atomic_on(RemoteMemory& remote, std::uint64_t offset,
                              const zap_atomic& change) {
  zap_atomic atomic = change;
  Completion completion;
  start(remote, {ZAP_OP_ATOMIC, offset, sizeof atomic.previous, nullptr, nullptr, &atomic},
        completion);
  co_await completion.wait();
  completion.check();
  co_return atomic.previous;
}

}  // namespace libzap::region

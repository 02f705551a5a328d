#include "test/fuzz/rig.hpp"

#include <sys/eventfd.h>

#include "libzap/core/plugin/transport.hpp"
#include "transports/stream/table.hpp"

namespace libzap::fuzz {
namespace {

using stream::Frame;
using enum stream::FrameType;

Rig::Wire* the_wire;

class FuzzedPipe : public stream::Pipe {
 public:
  explicit FuzzedPipe(zap_link_t link) { watch(link, wire_.bell.get(), ZAP_TP_READABLE); }

  unsigned ready(int /*fd*/, unsigned events) override {
    eventfd_t rings = 0;
    eventfd_read(wire_.bell.get(), &rings);
    return events | (wire_.room > 0 ? unsigned{ZAP_TP_WRITABLE} : 0U);
  }

  std::optional<std::size_t> read(std::span<iovec> parts) override {
    const Bytes rest = Bytes(wire_.incoming).subspan(wire_.taken);
    const std::size_t count = std::min({rest.size(), parts[0].iov_len, wire_.step});
    copy_to(static_cast<unsigned char*>(parts[0].iov_base), rest.first(count));
    wire_.taken += count;
    wire_.step = SIZE_MAX;
    return count == 0 && wire_.ended ? std::nullopt : std::optional(count);
  }

  std::size_t write(std::span<iovec> parts) override {
    const std::size_t before = wire_.outgoing.size();
    for (const iovec& part : parts) {
      const Bytes bytes = bytes_at(part.iov_base, std::min(part.iov_len, wire_.room));
      wire_.outgoing.insert(wire_.outgoing.end(), bytes.begin(), bytes.end());
      wire_.room -= bytes.size();
    }
    return wire_.outgoing.size() - before;
  }

  void want(bool read, bool /*write*/) override {
    if (read && wire_.taken < wire_.incoming.size()) {
      eventfd_write(wire_.bell.get(), 1);
    }
  }

  std::size_t finish_output() override { return 0; }

 private:
  Rig::Wire& wire_ = *the_wire;
};

class OnePeer : public LinkHandler {
 public:
  using LinkHandler::LinkHandler;

  unsigned transmit(zap_op* /*ops*/) override {
    if (!std::exchange(arrived_, true)) {
      add_incoming_peer(link(), [](zap_link_t peer) {
        return std::make_unique<stream::Connection>(peer, std::make_unique<FuzzedPipe>(peer));
      });
    }
    return 0;
  }

  unsigned progress(int /*fd*/, unsigned /*events*/) override { return 0; }
  void stop() override {}

 private:
  bool arrived_ = false;
};

template <typename T>
auto make_on(zap_link_t link, const sockaddr* /*address*/, socklen_t /*len*/) {
  return std::make_unique<T>(link);
}

zap_t fuzzed_transport() {
  static const zap_transport table = [] {
    auto made = stream::table_for<make_on<OnePeer>, make_on<FuzzedPipe>>("fuzzed", 0);
    made.arm = nullptr;
    return made;
  }();
  static Transport transport(table);
  return &transport;
}

}  // namespace

Rig::Rig(bool active, zap_cb_fn_t callback, void* context) {
  wire_.bell = Fd(eventfd(0, EFD_NONBLOCK));
  the_wire = &wire_;
  zap_group_options options{};
  options.size = sizeof options;
  options.queue_max = kMiB;
  options.queue_depth = 8;
  options.passive = 1;
  promise(zap_group_new(&group_, &options) == ZAP_ERR_OK, "the rig has a group");
  promise(zap_group_new_ep(&first_, group_, fuzzed_transport(), callback) == ZAP_ERR_OK,
          "the rig has an endpoint");
  zap_set_ucontext(first_, context);
  sockaddr nowhere{AF_INET, {}};
  promise((active ? zap_connect(first_, &nowhere, sizeof nowhere, nullptr, 0)
                  : zap_listen(first_, &nowhere, sizeof nowhere)) == ZAP_ERR_OK,
          "the rig starts");
  settle();
}

Rig::~Rig() {
  zap_group_free(group_);
  zap_free(first_);
}

void Rig::settle() {
  eventfd_write(wire_.bell.get(), 1);
  for (int turns = 0; zap_group_progress(group_, 0) == ZAP_ERR_OK; ++turns) {
    promise(turns < 10'000, "it does not spin");
  }
  parse_output();
}

void Rig::parse_output() {
  Bytes rest = wire_.outgoing;
  try {
    for (std::optional<Frame> frame; (frame = stream::decode(rest)).has_value() &&
                                     load_be<std::uint32_t>(rest, 4) <= rest.size();
         rest = rest.subspan(load_be<std::uint32_t>(rest, 4))) {
      if (frame->type == kRendezvous) {
        shares_.push_back(*frame);
      } else if (frame->type == kReadRequest || frame->type == kWriteRequest) {
        last_request_ = *frame;
      }
    }
  } catch (const Failure&) {
    promise(false, "all that it sends is well formed");
  }
  wire_.outgoing.erase(wire_.outgoing.begin(), wire_.outgoing.end() - std::ssize(rest));
}

void Rig::send(Bytes bytes) {
  wire_.incoming.insert(wire_.incoming.end(), bytes.begin(), bytes.end());
  settle();
}

void Rig::send(const Frame& frame, Bytes body) {
  Octets bytes(head_size(frame.type) +
               std::max<std::size_t>(frame.payload + frame.trailer, body.size()));
  encode(frame, bytes);
  copy_to(bytes.data() + head_size(frame.type), body);
  send(bytes);
}

// Keys, addresses and xids could not be guessed, so it starts from those that it has been sent.
Frame Rig::any_frame(Input& input) const {
  const auto length = [&] {
    return input.ConsumeBool() ? small_or_any<std::uint16_t>(input)
                               : static_cast<std::uint16_t>(last_request_.length);
  };
  Frame frame{.type = input.PickValueInArray({kConnect, kSend, kRendezvous, kReadRequest,
                                              kReadResponse, kWriteRequest, kWriteResponse,
                                              kAccepted, kRejected, kAcknowledged, kWideRendezvous,
                                              kAddRequest, kSwapRequest, kAtomicResponse})};
  if (!shares_.empty()) {
    const Frame& share = shares_[input.ConsumeIntegral<std::uint8_t>() % shares_.size()];
    frame.key = share.key;
    frame.address = share.address;
  }
  frame.key += input.ConsumeIntegral<std::uint8_t>() / 250;
  frame.address += small_or_any<std::uint64_t>(input);
  frame.xid = last_request_.xid - small_or_any<std::uint32_t>(input);
  frame.status = small_or_any<std::uint16_t>(input);
  frame.access = small_or_any<std::uint32_t>(input);
  frame.length = input.ConsumeBool() ? small_or_any<std::uint64_t>(input)
                                     : input.ConsumeIntegral<std::uint16_t>();
  frame.payload = length();
  frame.trailer = input.ConsumeIntegral<std::uint8_t>() / 200;
  return frame;
}

void Rig::misbehave(Input& input) {
  switch (input.ConsumeIntegral<std::uint8_t>() % 8) {
    case 0:
      send(input.ConsumeBytes<unsigned char>(input.ConsumeIntegral<std::uint8_t>()));
      break;
    case 1:
      wire_.step = input.ConsumeIntegral<std::uint8_t>();
      break;
    case 2:
      wire_.room = input.ConsumeBool() ? SIZE_MAX : input.ConsumeIntegral<std::uint8_t>();
      settle();
      break;
    case 3:
      wire_.ended = input.ConsumeIntegral<std::uint8_t>() == 0xff;
      settle();
      break;
    default:
      send(any_frame(input));
  }
}

}  // namespace libzap::fuzz

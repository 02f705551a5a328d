// Both halves of an RPC connection, against a peer that sends any message at any time.
#include <zap/rpc.h>

#include <deque>

#include "libzap/rpc/wire.hpp"
#include "test/fuzz/rig.hpp"

namespace libzap::fuzz {
namespace {

constexpr std::size_t kFuzzedWindow = 8;

Bytes large_payload() {
  static const Octets payload(rpc::kLongestInline + 1);
  return payload;
}

struct Service : Immovable {
  ~Service() {
    promise(open_calls == 0, "each call ends once");
    while (!deferred.empty()) {
      answer_one();
    }
    zap_rpc_free(rpc);
  }

  static void on_request(zap_ep_t ep, zap_event_t event) {
    Service& self = *static_cast<Service*>(zap_get_ucontext(ep));
    const auto echo = [](zap_rpc_request_t request, const void* data, std::size_t len, void*) {
      zap_rpc_reply(request, data, len);
    };
    const auto defer = [](zap_rpc_request_t request, const void*, std::size_t, void* service) {
      static_cast<Service*>(service)->deferred.push_back(request);
    };
    const auto on_event = [](zap_ep_t /*ep*/, zap_event_t other) { zap_unmap(other->map); };
    const std::array<zap_rpc_method, 2> methods{{{1, echo, nullptr}, {2, defer, &self}}};
    const zap_rpc_options options{sizeof options, nullptr,  methods.data(), methods.size(),
                                  kFuzzedWindow,  on_event, nullptr,        100'000};
    if (zap_rpc_accept(&self.rpc, event, &options) != ZAP_ERR_OK) {
      zap_reject(ep, nullptr, 0);
    }
  }

  void answer_one() {
    zap_rpc_reply(deferred.front(), large_payload().data(), large_payload().size());
    deferred.pop_front();
  }

  void call(bool large, bool cancel) {
    const auto on_end = [](zap_rpc_call_t, const zap_rpc_result* result, void* service) {
      Service& self = *static_cast<Service*>(service);
      --self.open_calls;
      const Bytes reply = bytes_at(result->data, result->len);
      self.last_reply.assign(reply.begin(), reply.end());
      promise(result->outcome == ZAP_RPC_REPLIED || result->error != nullptr, "it has a cause");
    };
    zap_rpc_call_t made = nullptr;
    if (zap_rpc_call(&made, rpc, 1, large_payload().data(), large ? large_payload().size() : 1,
                     60'000) == ZAP_ERR_OK) {
      open_calls += zap_rpc_then(made, on_end, this) ? 1 : 0;
      if (cancel) {
        zap_rpc_cancel(made);
      }
      zap_rpc_call_free(made);
    }
  }

  zap_rpc_t rpc = nullptr;
  std::deque<zap_rpc_request_t> deferred;
  Octets last_reply;
  int open_calls = 0;
};

void send_message(Rig& rig, Input& input) {
  using enum stream::FrameType;
  const auto header = encode(
      rpc::Header{rpc::Kind{small_or_any<std::uint8_t>(input)}, small_or_any<std::uint16_t>(input),
                  small_or_any<std::uint32_t>(input), small_or_any<std::uint32_t>(input)});
  Octets message = input.ConsumeBytes<unsigned char>(small_or_any<std::uint8_t>(input));
  if (input.ConsumeIntegral<std::uint8_t>() != 0xff) {
    message.insert(message.begin(), header.begin(), header.end());
  }
  rig.send({.type = input.ConsumeBool() ? kSend : kRendezvous,
            .access = small_or_any<std::uint32_t>(input),
            .length = small_or_any<std::uint32_t>(input),
            .payload = static_cast<std::uint32_t>(message.size())},
           message);
}

}  // namespace

void calls(Input& input) {
  Service service;
  Rig rig(false, Service::on_request, &service);
  auto greeting = rpc::encode_greeting(kFuzzedWindow);
  if (const std::size_t at = input.ConsumeIntegral<std::uint8_t>(); at < greeting.size()) {
    greeting[at] = input.ConsumeIntegral<unsigned char>();
  }
  rig.send(encode_greeting(stream::FrameType::kConnect, greeting, 0));
  rig.send({.type = stream::FrameType::kAcknowledged});
  while (input.remaining_bytes() > 0 && service.rpc != nullptr &&
         zap_ep_connected(zap_rpc_ep(service.rpc)) != 0) {
    const auto choice = input.ConsumeIntegral<std::uint8_t>();
    if (choice < 128) {
      send_message(rig, input);
    } else if (choice < 192) {
      rig.misbehave(input);
    } else if (choice < 224 && !service.deferred.empty()) {
      service.answer_one();
    } else {
      service.call(choice % 2 == 1, choice % 8 > 5);
    }
    rig.settle();
  }
}

}  // namespace libzap::fuzz

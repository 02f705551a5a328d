// Limits, errors and misbehaving peers, on one transport.
#include <future>
#include <thread>

#include "test/harness/hex.hpp"
#include "test/programs/programs.hpp"
#include "test/rpc/fixture.hpp"

namespace libzap::test {
namespace {

constexpr const char* kAnyPort = "sock:127.0.0.1:0";

std::string greeting(unsigned window) { return from_hex("89 7a727063 01") + be(window, 2); }

std::string header(unsigned kind, unsigned slot, unsigned serial, unsigned word) {
  return be(kind, 1) + be(0, 1) + be(slot, 2) + be(serial, 4) + be(word, 4) + be(0, 4);
}

zap_err_t status_of(const std::function<void()>& body) {
  try {
    body();
    return ZAP_ERR_OK;
  } catch (const Error& error) {
    return error.status();
  }
}

TEST(Rpc, AFailureCarriesItsCodeAndCause) {
  TestServer server(kAnyPort);
  const RpcClient client(server.address());
  const auto expect = [](auto future, std::int32_t code, const std::string& cause) {
    const CallError error = failure_of(std::move(future));
    EXPECT_EQ(error.code(), code);
    EXPECT_THAT(error.what(), HasSubstr(cause));
  };
  expect(client.call(kThrows, 7), 7, "as asked");
  expect(client.call(kThrows, 0), ZAP_RPC_THREW, "out of cheese");
  expect(client.call(Method<Nothing, int>{77}, {}), ZAP_RPC_NO_METHOD, "no method 77");
  expect(client.call(Method<std::string, int>{77}, noise(1 << 20)), ZAP_RPC_NO_METHOD,
         "no method 77");
  expect(client.call(Method<char, int>{kPlusOne.number}, 'x'), ZAP_RPC_BAD_PAYLOAD, "has 1 bytes");
  expect(client.call(Method<int, char>{kPlusOne.number}, 1), ZAP_RPC_BAD_PAYLOAD, "has 4 bytes");
  expect(client.call(kNoise, ZAP_RPC_MAX_PAYLOAD + 1, kPatience), ZAP_RPC_BAD_PAYLOAD,
         "limit of 64 MiB");
  EXPECT_EQ(status_of([&] { client.call(kEcho, std::string(ZAP_RPC_MAX_PAYLOAD + 1, 0)); }),
            ZAP_ERR_LOCAL_LEN);
  auto dropped = client.call(kHeld, 0, kPatience);
  server.next_held();
  expect(std::move(dropped), ZAP_RPC_THREW, "dropped the call");
  expect(client.call(kHeld, 0, 20ms), 0, "method 3 got no answer within 20 ms");
}

TEST(Rpc, AFullWindowIsReportedAndAServerIsNeverSentMoreThanItsOwn) {
  TestServer server(kAnyPort, 2);
  const RpcClient client(server.address(), {.window = 5});
  std::deque<Future<int>> calls;
  while (calls.size() < 5) {
    calls.push_back(client.call(kHeld, 0, kPatience));
  }
  EXPECT_EQ(status_of([&] { client.call(kHeld, 0); }), ZAP_ERR_BUSY);
  EXPECT_THAT(zap_last_error(), HasSubstr("window of 5 calls is full"));
  for (int answer = 0; !calls.empty(); calls.pop_front(), ++answer) {
    wait_for([&] { return server.held() == std::min<std::size_t>(calls.size(), 2); },
             "a full window");
    server.next_held().second.send(answer);
    EXPECT_EQ(calls.front().get(), answer);
  }
}

TEST(Rpc, LargeRequestsFillTheWindowByTheirBytes) {
  const TestServer server(kAnyPort);
  const Group group({.queue_max = 1 << 20, .passive = 1});
  const RpcClient client(server.address(), {group});
  auto first = client.call(kEcho, noise(2 << 20), kPatience);
  EXPECT_EQ(status_of([&] { client.call(kEcho, noise(100'000)); }), ZAP_ERR_BUSY);
  EXPECT_EQ(first.get().size(), 2U << 20);
  EXPECT_EQ(client.call(kEcho, noise(100'000), kPatience).get().size(), 100'000U);
}

TEST(Rpc, SmallerRequestsFillItBeforeTheyCanOverrunTheCap) {
  const TestServer server(kAnyPort);
  const Group group({.queue_max = 1 << 20, .passive = 1});
  const RpcClient client(server.address(), {group});
  for (int round = 0; round < 2; ++round) {  // before it has connected, and after
    Stream<int> calls(group);
    const auto add = [&] {
      calls.add(client.call(Method<std::string, int>{77}, noise(60'000), kPatience));
    };
    while (calls.size() < 32 && status_of(add) == ZAP_ERR_OK) {
    }
    EXPECT_EQ(calls.size(), 8U);
    while (auto done = calls.next()) {
      EXPECT_EQ(failure_of(std::move(done->future)).code(), ZAP_RPC_NO_METHOD);
    }
  }
}

TEST(Rpc, LateRepliesThatAreLeftUnreadAreBounded) {
  const Setting cap("ZAP_QUEUE_MAX", "100000");
  TestServer server(kAnyPort);
  Peer script("sock");
  must(script.connect(server.address(), greeting(8)));
  script.next(ZAP_EVENT_CONNECTED);
  for (unsigned slot = 0; slot < 5; ++slot) {
    must(script.send(header(1, slot, 9, kHeldText.number) + native(0U)));
  }
  for (int count = 0; count < 5; ++count) {
    Reply<std::string> reply = server.next_held_text(5 - count);
    EXPECT_EQ(status_of([&] { reply.send(noise(100'000)); }),
              count < 4 ? ZAP_ERR_OK : ZAP_ERR_BUSY);
  }
  EXPECT_THAT(script.skip_to(ZAP_EVENT_RECV_COMPLETE).data, HasSubstr("replies unread"));
}

TEST(Rpc, AnAnswerAfterTheDeadlineIsLateEvenIfNoAlarmCouldRingFirst) {
  for (const unsigned passive : {0U, 1U}) {
    const Group group({.passive = passive});
    Service service;
    service.on(kPlusOne, [](int ms) {
      std::this_thread::sleep_for(ms * 1ms);
      return ms + 1;
    });
    const RpcServer server(kAnyPort, std::move(service), {group});
    const RpcClient client(server.address(), {group});
    for (int count = 0; count < 20; ++count) {
      EXPECT_EQ(client.call(kPlusOne, 0, kPatience).get(), 1);
      EXPECT_EQ(failure_of(client.call(kPlusOne, 2, 1ms)).outcome(), ZAP_RPC_TIMED_OUT);
    }
    EXPECT_EQ(failure_of(client.call(kPlusOne, 0, 0ms)).outcome(), ZAP_RPC_TIMED_OUT);
  }
}

TEST(Rpc, RepliesOfEverySizeOutliveTheirServer) {
  for (const std::size_t size : {1000, 100'000, 8 << 20}) {
    auto server = std::make_unique<TestServer>(kAnyPort);
    const RpcClient client(server->address());
    auto call = client.call(kHeldText, 0, kPatience);
    server->next_held_text(1).send(noise(size));
    server.reset();
    EXPECT_TRUE(call.get() == noise(size));
  }
}

TEST(Rpc, AServerSharesAMapOnTheConnectionThatCarriesTheCalls) {
  struct Side {
    Memory memory{noise(8)};
    std::promise<zap_err_t> read;
  } owner, reader;
  std::fill_n(reader.memory.data(), 8, 0);
  const auto offer = [](zap_ep_t ep, zap_event_t event) {
    if (event->type == ZAP_EVENT_CONNECTED) {
      EXPECT_EQ(zap_rpc_share(zap_rpc_of_ep(ep),
                              static_cast<Side*>(zap_get_ucontext(ep))->memory.map(), "hi", 2),
                ZAP_ERR_OK);
    }
  };
  const auto fetch = [](zap_ep_t ep, zap_event_t event) {
    Side& side = *static_cast<Side*>(zap_get_ucontext(ep));
    if (event->type == ZAP_EVENT_RENDEZVOUS) {
      EXPECT_EQ(std::string(event->data, event->data + event->data_len), "hi");
      EXPECT_EQ((Remote{ep, {event->map, zap_unmap}}.read(side.memory)), ZAP_ERR_OK);
    } else if (event->type == ZAP_EVENT_READ_COMPLETE) {
      side.read.set_value(event->status);
    }
  };
  const zap_rpc_options serving{.size = sizeof serving, .on_event = offer, .context = &owner};
  const zap_rpc_options calling{.size = sizeof calling, .on_event = fetch, .context = &reader};
  zap_rpc_server_t server = nullptr;
  zap_rpc_t rpc = nullptr;
  must(zap_rpc_listen(&server, kAnyPort, &serving));
  must(zap_rpc_connect(&rpc, zap_ep_local_addr(zap_rpc_server_ep(server)), &calling));
  EXPECT_EQ(reader.read.get_future().wait_for(kPatience), std::future_status::ready);
  zap_rpc_free(rpc);
  zap_rpc_server_free(server);
  EXPECT_EQ(reader.memory.view(), owner.memory.view());
}

TEST(Rpc, NoHandlerStartsWhileTooManyRepliesAreUnread) {
  const Setting cap("ZAP_QUEUE_MAX", "1MiB");
  const TestServer server(kAnyPort);
  Peer script("sock");
  must(script.connect(server.address(), greeting(8)));
  EXPECT_EQ(script.next(ZAP_EVENT_CONNECTED).data, greeting(256));
  must(script.send(header(1, 0, 9, kNoise.number) + native(std::size_t{1} << 20)));
  must(script.send(header(1, 1, 9, kPlusOne.number) + native(1U)));
  const Event reply = script.skip_to(ZAP_EVENT_RENDEZVOUS);
  EXPECT_EQ(reply.data, header(2, 0, 9, 0));
  const Memory landing(1 << 20);
  must(Remote{script.ep(), reply.map}.read(landing));
  while (script.next().type != ZAP_EVENT_READ_COMPLETE) {
  }
  EXPECT_TRUE(landing.view() == noise(1 << 20));
  EXPECT_EQ(script.waiting(), 0U);
  must(script.send(header(5, 0, 9, 0)));
  EXPECT_EQ(script.skip_to(ZAP_EVENT_RECV_COMPLETE).data, header(2, 1, 9, 0) + native(2U));
}

TEST(Rpc, APeerThatBreaksTheProtocolLosesOnlyItsOwnConnection) {
  TestServer server(kAnyPort, 4);
  const RpcClient bystander(server.address());
  const std::string held = header(1, 0, 1, kHeld.number) + native(0U);
  const Memory huge(ZAP_RPC_MAX_PAYLOAD + 1);
  const Memory unreadable(100, ZAP_ACCESS_WRITE);
  const auto expect_dropped = [&](const std::function<zap_err_t(Peer&)>& misbehave) {
    Peer script("sock");
    must(script.connect(server.address(), greeting(8)));
    script.next(ZAP_EVENT_CONNECTED);
    must(misbehave(script));
    script.skip_to(ZAP_EVENT_DISCONNECTED);
  };
  for (const std::string& message :
       {std::string("short"), header(9, 0, 0, 0), header(6, 0, 0, 0), held.substr(0, 15) + "!",
        header(1, 4, 0, 1), header(2, 0, 0, 0), header(5, 0, 0, 0), held + noise(65537)}) {
    expect_dropped([&](Peer& script) { return script.send(message); });
  }
  expect_dropped([&](Peer& script) { return must(script.send(held)), script.send(held); });
  for (const Memory* parcel : {&huge, &unreadable}) {
    expect_dropped(
        [&](Peer& script) { return zap_share(script.ep(), parcel->map(), held.data(), 16); });
  }
  EXPECT_EQ(bystander.call(kPlusOne, 1, kPatience).get(), 2);
}

TEST(Rpc, TheWrongKindOfPeerIsNamed) {
  const auto cause = [](const std::string& address) -> std::string {
    try {
      RpcClient(address).wait_connected();
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  };
  const std::string closed = Listener(kAnyPort).address();
  EXPECT_THAT(cause(closed), HasSubstr("Connection refused"));
  EXPECT_THAT(cause("sock:nowhere"), HasSubstr("malformed address"));
  const libzap::Listener plain(kAnyPort);
  EXPECT_THAT(cause(plain.address()), HasSubstr("a zap server, but not of RPC"));
  const TestServer server(kAnyPort);
  expect_failure({"zapd", "-m", "reader", "-x", server.address()}, 4, "this is a zap RPC service");
}

TEST(Rpc, AHandlerCanCallItsCallerBack) {
  const auto twice = [](zap_rpc_request_t request, const void* data, std::size_t length, void*) {
    const std::string text(static_cast<const char*>(data), length);
    zap_rpc_reply(request, (text + text).data(), 2 * length);
  };
  const auto ask_back = [](zap_rpc_request_t request, const void* data, std::size_t length, void*) {
    zap_rpc_call_t call = nullptr;
    ASSERT_EQ(zap_rpc_call(&call, zap_rpc_of_request(request), 2, data, length, 600'000),
              ZAP_ERR_OK);
    const zap_rpc_result* result = nullptr;
    EXPECT_EQ(zap_rpc_wait(call, -1, &result), ZAP_ERR_BUSY);
    zap_rpc_then(
        call,
        [](zap_rpc_call_t, const zap_rpc_result* answer, void* first) {
          zap_rpc_reply(static_cast<zap_rpc_request_t>(first), answer->data, answer->len);
        },
        request);
    zap_rpc_call_free(call);
  };
  const std::array<zap_rpc_method, 2> methods{{{2, twice, nullptr}, {1, ask_back, nullptr}}};
  const zap_rpc_options options{
      .size = sizeof options, .methods = methods.data(), .method_count = 2};
  zap_rpc_server_t server = nullptr;
  zap_rpc_t rpc = nullptr;
  zap_rpc_call_t call = nullptr;
  const zap_rpc_result* result = nullptr;
  must(zap_rpc_listen(&server, kAnyPort, &options));
  must(zap_rpc_connect(&rpc, zap_ep_local_addr(zap_rpc_server_ep(server)), &options));
  must(zap_rpc_call(&call, rpc, 1, "ab", 2, 600'000));
  must(zap_rpc_wait(call, -1, &result));
  EXPECT_EQ(zap_send(zap_rpc_ep(rpc), nullptr, 0), ZAP_ERR_ENDPOINT);
  zap_rpc_free(rpc);
  zap_rpc_server_free(server);
  EXPECT_EQ(std::string(static_cast<const char*>(result->data), result->len), "abab");
  zap_rpc_call_free(call);
}

TEST(Rpc, AStreamHandsBackWhicheverCallEndsNext) {
  const TestServer server(kAnyPort);
  for (const bool passive : {false, true}) {
    const Group group({.passive = passive ? 1U : 0U});
    const RpcClient first(server.address(), {group});
    const RpcClient second(server.address(), {group});
    zap_rpc_stream_t stream = nullptr;
    must(zap_rpc_stream_new(&stream, group.get()));
    int argument = 0;
    const auto add = [&](const RpcClient& client, std::uint32_t method) {
      zap_rpc_call_t call = nullptr;
      must(zap_rpc_call(&call, client.get(), method, &argument, sizeof argument, 600'000));
      must(zap_rpc_stream_add(stream, call, &argument));
      return call;
    };
    const auto next = [&] {
      zap_rpc_call_t call = nullptr;
      void* context = nullptr;
      must(zap_rpc_stream_next(stream, -1, &call, &context));
      EXPECT_EQ(context, call == nullptr ? nullptr : &argument);
      zap_rpc_call_free(call);
      return call;
    };
    zap_rpc_call_t slow = add(first, kHeld.number);
    zap_rpc_call_t quick = add(second, kPlusOne.number);
    EXPECT_EQ(zap_rpc_stream_add(stream, slow, nullptr), ZAP_ERR_PARAMETER);
    EXPECT_TRUE(zap_rpc_then(
        slow,
        [](zap_rpc_call_t, const zap_rpc_result*, void* seen) { *static_cast<int*>(seen) = 1; },
        &argument));
    EXPECT_EQ(next(), quick);
    EXPECT_EQ(zap_rpc_stream_next(stream, 5, &quick, nullptr), ZAP_ERR_TIMEOUT);
    EXPECT_TRUE(zap_rpc_cancel(slow));
    EXPECT_EQ(next(), slow);
    EXPECT_EQ(argument, 1);
    EXPECT_EQ(next(), nullptr);
    add(first, kHeld.number);
    zap_rpc_stream_free(stream);
  }
}

TEST(Rpc, BadOptionsAreNamed) {
  zap_rpc_server_t server = nullptr;
  const auto refusal = [&](const zap_rpc_options& options) {
    EXPECT_EQ(zap_rpc_listen(&server, kAnyPort, &options), ZAP_ERR_PARAMETER);
    return std::string(zap_last_error());
  };
  const zap_rpc_method method{3, [](zap_rpc_request_t, const void*, std::size_t, void*) {},
                              nullptr};
  const std::array twice{method, method};
  constexpr std::size_t kSize = sizeof(zap_rpc_options);
  EXPECT_THAT(refusal({}), HasSubstr("size must be set"));
  EXPECT_THAT(refusal({.size = kSize, .window = 1025}), HasSubstr("at most 1024"));
  EXPECT_THAT(refusal({.size = kSize, .methods = twice.data(), .method_count = 2}),
              HasSubstr("method 3"));
}

}  // namespace
}  // namespace libzap::test

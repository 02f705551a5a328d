// The endpoints, maps and futures of zap.hpp.
#include "test/rpc/fixture.hpp"

namespace libzap::test {
namespace {

template <typename... T>
constexpr bool kMoveOnly = ((std::is_nothrow_move_constructible_v<T> &&
                             std::is_move_assignable_v<T> && !std::is_copy_constructible_v<T>) &&
                            ...);
static_assert(kMoveOnly<Endpoint, libzap::Listener, Map, RemoteMap, Group, Future<int>, RpcClient,
                        RpcServer, Reply<int>>);

std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

TEST(Cxx, EndpointsMoveMessagesAndMemoryInEitherKindOfGroup) {
  for (const unsigned passive : {0U, 1U}) {
    const Group group({.passive = passive});
    libzap::Listener listener("shm:localhost:0", group);
    Endpoint client = Endpoint::connect(listener.address(), group).get();
    auto server = std::make_unique<Endpoint>(listener.accept().get());
    const Map region = Map::allocate(64, Access::kReadWrite);
    server->share(region, bytes_of("here"));
    Message share = client.receive().get();
    EXPECT_TRUE(std::ranges::equal(share.data, bytes_of("here")));
    const RemoteMap remote =
        std::move(share.map).value();  // NOLINT(bugprone-unchecked-optional-access)

    std::array<std::uint64_t, 2> words{40, 0};
    const Map local(std::as_writable_bytes(std::span(words)));
    client.write(remote, 8, local, local.bytes().first(8));
    EXPECT_EQ(client.fetch_add(remote, 8, 1).get(), 40U);
    EXPECT_EQ(client.compare_swap(remote, 8, 41, 42).get(), 41U);
    client.read(remote, 8, local, local.bytes().last(8)).get();
    EXPECT_EQ(words[1], 42U);
    EXPECT_THROW(client.read(remote, remote.size(), local, local.bytes()), Error);

    server->send(bytes_of("bye"));
    server.reset();
    EXPECT_EQ(client.receive().get().data.size(), 3U);
    EXPECT_THAT([&] { client.receive().get(); },
                testing::ThrowsMessage<Error>(HasSubstr("the peer closed it")));
  }
}

TEST(Cxx, AFutureThatIsDroppedSwallowsNothing) {
  libzap::Listener listener("sock:127.0.0.1:0");
  EXPECT_FALSE(listener.accept().wait_for(1ms));
  Endpoint client = Endpoint::connect(listener.address()).get();
  EXPECT_TRUE(listener.accept().wait_for(kPatience));
  Endpoint server = listener.accept().get();
  EXPECT_FALSE(server.receive().wait_for(1ms));
  client.send(bytes_of("1"));
  client.send(bytes_of("22"));
  EXPECT_TRUE(server.receive().wait_for(kPatience));
  EXPECT_EQ(server.receive().get().data.size(), 1U);
  EXPECT_EQ(server.receive().get().data.size(), 2U);
}

TEST(Cxx, ALongChainKeepsNoPredecessor) {
  const TestServer server("sock:127.0.0.1:0");
  auto future = RpcClient(server.address()).call(kPlusOne, 0).then([](Future<int>) { return 0; });
  EXPECT_TRUE(future.wait_for(kPatience));
  for (int count = 0; count < 200'000; ++count) {
    future = future.then([](Future<int> done) { return done.get() + 1; });
  }
  EXPECT_EQ(future.get(), 200'000);
}

TEST(Cxx, AHandlersOwnFailedCallIsNotTakenForItsCallers) {
  Service service;
  service.on(kPlusOne, [](int) -> int { throw CallError(ZAP_RPC_NO_METHOD, "further on"); });
  const RpcServer server("sock:127.0.0.1:0", std::move(service));
  EXPECT_EQ(failure_of(RpcClient(server.address()).call(kPlusOne, 0)).code(), ZAP_RPC_THREW);
}

TEST(Cxx, AFailedConnectAndAClosedListenerThrowFromTheirFutures) {
  auto listener = std::make_unique<libzap::Listener>("sock:127.0.0.1:0");
  const std::string address = listener->address();
  auto never = listener->accept();
  listener.reset();
  EXPECT_THAT([&] { never.get(); }, testing::ThrowsMessage<Error>(HasSubstr("has closed")));
  EXPECT_THAT([&] { Endpoint::connect(address).get(); },
              testing::ThrowsMessage<Error>(HasSubstr("Connection refused")));
  EXPECT_THAT([] { Endpoint::connect("pigeon:localhost:1"); },
              testing::ThrowsMessage<Error>(HasSubstr("unknown transport")));
}

TEST(Cxx, ThenChainsValuesErrorsAndCancellation) {
  const TestServer server("sock:127.0.0.1:0");
  const RpcClient client(server.address());
  const auto doubled = [](Future<int> done) { return 2 * done.get(); };
  const auto as_text = [held = std::make_unique<int>()](Future<int> done) {
    return std::to_string(done.get());
  };
  EXPECT_EQ(client.call(kPlusOne, 1).then(doubled).then(std::cref(as_text)).get(), "4");
  EXPECT_EQ(failure_of(client.call(kThrows, 5).then(doubled)).code(), 5);

  auto ready = client.call(kPlusOne, 2);
  EXPECT_TRUE(ready.wait_for(std::chrono::hours::max()));
  auto at_once = ready.then(doubled);
  EXPECT_TRUE(at_once.wait_for(0s));
  EXPECT_FALSE(ready.valid());
  EXPECT_THROW(ready.get(), Error);

  auto held = client.call(kHeld, 0, kPatience).then(doubled);
  EXPECT_TRUE(held.cancel());
  EXPECT_EQ(failure_of(std::move(held)).outcome(), ZAP_RPC_CANCELLED);
}

TEST(Cxx, StructsAndVectorsTravel) {
  struct Range {
    double least;
    double most;
  };
  constexpr Method<std::vector<double>, Range> kRange{1};
  Service service;
  service.on(kRange, [](const std::vector<double>& all) {
    return Range{std::ranges::min(all), std::ranges::max(all)};
  });
  const RpcServer server("shm:localhost:0", std::move(service));
  const Range range = RpcClient(server.address()).call(kRange, {2.5, -1, 7}).get();
  EXPECT_EQ(range.least, -1);
  EXPECT_EQ(range.most, 7);
}

}  // namespace
}  // namespace libzap::test

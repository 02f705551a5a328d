#include <atomic>
#include <future>

#include "support/socket_address.hpp"
#include "test/conformance/suite.hpp"

namespace libzap::test {
namespace {

std::pair<SocketAddress, SocketAddress> names_of(zap_ep_t ep) {
  SocketAddress local;
  SocketAddress remote;
  socklen_t size = sizeof local;
  EXPECT_EQ(zap_get_name(ep, local.get(), remote.get(), &size), ZAP_ERR_OK);
  EXPECT_EQ(size, local.size());
  return {local, remote};
}

TEST_P(Conformance, TheHandshakeCarriesDataBothWays) {
  Peer active(transport());
  must(active.connect(listener().address(), noise(51)));
  const auto request = listener().next();
  EXPECT_EQ(request.data, noise(51));
  must(request.peer->accept(noise(64, 2)));
  EXPECT_EQ(active.next(ZAP_EVENT_CONNECTED).data, noise(64, 2));
  EXPECT_EQ(request.peer->next(ZAP_EVENT_CONNECTED).data, "");
}

void expect_intact_or_refused(Listener& listener, const std::string& transport, std::size_t size,
                              bool welcome) {
  const std::string data = noise(size, size);
  Peer active(transport);
  const bool fits = active.connect(listener.address(), data) == ZAP_ERR_OK;
  EXPECT_TRUE(fits || size > 51) << size;
  must(fits ? ZAP_ERR_OK : active.connect(listener.address()));
  const auto request = listener.next();
  EXPECT_EQ(request.data, fits ? data : "");
  if ((welcome ? request.peer->accept(data) : request.peer->reject(data)) == ZAP_ERR_OK) {
    EXPECT_EQ(active.next(welcome ? ZAP_EVENT_CONNECTED : ZAP_EVENT_REJECTED).data, data);
  } else {
    EXPECT_GT(size, welcome ? 188U : 140U);
  }
}

TEST_P(Conformance, HandshakeDataOfEverySizeArrivesIntactOrIsRefusedAtTheCall) {
  const bool exhaustive = GetParam().name.ends_with("_sleep");  // once for each transport
  for (std::size_t size = 0; size <= 256; size += exhaustive ? 1 : 32) {
    expect_intact_or_refused(listener(), transport(), size, true);
    expect_intact_or_refused(listener(), transport(), size, false);
  }
}

TEST_P(Conformance, ARequestComesOnANewEndpointWithTheListenersContextAndItsAddresses) {
  Listener& server = listener();
  std::atomic<unsigned> remote_port = 0;
  server.on_request([&](zap_ep_t ep, const zap_event&) {
    EXPECT_NE(ep, server.ep());
    EXPECT_EQ(zap_get_ucontext(ep), zap_get_ucontext(server.ep()));
    EXPECT_EQ(zap_ep_state(ep), ZAP_EP_ACCEPTING);
    EXPECT_EQ(zap_ep_thread(ep), 0U);
    EXPECT_EQ(zap_ep_thread_id_get(ep), -1);
    EXPECT_EQ(zap_ep_thread(server.ep()), pthread_self());
    EXPECT_EQ(names_of(ep).first.port(), server.port());
    remote_port = names_of(ep).second.port();
  });
  const Pair pair(server);
  EXPECT_EQ(names_of(pair.active->ep()).first.port(), remote_port);
  EXPECT_EQ(zap_ep_peer_addr(pair.active->ep()), server.address());
  EXPECT_EQ(zap_ep_listening(server.ep()), 1);
}

TEST_P(Conformance, BothSidesCanSendFromInsideConnected) {
  const auto greet = [](zap_ep_t ep, const zap_event& event) {
    if (event.type == ZAP_EVENT_CONNECTED) {
      EXPECT_EQ(zap_ep_connected(ep), 1);
      EXPECT_EQ(zap_send(ep, std::string("hello").data(), 5), ZAP_ERR_OK);
    }
  };
  Peer active(transport());
  active.on_event(greet);
  must(active.connect(listener().address()));
  const auto passive = listener().next().peer;
  passive->on_event(greet);
  must(passive->accept());
  for (Peer* peer : {&active, passive.get()}) {
    peer->next(ZAP_EVENT_CONNECTED);
    EXPECT_EQ(peer->skip_to(ZAP_EVENT_RECV_COMPLETE).data, "hello");
  }
}

TEST_P(Conformance, ARejectionCarriesItsDataAndAllowsAReconnectFromItsCallback) {
  Peer first(transport());
  Peer second(transport());
  const std::string server = listener().address();
  first.on_event([&](zap_ep_t ep, const zap_event&) {
    EXPECT_EQ(zap_ep_state(ep), ZAP_EP_ERROR);
    EXPECT_EQ(second.connect(server, "again"), ZAP_ERR_OK);
  });
  must(first.connect(server));
  must(listener().next().peer->reject(noise(128)));
  EXPECT_EQ(first.next(ZAP_EVENT_REJECTED).data, noise(128));
  EXPECT_EQ(listener().next().data, "again");
}

TEST_P(Conformance, AConnectionToAClosedPortFailsWithTheCause) {
  const std::string closed = Listener(address()).address();
  Peer active(transport());
  must(active.connect(closed));
  const Event event = active.next(ZAP_EVENT_CONNECT_ERROR);
  EXPECT_EQ(event.status, ZAP_ERR_CONNECT);
  EXPECT_THAT(event.error, HasSubstr("cannot connect to " + closed + ": Connection refused"));
  EXPECT_EQ(zap_ep_state(active.ep()), ZAP_EP_ERROR);
}

TEST_P(Conformance, APortIsBusyUntilItsListenerIsFreed) {
  std::string taken;
  {
    const Listener first(address());
    taken = first.address();
    EXPECT_THAT([&] { const Listener second(taken); },
                testing::ThrowsMessage<std::runtime_error>(
                    HasSubstr("ZAP_ERR_BUSY: cannot listen on " + taken)));
  }
  EXPECT_EQ(Listener(taken).address(), taken);
}

TEST_P(Conformance, ConnectionsOutliveTheirListener) {
  auto server = std::make_unique<Listener>(address());
  const Pair pair(*server);
  server.reset();
  must(pair.active->send("still here"));
  EXPECT_EQ(pair.passive->next(ZAP_EVENT_RECV_COMPLETE).data, "still here");
}

TEST_P(Conformance, AnEndpointConnectsOnlyOnce) {
  const Pair pair(listener());
  EXPECT_EQ(pair.active->connect(listener().address()), ZAP_ERR_BUSY);
  EXPECT_EQ(pair.passive->accept(), ZAP_ERR_ENDPOINT);
  EXPECT_EQ(zap_ep_connected(pair.active->ep()), 1);
}

TEST_P(Conformance, AnEndpointWhoseAcceptFailedCanStillBeRejected) {
  Peer active(transport());
  must(active.connect(listener().address()));
  const auto passive = listener().next().peer;
  EXPECT_NE(passive->accept(std::string(2 << 20, 'x')), ZAP_ERR_OK);
  zap_set_ucontext(passive->ep(), nullptr);
  must(passive->reject("no"));
  EXPECT_EQ(active.next(ZAP_EVENT_REJECTED).data, "no");
}

TEST_P(Conformance, FreeingAnUndecidedRequestTurnsThePeerAway) {
  Peer active(transport());
  must(active.connect(listener().address()));
  listener().next().peer.reset();
  EXPECT_EQ(active.next(ZAP_EVENT_CONNECT_ERROR).status, ZAP_ERR_CONNECT);
}

TEST_P(Conformance, AListenerWithoutACallbackTurnsPeersAway) {
  zap_ep_t deaf = zap_new(zap_get(transport().c_str(), nullptr), nullptr);
  SocketAddress local = names_of(listener().ep()).first.with_port(0);
  must(zap_listen(deaf, local.get(), local.size()));
  Peer active(transport());
  must(active.connect(zap_ep_local_addr(deaf)));
  EXPECT_EQ(active.next(ZAP_EVENT_CONNECT_ERROR).status, ZAP_ERR_CONNECT);
  zap_free(deaf);
}

TEST_P(Conformance, APeerThatLeavesDuringTheHandshakeGivesBothSidesAConnectError) {
  if (is_iwarp()) {
    GTEST_SKIP() << "Limit of the driver: on iWARP, nothing acknowledges an acceptance";
  }
  Peer active(transport());
  must(active.connect(listener().address()));
  const auto passive = listener().next().peer;
  must(zap_close(active.ep()));
  active.next(ZAP_EVENT_CONNECT_ERROR);
  EXPECT_EQ(passive->waiting(), 0U);
  must(passive->accept());
  EXPECT_NE(passive->next(ZAP_EVENT_CONNECT_ERROR).status, ZAP_ERR_OK);
}

TEST_P(Conformance, AnUnansweredRequestTimesOut) {
  const std::string server = listener().address();
  const Setting timeout("ZAP_HANDSHAKE_TIMEOUT", "300ms");
  Peer active(transport());
  must(active.connect(server));
  const Event event = active.next(ZAP_EVENT_CONNECT_ERROR);
  EXPECT_EQ(event.status, ZAP_ERR_TIMEOUT);
  EXPECT_THAT(event.error, HasSubstr("within 300 ms"));
}

TEST_P(Conformance, ABlockingConnectReturnsTheOutcome) {
  SocketAddress server = names_of(listener().ep()).first;
  for (const bool welcome : {true, false}) {
    zap_ep_t ep = zap_new(zap_get(transport().c_str(), nullptr), nullptr);
    auto outcome = std::async(std::launch::async, [&] {
      return zap_connect_sync(ep, server.get(), server.size(), nullptr, 0);
    });
    const auto passive = listener().next().peer;
    must(welcome ? passive->accept() : passive->reject());
    EXPECT_EQ(outcome.get(), welcome ? ZAP_ERR_OK : ZAP_ERR_CONNECT);
    EXPECT_EQ(zap_send(ep, server.get(), 4), welcome ? ZAP_ERR_OK : ZAP_ERR_NOT_CONNECTED);
    zap_close(ep);
    zap_free(ep);
  }
}

TEST_P(Conformance, ABlockingConnectByNameWorksFromACallbackAndWithOne) {
  const Setting one_thread("ZAP_IO_MAX", "1");
  const Pair pair(listener());
  Peer named(transport());
  const std::string port = std::to_string(listener().port());
  pair.active->on_event([&](zap_ep_t, const zap_event& event) {
    if (event.type == ZAP_EVENT_SEND_COMPLETE) {
      named.expect_terminal_event();
      EXPECT_EQ(zap_connect_by_name(named.ep(), host().c_str(), port.c_str(), nullptr, 0),
                ZAP_ERR_OK);
    }
  });
  must(pair.active->send("go"));
  const auto passive = listener().next().peer;
  must(passive->accept("", 1));
  named.next(ZAP_EVENT_CONNECTED);
  EXPECT_EQ(pair.active->next(ZAP_EVENT_SEND_COMPLETE).status, ZAP_ERR_OK);
}

}  // namespace
}  // namespace libzap::test

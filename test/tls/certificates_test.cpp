#include <netinet/tcp.h>
#include <openssl/ssl.h>

#include <filesystem>
#include <fstream>
#include <latch>
#include <thread>
#include <zap/zap.hpp>

#include "support/owned.hpp"
#include "test/harness/memory.hpp"
#include "test/programs/programs.hpp"
#include "test/stream/script.hpp"

namespace libzap::test {
namespace {

class Tls : public testing::Test {
 protected:
  // Its address, without options.
  std::string serve(const std::string& options) {
    server_ = std::make_unique<Process>(
        std::vector<std::string>{"zapd", "-x", "tls:127.0.0.1:0" + options});
    return server_->await("listening on ");
  }

  // Both sides name the cause.
  void expect_refusal(const std::string& address, const std::string& told,
                      const std::string& logged) {
    expect_failure({"zapd", "-m", "writer", "-x", address}, 4, told);
    server_->await(logged);
  }

  static void expect_service(const std::string& address) {
    expect_success({"zapd", "-m", "writer", "-x", address});
    expect_success({"zapd", "-m", "reader", "-x", address});
  }

  Certificates ours_{{"--host", "node8.example", "--client", "alice"}};
  std::unique_ptr<Process> server_;
};

TEST_F(Tls, AClientChecksTheServersNameAndChain) {
  const std::string address = serve(ours_.of("server"));
  expect_refusal(address + ours_.ca() + ",server_name=node9.example",
                 "is not for the name 'node9.example'", "wrong name");
  expect_refusal(address + ours_.ca() + ",server_name=10.1.2.3",
                 "'10.1.2.3'; use a name that it lists, or give one as server_name=", "wrong name");
  expect_refusal(address + Certificates().ca(), "server's certificate comes from an unknown CA",
                 "unknown CA");
  expect_refusal(address, "server's certificate comes from an unknown CA", "unknown CA");
  expect_service(address + ours_.ca());
  expect_service(address + ours_.ca() + ",server_name=node8.example");
  expect_service(address + ",insecure");
  const Setting system_store("SSL_CERT_FILE", ours_.file("ca.pem"));
  expect_service(address);
}

// This is for the thread sanitizer. A changed file gives a fresh context, which a refused
// connection leaves unused for the threads to share.
TEST_F(Tls, ThreadsShareTheFirstUseOfACa) {
  constexpr int kThreads = 6;
  const std::string address = serve(ours_.of("server")) + ours_.ca();
  for (int round = 0; round < 15; ++round) {
    std::filesystem::last_write_time(ours_.file("ca.pem"),
                                     std::filesystem::file_time_type::clock::now());
    EXPECT_THROW(RegionClient({"tls:127.0.0.1:1" + ours_.ca()}), Error);
    std::latch ready(kThreads);
    std::array<std::jthread, kThreads> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        const Group group({.threads = 1});
        ready.arrive_and_wait();
        EXPECT_EQ(RegionClient({address}, {.group = group}).address(), address);
      });
    }
  }
}

TEST_F(Tls, TheNameThatIsCheckedIsTheOneThatWasWritten) {
  const std::string other = "127.0.0.2";
  const Listener listener("tls:" + other + ":0" + ours_.of("server"));
  expect_failure({"zapd", "-m", "reader", "-x", listener.address() + ours_.ca()}, 4,
                 "'" + other + "'");

  // The cause is not hidden by a refusal at the name's other address.
  const std::string address = serve(ours_.of("server"));
  const std::string by_name = "tls:localhost" + address.substr(address.rfind(':'));
  expect_service(by_name + ours_.ca());
  expect_refusal(by_name, "unknown CA", "unknown CA");
}

TEST_F(Tls, AnExpiredServerCertificateIsRefused) {
  const Certificates old({"--days", "0"});
  const std::string address = serve(old.of("server"));
  expect_refusal(address + old.ca(), "the server's certificate has expired", "it has expired");
  expect_service(address + ",insecure");
}

TEST_F(Tls, AClientsCertificateCannotServe) {
  expect_refusal(serve(ours_.of("alice")) + ours_.ca() + ",server_name=alice",
                 "the server's certificate", "refused this side's");
}

TEST_F(Tls, AServerWithACaRequiresAValidClientCertificate) {
  ours_.add({"--client", "late", "--days", "0"});
  const std::string address = serve(ours_.of("server") + ours_.ca()) + ours_.ca();
  expect_refusal(address, "requires a client certificate", "the client has no certificate");
  expect_refusal(address + ours_.of("late"), "it has expired", "client's certificate has expired");
  expect_refusal(address + Certificates().of("client"), "unknown CA",
                 "client's certificate comes from an unknown CA");
  expect_service(address + ours_.of("alice"));
}

TEST_F(Tls, APlainClientAndAPlainServerAreEachToldApart) {
  const std::string address = serve(ours_.of("server"));
  expect_refusal("sock" + address.substr(3), "this port speaks tls", "the peer speaks plain sock");
  expect_service(address + ours_.ca());

  Process plain({"zapd", "-x", "sock:127.0.0.1:0"});
  expect_failure(
      {"zapd", "-m", "reader", "-x", "tls" + plain.await("listening on sock") + ours_.ca()}, 3,
      "does it listen with tls?");
  plain.await("the peer speaks TLS");
}

TEST_F(Tls, AnOlderVersionIsRefused) {
  const std::string address = serve(ours_.of("server"));
  Process old(
      {"/bin/sh", "-c", "openssl s_client -tls1_2 -connect \"$0\" </dev/null", address.substr(4)});
  EXPECT_NE(old.wait(), 0);
  server_->await("the peer does not speak TLS 1.3");
  expect_service(address + ours_.ca());
}

TEST_F(Tls, AnIdentityIsANameThatWasVerified) {
  Listener strict("tls:127.0.0.1:0" + ours_.of("server") + ours_.ca());
  const Pair both(strict, strict.address() + ours_.ca() + ours_.of("alice"));
  EXPECT_STREQ(zap_ep_peer_identity(both.passive->ep()), "alice");
  std::array<char, 65> host{};
  gethostname(host.data(), host.size());
  EXPECT_STREQ(zap_ep_peer_identity(both.active->ep()), host.data());

  Listener lax("tls:127.0.0.1:0" + ours_.of("server"));
  const Pair neither(lax, lax.address() + ",insecure" + ours_.of("alice"));
  EXPECT_STREQ(zap_ep_peer_identity(neither.passive->ep()), "");
  EXPECT_STREQ(zap_ep_peer_identity(neither.active->ep()), "");
}

TEST_F(Tls, AnEndWithoutTheClosingRecordIsAnError) {
  Peer client("tls");
  must(client.connect(serve(ours_.of("server")) + ours_.ca()));
  client.skip_to(ZAP_EVENT_RENDEZVOUS);
  server_.reset();
  EXPECT_EQ(client.next(ZAP_EVENT_DISCONNECTED).status, ZAP_ERR_TRANSPORT);
}

// The damage is found in the same read that brings more requests than the server will hold.
TEST_F(Tls, ADamagedRecordBehindUnansweredRequestsEndsTheConnection) {
  Listener listener("tls:127.0.0.1:0" + ours_.of("server"));
  const Memory memory(1 << 20);
  const Owned<SSL_CTX, SSL_CTX_free> context(SSL_CTX_new(TLS_client_method()));
  const Owned<BIO, BIO_free_all> secure(BIO_new_ssl_connect(context.get()));
  BIO_set_conn_hostname(secure.get(), listener.address().substr(4).c_str());
  const auto send = [](BIO* through, const std::string& bytes) {
    ASSERT_EQ(BIO_write(through, bytes.data(), static_cast<int>(bytes.size())), std::ssize(bytes));
  };
  send(secure.get(), kPlainConnect);
  const auto peer = listener.next().peer;
  must(peer->accept());
  std::string reply(64, 0);
  ASSERT_EQ(BIO_read(secure.get(), reply.data(), 24), 24);
  send(secure.get(), frame(10, be(0, 4)));
  peer->next(ZAP_EVENT_CONNECTED);
  must(zap_share(peer->ep(), memory.map(), nullptr, 0));
  ASSERT_EQ(BIO_read(secure.get(), reply.data(), 40), 40);

  const auto requests = [&](int count) {
    std::string all;
    while (count-- > 0) {
      all += read_request(reply.substr(20, 4), memory.data(), memory.size());
    }
    return all;
  };
  send(secure.get(), requests(8000));
  int socket = -1;
  BIO_get_fd(secure.get(), &socket);
  int corked = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_CORK, &corked, sizeof corked);
  send(secure.get(), requests(400));
  send(BIO_next(secure.get()), from_hex("170303 0020") + noise(32));
  corked = 0;
  setsockopt(socket, IPPROTO_TCP, TCP_CORK, &corked, sizeof corked);
  EXPECT_THAT(peer->next(ZAP_EVENT_DISCONNECTED).error, HasSubstr("TLS failed"));
}

TEST_F(Tls, TheExampleServiceTakesItsFilesFromItsAddress) {
  expect_success({"docs/examples/plus_one", "tls:localhost:0" + ours_.ca() + ours_.of("server")});
}

TEST_F(Tls, DataSurvivesAChangeOfKey) {
  Process server({"zapctl", "bench", "--listen", "-x", "tls:127.0.0.1:0" + ours_.of("server")});
  expect_success({"zapctl", "bench", "-x", server.await("listening on ") + ours_.ca(), "--size",
                  "1M", "--window", "4", "--count", "300", "--check-all"});
}

TEST_F(Tls, FilesThatCannotBeUsedAreNamed) {
  std::ofstream(ours_.file("text")) << "no certificate";
  expect_success({"/bin/sh", "-c",
                  "cd $0 && openssl pkey -in server.key -aes128 -passout pass:word -out locked.key",
                  ours_.file("")});
  const std::string cert = ",cert=" + ours_.file("server.pem");
  for (const auto& [options, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "needs a certificate"},
           {cert, "give cert= and key="},
           {cert + ",key=/nowhere", "'/nowhere' as that certificate's key: No such file"},
           {cert + ",key=" + ours_.file("alice.key"), "alice.key' as that certificate's key"},
           {cert + ",key=" + ours_.file("locked.key"), "has a passphrase"},
           {ours_.of("server") + ",ca=" + ours_.file("text"), "text' as a CA"},
           {ours_.of("server") + ",ca=", "'ca=' must be given once, with a value"},
           {ours_.of("server") + ",insecure", "is for clients"}}) {
    expect_failure({"zapd", "-x", "tls:127.0.0.1:0" + options}, 2, cause);
  }
}

}  // namespace
}  // namespace libzap::test

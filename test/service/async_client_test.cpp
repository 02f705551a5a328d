// The client's asynchronous calls, and its work in the background.
#include <filesystem>

#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

// Runs one asynchronous call in a passive group, whose callbacks all run on this thread.
struct Call {
  static void on_done(zap_err_t status, void* context) {
    Call& call = *static_cast<Call*>(context);
    EXPECT_EQ(std::this_thread::get_id(), call.thread);
    EXPECT_FALSE(call.status.has_value());
    call.status = status;
    call.cause = zap_last_error();
  }

  static void on_info(const zap_region_info* info, void* context) {
    static_cast<Call*>(context)->names.emplace_back(info->name);
  }

  zap_err_t finish(zap_err_t started) {
    const auto has_ended = [](void* self) { return static_cast<Call*>(self)->status.has_value(); };
    must(started);
    must(zap_group_wait(group.get(), has_ended, this, kPatience / 1ms));
    return std::exchange(status, std::nullopt).value_or(ZAP_ERR_LAST);
  }

  zap_err_t connect(zap_client_t& client, const std::string& address) {
    zap_client_options options{};
    options.size = sizeof options;
    options.group = group.get();
    const char* text = address.c_str();
    return zap_client_connect_async(&client, &text, 1, &options, on_done, this);
  }

  Group group = Group::passive();
  std::thread::id thread = std::this_thread::get_id();
  std::optional<zap_err_t> status;
  std::string cause;
  Words names;
};

TEST(AsyncClient, ItConnectsByNameListsOpensAndLoads) {
  const Daemon daemon(kOnSock, "regions: {name: v, size: 10M, versioned: true}");
  const std::string value = noise(9 * kMiB + 1);
  expect_success(daemon.ctl({"write", "v", daemon.put("value", value)}));
  const std::string port = daemon.address().substr(daemon.address().rfind(':'));

  Call call;
  zap_client_t client = nullptr;
  ASSERT_EQ(call.finish(call.connect(client, "sock:localhost" + port)), ZAP_ERR_OK) << call.cause;
  const RegionClient owner(client, call.group);
  must(call.finish(zap_region_list_async(client, Call::on_info, Call::on_done, &call)));
  must(call.finish(zap_region_stat_async(client, "v", Call::on_info, Call::on_done, &call)));
  EXPECT_EQ(call.names, (Words{"default", "v", "v"}));

  zap_region_t region = nullptr;
  const auto open = [&](const char* name) {
    return call.finish(
        zap_region_open_async(&region, client, name, ZAP_ACCESS_READ, Call::on_done, &call));
  };
  EXPECT_EQ(open("none"), ZAP_ERR_REMOTE_MAP);
  EXPECT_THAT(call.cause, HasSubstr("there is no region 'none'"));
  must(open("v"));
  zap_region_version version{};
  must(call.finish(zap_region_peek_async(region, &version, Call::on_done, &call)));
  EXPECT_EQ(version.generation, 1U);

  std::string copy(value.size(), 0);
  const auto load = [&](std::size_t capacity) {
    return zap_region_load_async(region, copy.data(), capacity, &version, Call::on_done, &call);
  };
  EXPECT_EQ(call.finish(load(1)), ZAP_ERR_LOCAL_LEN);
  EXPECT_EQ(version.length, value.size());
  const zap_err_t started = load(copy.size());
  zap_region_close(region);
  must(call.finish(started));
  EXPECT_TRUE(copy == value);
}

TEST(AsyncClient, AFailedConnectNamesItsCauseAndFreeingAClientEndsItsCall) {
  const Daemon daemon(kOnSock);
  Call call;
  zap_client_t client = nullptr;
  const std::string closed = Listener("sock:127.0.0.1:0").address();
  EXPECT_EQ(call.finish(call.connect(client, closed)), ZAP_ERR_CONNECT);
  EXPECT_THAT(call.cause, HasSubstr("Connection refused"));
  zap_client_free(client);

  daemon.process().pause();
  must(call.connect(client, daemon.address()));
  call.group.progress(0ms);
  zap_client_free(client);
  EXPECT_EQ(call.status, ZAP_ERR_NOT_CONNECTED);
  EXPECT_THAT(call.cause, HasSubstr("has been freed"));
  daemon.process().signal(SIGCONT);
}

TEST(AsyncClient, EachLostConnectionIsReportedOnceWithItsCause) {
  Daemon daemon(kOnSock);
  Group group = Group::passive();
  Words causes;
  zap_client_options options{};
  options.size = sizeof options;
  options.group = group.get();
  options.context = &causes;
  options.on_loss = [](zap_err_t status, const char* cause, void* all) {
    EXPECT_NE(status, ZAP_ERR_OK);
    static_cast<Words*>(all)->emplace_back(cause);
  };
  const std::string address = daemon.address();
  const char* text = address.c_str();
  zap_client_t handle = nullptr;
  must(zap_client_connect(&handle, &text, 1, &options));
  const RegionClient client(handle, group);
  for (const std::size_t losses : {1U, 2U}) {
    daemon.stop();
    wait_for([&] { return group.progress(10ms), causes.size() >= losses; }, "the report");
    daemon.start();
    EXPECT_EQ(client.list().size(), 1U);
    ASSERT_EQ(causes.size(), losses);
    EXPECT_THAT(causes.back(), HasSubstr("the connection with " + address + " ended"));
  }
}

TEST(AsyncClient, APassiveClientReconnectsWithoutAThread) {
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  Daemon daemon(kOnSock, "state_dir: state\nregions: {name: kept, size: 4K, persist: true}");
  const Group group = Group::passive();
  const RegionClient client(daemon.address(), {.group = group, .timeout = kPatience});
  const Region region = client.open("kept");
  write_text(region, 0, "kept");
  const auto before = threads();
  daemon.stop();
  std::string copy(4, 0);
  const Map map(std::as_writable_bytes(std::span(copy)));
  Future<void> read = region.read(0, map, map.bytes());
  EXPECT_FALSE(read.wait_for(100ms));
  EXPECT_LE(threads(), before);
  daemon.start();
  read.get();
  EXPECT_EQ(copy, "kept");
}

TEST_P(Regions, AReadNeverSeesALaterWriteOrAtomicOfItsHandle) {
  const Daemon daemon({any_port()}, "regions: {name: r, size: 1M}");
  const RegionClient client = daemon.client();
  Region region = client.open("r");
  std::vector<std::byte> local(kMiB + 8);
  const Map map(local);
  const auto later = std::span(local).last(8);
  std::ranges::fill(later, std::byte{'B'});
  for (const std::size_t length : {64UL, 64 * kKiB, kMiB}) {
    const auto found = std::span(local).first(length);
    for (int round = 0; round < 9; ++round) {
      write_text(region, length - 8, "AAAAAAAA");
      Future<void> read = region.read(0, map, found);
      if (round % 3 == 0) {
        region.write(length - 8, map, later).get();
      } else if (round % 3 == 1) {
        region.write(length - 8, later);
      } else {
        region.fetch_add(length - 8, 1);
      }
      read.get();
      EXPECT_THAT(found.last(8), testing::Each(std::byte{'A'})) << length << ", round " << round;
      EXPECT_NE(read_text(region, length - 8, 8), "AAAAAAAA");
    }
  }
}

}  // namespace
}  // namespace libzap::test

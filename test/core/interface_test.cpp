// The values, layouts and symbols that programs built against LDMS's zap have compiled in.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstddef>
#include <sstream>

#include "test/harness/environment.hpp"
#include "test/harness/peer.hpp"

namespace libzap::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> words(const std::string& text) {
  std::istringstream in(text);
  return {std::istream_iterator<std::string>(in), {}};
}

TEST(Interface, StructsHaveLdmssLayout) {
  if (sizeof(void*) != 8) {
    GTEST_SKIP() << "the layouts are those of 64-bit Linux";
  }
  using E = zap_event;
  EXPECT_THAT((std::array{offsetof(E, type), offsetof(E, status), offsetof(E, map),
                          offsetof(E, data), offsetof(E, data_len), offsetof(E, context),
                          offsetof(E, ts), offsetof(E, ep), sizeof(E)}),
              ElementsAre(0, 4, 8, 16, 24, 32, 40, 56, 64));
  using R = ovis_thrstats_result;
  EXPECT_THAT((std::array{offsetof(R, tid), offsetof(R, thread_id), offsetof(R, waiting),
                          offsetof(R, start), offsetof(R, wait_start), offsetof(R, wait_end),
                          offsetof(R, idle_tot), offsetof(R, active_tot), offsetof(R, dur_tot),
                          offsetof(R, interval_us), offsetof(R, idle_us), offsetof(R, active_us),
                          offsetof(R, app_ctxt), sizeof(R)}),
              ElementsAre(8, 16, 24, 32, 48, 64, 80, 88, 96, 104, 112, 120, 128, 136));
  using T = zap_thrstat_result_entry;
  EXPECT_THAT((std::array{offsetof(T, n_eps), offsetof(T, sq_sz), offsetof(T, pool_idx), sizeof(T),
                          offsetof(zap_thrstat_result, entries), sizeof(zap_mem_info)}),
              ElementsAre(136, 144, 152, 160, 8, 16));
}

TEST(Interface, AQueueLimitOfZeroIsTheDefault) {
  const Setting zero("ZAP_QUEUE_MAX", "0");
  Listener listener("sock:127.0.0.1:0");
  const Pair pair(listener);
  must(pair.active->send("through"));
  EXPECT_EQ(pair.passive->next(ZAP_EVENT_RECV_COMPLETE).data, "through");
}

TEST(Interface, ErrorsHaveLdmssValuesNamesAndErrnos) {
  const auto names = words(
      "OK PARAMETER TRANSPORT ENDPOINT ADDRESS ROUTE MAPPING RESOURCE BUSY NO_SPACE "
      "INVALID_MAP_TYPE CONNECT NOT_CONNECTED HOST_UNREACHABLE LOCAL_LEN LOCAL_OPERATION "
      "LOCAL_PERMISSION REMOTE_MAP REMOTE_LEN REMOTE_PERMISSION REMOTE_OPERATION RETRY_EXCEEDED "
      "TIMEOUT FLUSH NOT_SUPPORTED LAST EXISTS CONFLICT LAPSED");
  const std::array errnos{0,           EINVAL,       EIO,       ENOTCONN,     EADDRNOTAVAIL,
                          ENETUNREACH, EFAULT,       ENOBUFS,   EBUSY,        ENOSPC,
                          EPROTOTYPE,  ECONNREFUSED, ENOTCONN,  EHOSTUNREACH, E2BIG,
                          EOPNOTSUPP,  EPERM,        EFAULT,    EFAULT,       EPERM,
                          EOPNOTSUPP,  ETIMEDOUT,    ETIMEDOUT, EPIPE,        EOPNOTSUPP,
                          EINVAL,      EEXIST,       EAGAIN,    ESTALE};
  for (std::size_t value = 0; value < names.size(); ++value) {
    EXPECT_EQ(zap_err_str(static_cast<zap_err_t>(value)), "ZAP_ERR_" + names[value]);
    EXPECT_EQ(zap_zerr2errno(static_cast<zap_err_t>(value)), errnos.at(value));
  }
  EXPECT_THAT((std::array{zap_errno2zerr(ENOTCONN), zap_errno2zerr(ENOMEM), zap_errno2zerr(ENOBUFS),
                          zap_errno2zerr(ECONNREFUSED), zap_errno2zerr(EISCONN),
                          zap_errno2zerr(EFAULT), zap_errno2zerr(EINVAL), zap_errno2zerr(0)}),
              ElementsAre(12, 7, 7, 11, 8, 1, 1, 3));
}

TEST(Interface, OtherEnumsHaveLdmssValues) {
  const auto events = words(
      "UNKNOWN CONNECT_REQUEST CONNECT_ERROR CONNECTED REJECTED DISCONNECTED RECV_COMPLETE "
      "READ_COMPLETE WRITE_COMPLETE RENDEZVOUS SEND_MAPPED_COMPLETE SEND_COMPLETE UNKNOWN");
  for (std::size_t value = 0; value < events.size(); ++value) {
    EXPECT_EQ(zap_event_str(static_cast<zap_event_type_t>(value)), "ZAP_EVENT_" + events[value]);
  }
  EXPECT_THAT((std::array{ZAP_EP_INIT, ZAP_EP_LISTENING, ZAP_EP_ACCEPTING, ZAP_EP_CONNECTING,
                          ZAP_EP_CONNECTED, ZAP_EP_PEER_CLOSE, ZAP_EP_CLOSE, ZAP_EP_ERROR}),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  EXPECT_THAT((std::array{ZAP_LINK_SOCK, ZAP_LINK_RDMA_IB, ZAP_LINK_RDMA_IW, ZAP_LINK_FABRIC}),
              ElementsAre(1, 0x10000, 0x10001, 0x30000));
  EXPECT_THAT((std::array{ZAP_ACCESS_NONE, ZAP_ACCESS_WRITE, ZAP_ACCESS_READ}),
              ElementsAre(0, 1, 2));
  timespec start{10, 900};
  timespec end{8, 0};
  EXPECT_EQ(zap_timespec_diff_us(&start, &end), -2'000'000);
}

TEST(Interface, AllOfLdmssFunctionsAreExportedAndNothingOfTheInside) {
  const auto names = words(
      "get max_msg term errno2zerr zerr2errno event_str new free get_ep put_ep get_ucontext "
      "set_ucontext set_priority ep_state ep_connected ep_closed ep_listening get_name "
      "ep_link_type "
      "ep_thread ep_thread_id_get ep_sq_sz listen connect2 connect connect_sync connect_by_name "
      "accept2 accept reject close map map_get unmap map_addr map_len share send2 send send_mapped "
      "read write thrstat_ctxt_set thrstat_ctxt_get thrstat_get_result thrstat_free_result "
      "thrstat_reset_all thrstat_reset thrstat_new thrstat_free thrstat_get_name "
      "thrstat_wait_start thrstat_wait_end ep_thrstat_wait_end");
  EXPECT_EQ(names.size(), 54U);
  void* library = dlopen("libzap.so.0", RTLD_NOW | RTLD_NOLOAD);
  ASSERT_NE(library, nullptr);
  for (const std::string& name : names) {
    EXPECT_NE(dlsym(library, ("zap_" + name).c_str()), nullptr) << name;
  }
  EXPECT_EQ(dlsym(library, "_ZN6libzap8new_itemEv"), nullptr);
  dlclose(library);
}

TEST(Interface, ATransportIsLoadedOnceAndAnUnknownOneIsEnoent) {
  EXPECT_EQ(zap_get("sock", nullptr), zap_get("sock", nullptr));
  EXPECT_EQ(zap_max_msg(zap_get("sock", nullptr)), 1048536U);
  for (const char* name : {"SOCK", "", "sock ", "../.libs/zap_sock"}) {
    EXPECT_EQ(zap_get(name, nullptr), nullptr);
    EXPECT_EQ(errno, ENOENT);
    EXPECT_THAT(zap_last_error(), HasSubstr("the transports here are"));
  }
}

TEST(Interface, CallsThatLdmsMakesOnAnyHandleAreHarmless) {
  zap_put_ep(nullptr, "", "", 0);
  zap_free(nullptr);
  zap_thrstat_free(nullptr);
  zap_thrstat_free_result(nullptr);
  const Peer fresh("sock");
  zap_get_ep(fresh.ep(), "", "", 0);
  zap_put_ep(fresh.ep(), "", "", 0);
  sockaddr local{};
  sockaddr remote{};
  socklen_t size = sizeof local;
  EXPECT_EQ(zap_get_name(fresh.ep(), &local, &remote, &size), ZAP_ERR_ENDPOINT);
  EXPECT_EQ(zap_ep_link_type(fresh.ep(), &remote, size), ZAP_LINK_SOCK);
  EXPECT_EQ(zap_close(fresh.ep()), ZAP_ERR_OK);
  EXPECT_EQ(zap_ep_state(fresh.ep()), ZAP_EP_INIT);
  EXPECT_EQ(fresh.send("x"), ZAP_ERR_NOT_CONNECTED);
  EXPECT_EQ(zap_connect(fresh.ep(), &remote, size, nullptr, 0), ZAP_ERR_PARAMETER);
}

}  // namespace
}  // namespace libzap::test

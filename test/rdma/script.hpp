// A plain LDMS peer on bare verbs, which sends whatever a test tells it to. Like LDMS, it has six
// receive buffers, and a message that finds none ends the connection.
#pragma once

#include <gmock/gmock.h>
#include <rdma/rdma_cma.h>

#include <deque>

#include "test/harness/environment.hpp"
#include "test/harness/hex.hpp"
#include "test/harness/memory.hpp"

namespace libzap::test {

inline const std::string kPlainRequest = from_hex("01030100 00");

class RdmaScript : Immovable {
 public:
  struct Answer {
    rdma_cm_event_type type;
    std::string data;  // padded with zeros
  };

  RdmaScript();
  ~RdmaScript();

  void connect(std::uint16_t port, const std::string& request, bool with_queue_pair = true);
  Answer answer();

  std::string listen();   // returns the address
  std::string request();  // waits for one, and returns its private data
  void accept(const std::string& answer);

  void send(const std::string& message);
  std::string receive();  // and posts the buffer again

  // Through a scratch buffer, which holds `bytes` before and after.
  ibv_wc_status transfer(ibv_wr_opcode opcode, std::uint32_t key, const void* address,
                         std::string& bytes);

 private:
  static constexpr std::size_t kReceives = 6;
  static constexpr std::size_t kSize = 2048;

  void create_queue_pair();
  void post_receive(std::size_t index);
  ibv_wc_status post(ibv_send_wr request, std::string& bytes);
  bool poll();

  rdma_event_channel* channel_ = rdma_create_event_channel();
  rdma_cm_id* listener_ = nullptr;
  rdma_cm_id* id_ = nullptr;
  ibv_cq* cq_ = nullptr;
  ibv_mr* region_ = nullptr;
  std::vector<char> memory_ = std::vector<char>((kReceives + 2) * kSize);
  std::deque<ibv_wc> sent_;
  std::deque<ibv_wc> received_;
};

// A script that has connected to the library, and has taken its opening credit update.
struct ScriptedRdmaPair {
  explicit ScriptedRdmaPair(Listener& listener);

  // The key that the library gives the script for `memory`.
  std::uint32_t share(const Memory& memory);

  RdmaScript script;
  std::unique_ptr<Peer> peer;
};

class RdmaTest : public testing::Test {
 protected:
  void SetUp() override {
    if (host_for("rdma").empty()) {
      GTEST_SKIP() << kNoRdma;
    }
  }

  Listener& listener() {
    return listener_ ? *listener_ : listener_.emplace("rdma:" + host_for("rdma") + ":0");
  }

 private:
  std::optional<Listener> listener_;
};

}  // namespace libzap::test

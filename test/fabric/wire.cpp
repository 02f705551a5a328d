// The messages of docs/wire.md, on libfabric's provider tcp.
#include "test/stream/wire.hpp"

#include <dlfcn.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>

#include <cstring>

#include "test/harness/peer.hpp"

namespace libzap::test {
namespace {

// The tests do not link with libfabric, so that it is the plugin that starts it.
template <typename Function>
Function* from_libfabric(const char* name) {
  static void* const library = [] {
    must(zap_inspect("fabric", [](const char*, const char* const*, void*) {}, nullptr));
    return dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD);
  }();
  return reinterpret_cast<Function*>(dlsym(library, name));
}

class FabricWire : public Wire {
 public:
  explicit FabricWire(const std::string& port) {
    fi_info* info = find_provider(port);
    fi_eq_attr event_terms{};
    fi_cq_attr completion_terms{};
    completion_terms.format = FI_CQ_FORMAT_MSG;
    const bool started = from_libfabric<decltype(fi_fabric)>("fi_fabric")(info->fabric_attr,
                                                                          &fabric_, nullptr) == 0 &&
                         fi_domain(fabric_, info, &domain_, nullptr) == 0 &&
                         fi_eq_open(fabric_, &event_terms, &events_, nullptr) == 0 &&
                         fi_cq_open(domain_, &completion_terms, &completions_, nullptr) == 0 &&
                         fi_endpoint(domain_, info, &endpoint_, nullptr) == 0 &&
                         fi_ep_bind(endpoint_, &events_->fid, 0) == 0 &&
                         fi_ep_bind(endpoint_, &completions_->fid, FI_TRANSMIT | FI_RECV) == 0 &&
                         fi_enable(endpoint_) == 0 &&
                         fi_connect(endpoint_, info->dest_addr, nullptr, 0) == 0;
    from_libfabric<decltype(fi_freeinfo)>("fi_freeinfo")(info);
    must(started ? ZAP_ERR_OK : ZAP_ERR_TRANSPORT);
    post_receive();
    wait_for([&] { return poll(), connected_ || ended_; }, "the provider's handshake");
  }

  ~FabricWire() override {
    for (fid* each :
         {&endpoint_->fid, &completions_->fid, &events_->fid, &domain_->fid, &fabric_->fid}) {
      fi_close(each);
    }
  }

  std::optional<std::size_t> write(std::string_view bytes) override {
    poll();
    if (ended_ || credits_ == 0 || sending_) {
      return ended_ ? std::nullopt : std::optional<std::size_t>(0);
    }
    --credits_;
    send(kData, bytes.substr(0, kSize - 4));
    poll();
    return outgoing_.size() - 4;
  }

  std::optional<std::size_t> read(char* into, std::size_t most) override {
    poll();
    const std::size_t count = unread_.copy(into, most);
    unread_.erase(0, count);
    if (unread_.empty() && owed_ >= 4 && !sending_ && !ended_) {
      send(kCredits, {}, std::exchange(owed_, 0));
    }
    return count == 0 && ended_ ? std::nullopt : std::optional(count);
  }

 private:
  static constexpr char kData = '\xd1';
  static constexpr char kCredits = '\xd2';
  static constexpr char kEnd = '\xd4';
  static constexpr std::size_t kSize = 16384;

  static fi_info* find_provider(const std::string& port) {
    fi_info* hints = from_libfabric<decltype(fi_dupinfo)>("fi_dupinfo")(nullptr);
    hints->ep_attr->type = FI_EP_MSG;
    hints->caps = FI_MSG;
    hints->fabric_attr->prov_name = strdup("tcp");
    fi_info* info = nullptr;
    from_libfabric<decltype(fi_getinfo)>("fi_getinfo")(FI_VERSION(1, 11), "127.0.0.1", port.c_str(),
                                                       0, hints, &info);
    from_libfabric<decltype(fi_freeinfo)>("fi_freeinfo")(hints);
    must(info != nullptr ? ZAP_ERR_OK : ZAP_ERR_TRANSPORT);
    return info;
  }

  void post_receive() { fi_recv(endpoint_, incoming_.data(), kSize, nullptr, 0, nullptr); }

  void send(char type, std::string_view bytes, char credits = 0) {
    outgoing_.assign({type, credits, 0, 0}).append(bytes);
    sending_ = true;
    ended_ = fi_send(endpoint_, outgoing_.data(), outgoing_.size(), nullptr, 0, nullptr) != 0;
  }

  // A receive that is posted after the end is never flushed, so only the event is sure to tell of
  // it. That is read first, as all that came before the end is then among the completions.
  void poll() {
    std::uint32_t type = 0;
    std::array<std::uint64_t, 64> room{};
    errno = 0;  // the provider takes the end of a socket for an old EAGAIN
    const ssize_t event = fi_eq_read(events_, &type, &room, sizeof room, 0);
    connected_ = connected_ || (event > 0 && type == FI_CONNECTED);
    fi_cq_msg_entry entry{};
    ssize_t result = 0;
    while (!ended_ && (result = fi_cq_read(completions_, &entry, 1)) == 1) {
      if ((entry.flags & FI_RECV) == 0) {
        sending_ = false;
        continue;
      }
      credits_ += incoming_[1];
      owed_ += incoming_[0] == kData ? 1 : 0;
      ended_ = incoming_[0] == kEnd;
      unread_.append(incoming_, 4, entry.len - 4);
      post_receive();
    }
    ended_ =
        ended_ || result == -FI_EAVAIL || event == -FI_EAVAIL || (event > 0 && type == FI_SHUTDOWN);
  }

  fid_fabric* fabric_ = nullptr;
  fid_domain* domain_ = nullptr;
  fid_eq* events_ = nullptr;
  fid_cq* completions_ = nullptr;
  fid_ep* endpoint_ = nullptr;
  std::string incoming_ = std::string(kSize, 0);
  std::string outgoing_;
  std::string unread_;
  int credits_ = 8;
  char owed_ = 0;
  bool sending_ = false;
  bool connected_ = false;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<Wire> open_fabric_wire(const std::string& port) {
  return std::make_unique<FabricWire>(port);
}

}  // namespace libzap::test

#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <zap/cxx/basics.hpp>

#include "cli/address.hpp"
#include "cli/buffer.hpp"
#include "cli/program.hpp"
#include "support/bytes.hpp"
#include "support/immovable.hpp"

namespace libzap::cli {

// Calls `connect` with each address in turn, until a call does not throw. Prints a warning at each
// fall-back, and rethrows the failure of the last address.
void try_each_address(std::span<const Address> addresses,
                      const std::function<void(const Address&)>& connect);

// A connection to a server that shares a map as soon as it accepts. One thread owns the client and
// waits on it, while the handler runs on the endpoint's I/O thread. Either thread may submit
// operations. The blocking calls throw Fatal or Error.
class Client : Immovable {
 public:
  // A handler receives completions and messages on the I/O thread. It ends wait() by returning true
  // or by throwing.
  using Handler = std::function<bool(const zap_event&)>;

  // Connects to the first of `addresses` that answers. That address must outlive the client.
  static std::unique_ptr<Client> connect(std::span<const Address> addresses, Bytes request,
                                         std::chrono::milliseconds timeout);
  explicit Client(const Address& address);
  ~Client();

  // Connects with `request` as the connect data, and then waits up to `timeout` for the server's
  // map.
  void open(Bytes request, std::chrono::milliseconds timeout);
  [[nodiscard]] bool has_connected() const { return connected_; }

  [[nodiscard]] const Address& address() const { return address_; }
  [[nodiscard]] zap_ep_t ep() const { return ep_.get(); }
  [[nodiscard]] std::size_t remote_size() const { return remote_.size(); }

  // These four submit an operation and return at once. The handler receives its completion.
  void read(std::size_t offset, const Buffer& into, MutableBytes part, void* context = nullptr) {
    check_submitted(zap_read(ep(), remote_.get(), at(offset), into.map(),
                             reinterpret_cast<char*>(part.data()), part.size(), context));
  }
  void write(std::size_t offset, const Buffer& from, MutableBytes part, void* context = nullptr) {
    check_submitted(
        zap_write(ep(), from.map(), part.data(), remote_.get(), at(offset), part.size(), context));
  }
  void fetch_add(std::size_t offset, std::uint64_t addend, void* context) {
    check_submitted(zap_fetch_add(ep(), remote_.get(), at(offset), addend, context));
  }
  void send(const Buffer& from, MutableBytes part) const {
    check_submitted(zap_send_mapped(ep(), from.map(), part.data(), part.size(), nullptr));
  }

  // Sets the handler. No operation may be in flight.
  void start(Handler handler);

  // Waits until the handler is done and returns true, or returns false at `deadline`.
  bool wait(std::chrono::steady_clock::time_point deadline =
                std::chrono::steady_clock::time_point::max());

 private:
  // Ignores ZAP_ERR_NOT_CONNECTED, because wait() will throw the reason why the connection ended.
  static void check_submitted(zap_err_t status) {
    if (status != ZAP_ERR_NOT_CONNECTED) {
      check(status);
    }
  }
  static void callback(zap_ep_t ep, zap_event_t event);
  [[gnu::noinline]] bool on_event(zap_event& event);
  void on_failed_operation(zap_err_t status);
  [[gnu::noinline]] void finish(std::exception_ptr failure, const zap_event& event);
  [[nodiscard]] char* at(std::size_t offset) const {
    return pointer_to<char>(remote_address_ + offset);
  }

  const Address& address_;
  EndpointHandle ep_;
  RemoteMap remote_{nullptr};
  std::uint64_t remote_address_ = 0;
  Handler handler_;
  std::optional<Fatal> refusal_;
  std::atomic<bool> handling_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> connected_ = false;
  bool done_ = false;
  bool succeeded_ = false;  // The handler finished, even if the connection has failed since.
  bool ended_ = true;
  std::exception_ptr failure_;  // Only the first failure is kept.
};

}  // namespace libzap::cli

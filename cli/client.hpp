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

// Stops at the first address for which `connect` does not throw. It says so when it falls back.
void try_each_address(std::span<const Address> addresses,
                      const std::function<void(const Address&)>& connect);

// A connection to a server that shares a map at once. Its calls block, and throw what went wrong.
class Client : Immovable {
 public:
  // Handles completions and messages, on the I/O thread. True ends wait(), and so does a throw.
  using Handler = std::function<bool(const zap_event&)>;

  // To the first of `addresses` that answers.
  static std::unique_ptr<Client> connect(std::span<const Address> addresses, Bytes request,
                                         std::chrono::milliseconds timeout);
  explicit Client(const Address& address);
  ~Client();

  // Connects, and waits up to `timeout` more for the server's map.
  void open(Bytes request, std::chrono::milliseconds timeout);
  [[nodiscard]] bool has_connected() const { return connected_; }

  [[nodiscard]] const Address& address() const { return address_; }
  [[nodiscard]] zap_ep_t ep() const { return ep_.get(); }
  [[nodiscard]] std::size_t remote_size() const { return remote_.size(); }

  // These only submit.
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

  // Sets the handler, while nothing is under way.
  void start(Handler handler);

  // Waits until the handler is done, or until `deadline`, which gives false.
  bool wait(std::chrono::steady_clock::time_point deadline =
                std::chrono::steady_clock::time_point::max());

 private:
  // If the connection has ended, wait() throws the cause, which this status does not have.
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
  bool succeeded_ = false;  // whatever has happened to the connection since
  bool ended_ = true;
  std::exception_ptr failure_;  // the first
};

}  // namespace libzap::cli

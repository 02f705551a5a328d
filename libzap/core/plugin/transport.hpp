#pragma once

#include <zap/transport.h>

#include <list>
#include <string_view>

#include "libzap/core/base/settings.hpp"
#include "libzap/core/loop/io_thread.hpp"

struct zap {};

namespace libzap {

// A loaded plugin and the threads that serve it. It is never destroyed.
class Transport : public zap, Immovable {
 public:
  static Transport& named(std::string_view name);
  explicit Transport(const zap_transport& plugin) : plugin_(plugin) {}

  [[nodiscard]] const zap_transport& plugin() const { return plugin_; }

  // Each starts a thread if it must, and counts one more endpoint on the one that it returns.
  IoThread& listener_thread();
  IoThread& pool_thread(int pool, std::size_t limit);
  IoThread& rail_thread(std::size_t rail);  // which is in none of the pools

  // Stops the pools' threads. Returns 0 or an errno value.
  int terminate(int timeout_seconds);

 private:
  IoThread& start_thread(int pool);
  IoThread& only_thread_of(int pool);

  const zap_transport plugin_;
  const std::size_t pool_count_ = pool_count_from_environment();
  std::list<IoThread> threads_;  // under process_mutex(); endpoints point to them, so none leaves
};

}  // namespace libzap

#include "libzap/core/plugin/transport.hpp"

#include <algorithm>
#include <vector>

#include "libzap/core/base/error.hpp"
#include "libzap/core/base/process.hpp"
#include "libzap/core/plugin/plugin_loader.hpp"

namespace libzap {
namespace {

constexpr int kListenerPool = -1;

Transport* find_loaded(std::string_view name) {
  const std::lock_guard lock(process_mutex());
  auto& loaded = immortal<std::list<Transport>>();
  const auto found = std::ranges::find(loaded, name, [](auto& each) { return each.plugin().name; });
  return found == loaded.end() ? nullptr : &*found;
}

}  // namespace

Transport& Transport::named(std::string_view name) {
  if (Transport* transport = find_loaded(name)) {
    return *transport;
  }
  // Outside our lock, because a library's constructor may call zap_get() under the loader's.
  const zap_transport plugin = load_plugin(name);
  const std::lock_guard lock(process_mutex());
  Transport* rival = find_loaded(name);
  return rival != nullptr ? *rival : immortal<std::list<Transport>>().emplace_back(plugin);
}

IoThread& Transport::start_thread(int pool) {
  const auto spare = std::ranges::find_if(threads_, &IoThread::reusable);
  IoThread& thread = spare != threads_.end() ? *spare : threads_.emplace_back();
  thread.start(fmt::format("zap_{}_io", plugin_.name), pool);
  return thread;
}

IoThread& Transport::only_thread_of(int pool) {
  const std::lock_guard lock(process_mutex());
  const auto found = std::ranges::find_if(
      threads_, [pool](const IoThread& thread) { return thread.serves(pool); });
  IoThread& thread = found != threads_.end() ? *found : start_thread(pool);
  ++thread.stats().endpoints;
  return thread;
}

IoThread& Transport::listener_thread() { return only_thread_of(kListenerPool); }

IoThread& Transport::rail_thread(std::size_t rail) {
  return only_thread_of(static_cast<int>(pool_count_ + rail - 1));
}

IoThread& Transport::pool_thread(int pool, std::size_t limit) {
  pool = static_cast<int>(static_cast<std::size_t>(std::max(pool, 0)) % pool_count_);
  const std::lock_guard lock(process_mutex());
  IoThread* best = nullptr;
  std::size_t count = 0;
  for (IoThread& thread : threads_) {
    if (thread.serves(pool) && !thread.blocked()) {
      ++count;
      if (best == nullptr || thread.stats().endpoints < best->stats().endpoints) {
        best = &thread;
      }
    }
  }
  if (best == nullptr || (best->stats().endpoints > 0 && count < limit)) {
    best = &start_thread(pool);
  }
  ++best->stats().endpoints;
  return *best;
}

int Transport::terminate(int timeout_seconds) {
  timespec deadline{};
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += timeout_seconds;

  std::vector<IoThread*> stopping;
  {
    const std::lock_guard lock(process_mutex());
    for (IoThread& thread : threads_) {
      if (!thread.serves(kListenerPool) && thread.request_stop()) {
        stopping.push_back(&thread);
      }
    }
  }
  int result = 0;
  for (IoThread* thread : stopping) {
    const int error = thread->join(timeout_seconds > 0 ? &deadline : nullptr);
    result = result != 0 ? result : error;
  }
  return result;
}

}  // namespace libzap

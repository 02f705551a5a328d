#pragma once

#include <sys/time.h>

#include <chrono>
#include <exception>
#include <functional>
#include <list>
#include <memory>

#include "support/immovable.hpp"

struct event;
struct event_base;

namespace libzap::cli {

// A server's main thread: timers, until SIGINT or SIGTERM. It catches those from its construction.
class MainLoop : Immovable {
 public:
  MainLoop();

  void every(std::chrono::milliseconds period, std::function<void()> action);

  // Throws what an action throws.
  void run();

 private:
  struct Handler {
    MainLoop& loop;
    std::function<void()> action;
    std::unique_ptr<event, void (*)(event*)> handle;
  };

  void add(int signal, const timeval* period, std::function<void()> action);

  std::unique_ptr<event_base, void (*)(event_base*)> base_;
  std::list<Handler> handlers_;
  std::exception_ptr failure_;
};

}  // namespace libzap::cli

#pragma once

#include <map>
#include <set>

#include "daemon/config/config.hpp"
#include "daemon/runtime/scheduler.hpp"

namespace libzap::daemon {

// Makes HTTP requests with libcurl, on the main thread, and keeps their connections for the next.
class HttpClient : Immovable {
 public:
  using OnLine = std::function<void(std::string_view line)>;

  struct Request {
    std::string url;
    std::string body;
    std::chrono::milliseconds timeout;  // with `on_line`, only for the connection
    OnLine on_line{};                   // takes a response that has no end, line by line
  };

  struct Response {
    long status = 0;
    std::string body;
  };

  // `headers` go with each request.
  HttpClient(cli::MainLoop& loop, TlsFiles tls, std::vector<std::string> headers);
  ~HttpClient();

  // Throws Failure unless there is a whole response.
  Task<Response> post(const Request& request);

  // Makes the requests that are under way fail with that cause.
  void cancel_all(const std::string& cause);

 private:
  struct Transfer;

  void configure(Transfer& transfer, const Request& request) const;
  void watch(int socket, int events);
  void advance(int socket);

  cli::MainLoop& loop_;
  const TlsFiles tls_;
  const std::vector<std::string> headers_;
  cli::MainLoop::Timer timer_;
  std::map<int, cli::MainLoop::Timer> sockets_;
  std::set<Transfer*> transfers_;
  void* multi_ = nullptr;  // libcurl's CURLM
};

}  // namespace libzap::daemon

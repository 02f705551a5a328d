#pragma once

#include <nlohmann/json_fwd.hpp>

#include "daemon/etcd/http_client.hpp"

namespace libzap::daemon {

// A client of etcd's v3 API, through the JSON gateway that each etcd has. All its reads are
// linearizable. It keeps to one endpoint until a request fails there. That ends all requests, so
// that no watch is left on a node which has fallen silent. Only the main thread uses it.
class Etcd : Immovable {
 public:
  struct Entry {
    std::string key;
    std::optional<std::string> value;  // nothing if a watch tells of its deletion
    std::uint64_t revision = 0;        // of its last change
    std::uint64_t lease = 0;
  };

  // Some entries, and the state of etcd when it gave them.
  struct Result {
    std::vector<Entry> entries;
    std::uint64_t revision = 0;
    bool has_more = false;
    bool has_succeeded = false;  // of a transaction
  };

  // It makes its changes only if each condition's key still has that revision, or with 0 is absent.
  struct Transaction {
    std::vector<std::pair<std::string, std::uint64_t>> conditions;
    std::vector<Entry> changes;
  };

  Etcd(cli::MainLoop& loop, const ClusterConfig& config);

  // close() makes all requests fail. It frees the connections once no task uses them.
  void open();
  void close();
  void free_connections() { http_.reset(); }
  [[nodiscard]] bool is_open() const { return !closed_.is_set(); }
  Task<> pause(Clock::duration time);  // which throws Failure once it is closed

  // Each of these throws Failure. A transaction that has failed in that way may yet take effect.
  Task<Result> get(std::string key);
  Task<Result> scan(std::string prefix, std::string from, std::uint64_t revision);
  Task<Result> commit(const Transaction& transaction);
  Task<std::uint64_t> grant(std::chrono::seconds time_to_live);
  Task<bool> keep_alive(std::uint64_t lease);  // which returns false if it has ended
  Task<> revoke(std::uint64_t lease);

  // Reports the changes after that revision. It returns if etcd no longer has them all.
  Task<> watch(std::string prefix, std::uint64_t revision,
               const std::function<void(const Result&)>& report);

  void set_endpoints(const std::vector<std::string>& endpoints);
  void end_requests(const std::string& cause);
  void try_next_endpoint(const std::string& cause);
  [[nodiscard]] const std::string& endpoint() const { return endpoints_[current_]; }
  [[nodiscard]] std::uint64_t requests() const { return requests_; }

 private:
  Task<std::string> post(const char* path, HttpClient::Request request);
  Task<nlohmann::json> call(const char* path, const nlohmann::json& request,
                            std::chrono::milliseconds timeout);

  cli::MainLoop& loop_;
  std::vector<std::string> endpoints_;
  std::map<std::string, std::string> causes_;  // by endpoint, since the last answer
  const TlsFiles tls_;
  const std::chrono::milliseconds quick_timeout_;  // of what a lease depends on
  std::optional<HttpClient> http_;
  std::size_t current_;
  std::uint64_t cancellations_ = 0;
  std::uint64_t requests_ = 0;
  Event closed_;
};

}  // namespace libzap::daemon

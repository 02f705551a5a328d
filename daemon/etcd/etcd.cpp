#include "daemon/etcd/etcd.hpp"

#include <openssl/evp.h>

#include <nlohmann/json.hpp>

namespace libzap::daemon {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::json;

constexpr auto kSlowTimeout = 10s;

// Ends a watch whose revision etcd no longer has, or does not have yet.
struct HistoryLost {};

std::string to_base64(const std::string& bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), region::bytes_of(bytes).data(),
                  static_cast<int>(bytes.size()));
  return text;
}

std::string from_base64(const std::string& text) {
  std::string bytes(text.size(), '\0');
  const int length = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                     region::bytes_of(text).data(), static_cast<int>(text.size()));
  if (length < 0) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "its answer is not in base64");
  }
  bytes.resize(static_cast<std::size_t>(length) - (text.size() - text.find_last_not_of('=') - 1));
  return bytes;
}

// The gateway writes 64-bit numbers as text, and leaves out those that are 0.
std::uint64_t number_in(const Json& object, const char* key) {
  return static_cast<std::uint64_t>(std::stoll(object.value(key, "0")));
}

std::string end_of(std::string prefix) {
  ++prefix.back();
  return to_base64(prefix);
}

Etcd::Entry entry_of(const Json& pair) {
  return {from_base64(pair.at("key")), from_base64(pair.value("value", "")),
          number_in(pair, "mod_revision"), number_in(pair, "lease")};
}

Etcd::Result result_of(const Json& reply) {
  const Json& header = reply.at("header");
  Etcd::Result result{{},
                      number_in(header, "revision"),
                      reply.value("more", false),
                      reply.value("succeeded", false)};
  for (const Json& pair : reply.value("kvs", Json::array())) {
    result.entries.push_back(entry_of(pair));
  }
  for (const Json& event : reply.value("events", Json::array())) {
    Etcd::Entry& entry = result.entries.emplace_back(entry_of(event.at("kv")));
    if (event.value("type", "PUT") == "DELETE") {
      entry.value.reset();
    }
  }
  return result;
}

// The answer to a streaming call is wrapped, and has a failure in its body.
Json unwrapped(std::string_view text) {
  Json reply = Json::parse(text, nullptr, false);
  if (!reply.is_object()) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "its answer is not that of etcd 3.4 or later: {}",
                  printable(text.substr(0, std::min<std::size_t>(text.find('\n'), 100))));
  }
  if (const auto error = reply.find("error"); error != reply.end()) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "{}",
                  printable((error->is_object() ? *error : reply).value("message", "it failed")));
  }
  return reply.contains("result") ? std::move(reply["result"]) : std::move(reply);
}

}  // namespace

// The members start at different endpoints, which spreads their load.
Etcd::Etcd(cli::MainLoop& loop, const ClusterConfig& config)
    : loop_(loop),
      endpoints_(config.etcd),
      tls_(config.tls),
      quick_timeout_(std::max<std::chrono::milliseconds>(1s, config.lease / 6)),
      current_(region::random_id() / 2 % endpoints_.size()) {
  closed_.set();
}

// With this header, a node that has lost its leader refuses requests, and ends watches.
void Etcd::open() {
  if (!http_) {
    http_.emplace(loop_, tls_,
                  std::vector<std::string>{"Grpc-Metadata-Hasleader: true", "Expect:"});
  }
  closed_.reset();
}

void Etcd::close() {
  closed_.set();
  end_requests("the daemon is stopping");
}

Task<> Etcd::pause(Clock::duration time) {
  co_await closed_.wait(Clock::now() + time);
  if (!is_open()) {
    throw Failure(ZAP_ERR_NOT_CONNECTED, "the daemon is stopping");
  }
}

void Etcd::set_endpoints(const std::vector<std::string>& endpoints) {
  if (endpoints != endpoints_) {
    endpoints_ = endpoints;
    causes_.clear();
    try_next_endpoint("the endpoints have changed");
  }
}

void Etcd::end_requests(const std::string& cause) {
  ++cancellations_;
  if (http_) {
    http_->cancel_all(cause);
  }
}

void Etcd::try_next_endpoint(const std::string& cause) {
  current_ = (current_ + 1) % endpoints_.size();
  end_requests(cause);
}

Task<std::string> Etcd::post(const char* path, HttpClient::Request request) {
  if (!is_open() || !http_) {
    throw Failure(ZAP_ERR_NOT_CONNECTED, "the daemon is stopping");
  }
  const std::string place = endpoint();
  const std::uint64_t cancellations = cancellations_;
  request.url = place + path;
  ++requests_;
  try {
    HttpClient::Response response = co_await http_->post(request);
    if (response.status != 200 || request.on_line || response.body.starts_with("{\"error\"")) {
      const Json reply = response.body.empty() ? Json::object() : unwrapped(response.body);
      throw Failure(ZAP_ERR_REMOTE_OPERATION, "{}",
                    printable(reply.value("message", "it hung up")));
    }
    causes_.clear();
    co_return std::move(response.body);
  } catch (const std::exception& error) {
    if (cancellations == cancellations_) {
      causes_[place] = error.what();
      try_next_endpoint(error.what());
    }
    std::map<std::string, std::string> causes = causes_;
    causes.emplace(place, error.what());
    std::string all;
    for (const auto& [url, cause] : causes) {
      all += fmt::format("{}etcd at {}: {}", all.empty() ? "" : "; ", url, cause);
    }
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "{}", all);
  }
}

Task<Json> Etcd::call(const char* path, const Json& request, std::chrono::milliseconds timeout) {
  HttpClient::Request whole{"", request.dump(), timeout};
  const std::string body = co_await post(path, std::move(whole));
  co_return unwrapped(body);
}

Task<Etcd::Result> Etcd::get(std::string key) {
  const Json request{{"key", to_base64(key)}};
  co_return result_of(co_await call("/v3/kv/range", request, quick_timeout_));
}

// A revision of 0 is the latest.
Task<Etcd::Result> Etcd::scan(std::string prefix, std::string from, std::uint64_t revision) {
  const Json request{{"key", to_base64(from)},
                     {"range_end", end_of(std::move(prefix))},
                     {"limit", region::kPageLength},
                     {"revision", revision}};
  co_return result_of(co_await call("/v3/kv/range", request, kSlowTimeout));
}

Task<Etcd::Result> Etcd::commit(const Transaction& transaction) {
  Json request = Json::object();
  for (const auto& [key, revision] : transaction.conditions) {
    request["compare"].push_back(
        {{"key", to_base64(key)}, {"target", "MOD"}, {"mod_revision", revision}});
  }
  for (const Entry& change : transaction.changes) {
    Json details{{"key", to_base64(change.key)}};
    if (change.value) {
      details.update(
          {{"value", to_base64(*change.value)}, {"lease", std::to_string(change.lease)}});
    }
    request["success"].push_back(
        {{change.value ? "request_put" : "request_delete_range", details}});
  }
  co_return result_of(co_await call("/v3/kv/txn", request, kSlowTimeout));
}

Task<std::uint64_t> Etcd::grant(std::chrono::seconds time_to_live) {
  const Json request{{"TTL", time_to_live.count()}};
  co_return number_in(co_await call("/v3/lease/grant", request, 2 * quick_timeout_), "ID");
}

Task<bool> Etcd::keep_alive(std::uint64_t lease) {
  const Json request{{"ID", std::to_string(lease)}};
  const Json reply = co_await call("/v3/lease/keepalive", request, quick_timeout_);
  co_return number_in(reply, "TTL") != 0;
}

Task<> Etcd::revoke(std::uint64_t lease) {
  const Json request{{"ID", std::to_string(lease)}};
  co_await call("/v3/lease/revoke", request, quick_timeout_);
}

Task<> Etcd::watch(std::string prefix, std::uint64_t revision,
                   const std::function<void(const Result&)>& report) {
  const Json request{{"create_request",
                      {{"key", to_base64(prefix)},
                       {"range_end", end_of(prefix)},
                       {"start_revision", revision + 1}}}};
  const auto on_line = [&](std::string_view line) {
    const Json reply = unwrapped(line);
    const Result result = result_of(reply);
    if (reply.value("canceled", false) || result.revision < revision) {
      throw HistoryLost();
    }
    report(result);
  };
  HttpClient::Request whole{"", request.dump(), quick_timeout_, on_line};
  try {
    co_await post("/v3/watch", std::move(whole));
  } catch (const HistoryLost&) {
    log::debug("etcd does not have the changes after revision {}", revision);
  }
}

}  // namespace libzap::daemon

#include "daemon/etcd/http_client.hpp"

#include <curl/curl.h>
#include <event2/event.h>

#include "support/owned.hpp"

namespace libzap::daemon {

struct HttpClient::Transfer : Immovable {
  explicit Transfer(HttpClient& its_client) : client(its_client) {
    if (!easy) {
      throw std::bad_alloc();
    }
    client.transfers_.insert(this);
  }
  ~Transfer() {
    curl_multi_remove_handle(client.multi_, easy.get());
    client.transfers_.erase(this);
  }

  static std::size_t on_bytes(char* bytes, std::size_t /*one*/, std::size_t length, void* self) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    transfer.changed.notify_all();
    return outcome_of([&] { transfer.body.append(bytes, length); }) ? 0 : length;
  }

  void end(std::string its_cause) {
    if (!std::exchange(has_ended, true)) {
      cause = std::move(its_cause);
      changed.notify_all();
    }
  }

  HttpClient& client;
  std::array<char, CURL_ERROR_SIZE> error{};
  std::string body;
  Owned<curl_slist, curl_slist_free_all> headers;
  const Owned<CURL, curl_easy_cleanup> easy{curl_easy_init()};
  Event changed;
  bool has_ended = false;
  std::string cause;  // of a failure
};

HttpClient::HttpClient(cli::MainLoop& loop, TlsFiles tls, std::vector<std::string> headers)
    : loop_(loop),
      tls_(std::move(tls)),
      headers_(std::move(headers)),
      timer_(loop, [this] { advance(CURL_SOCKET_TIMEOUT); }) {
  if (curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK) {
    multi_ = curl_multi_init();
  }
  if (multi_ == nullptr) {
    throw Failure(ZAP_ERR_RESOURCE, "cannot start libcurl");
  }
  const curl_socket_callback on_socket = [](CURL*, int socket, int events, void* self, void*) {
    return outcome_of([&] { static_cast<HttpClient*>(self)->watch(socket, events); }) ? -1 : 0;
  };
  const curl_multi_timer_callback on_timer = [](CURLM*, long delay_ms, void* self) {
    cli::MainLoop::Timer& timer = static_cast<HttpClient*>(self)->timer_;
    timer.stop();
    const auto start = [&] { timer.start(std::chrono::milliseconds(delay_ms)); };
    return delay_ms >= 0 && outcome_of(start) ? -1 : 0;
  };
  curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, on_socket);
  curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, on_timer);
  curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
}

HttpClient::~HttpClient() { curl_multi_cleanup(multi_); }

void HttpClient::watch(int socket, int events) {
  sockets_.erase(socket);
  if (events != CURL_POLL_REMOVE) {
    const auto kind = static_cast<short>(EV_PERSIST | ((events & CURL_POLL_IN) != 0 ? EV_READ : 0) |
                                         ((events & CURL_POLL_OUT) != 0 ? EV_WRITE : 0));
    sockets_.try_emplace(socket, loop_, socket, kind, [this, socket] { advance(socket); })
        .first->second.start(std::chrono::days(1));
  }
}

void HttpClient::advance(int socket) {
  int count = 0;
  curl_multi_socket_action(multi_, socket, 0, &count);
  while (const CURLMsg* message = curl_multi_info_read(multi_, &count)) {
    void* own = nullptr;
    curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &own);
    Transfer& transfer = *static_cast<Transfer*>(own);
    if (const CURLcode result = message->data.result; result == CURLE_OK) {
      transfer.end("");
    } else {
      transfer.end(transfer.error[0] != 0 ? transfer.error.data() : curl_easy_strerror(result));
    }
  }
}

void HttpClient::configure(Transfer& transfer, const Request& request) const {
  CURL* easy = transfer.easy.get();
  for (const std::string& header : headers_) {
    if (curl_slist* list = curl_slist_append(transfer.headers.get(), header.c_str())) {
      std::ignore = transfer.headers.release();  // `list` has taken it in
      transfer.headers.reset(list);
    }
  }
  curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer.headers.get());
  curl_easy_setopt(easy, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request.body.c_str());
  curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  curl_easy_setopt(easy, CURLOPT_PROXY, "");
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(easy, request.on_line ? CURLOPT_CONNECTTIMEOUT_MS : CURLOPT_TIMEOUT_MS,
                   long{request.timeout.count()});
  curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer.error.data());
  curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, Transfer::on_bytes);
  curl_easy_setopt(easy, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(easy, CURLOPT_PRIVATE, &transfer);
  if (!tls_.ca.empty()) {
    curl_easy_setopt(easy, CURLOPT_CAINFO, tls_.ca.c_str());
    curl_easy_setopt(easy, CURLOPT_CAPATH, nullptr);  // so that no other authority counts
  }
  if (!tls_.cert.empty()) {
    curl_easy_setopt(easy, CURLOPT_SSLCERT, tls_.cert.c_str());
    curl_easy_setopt(easy, CURLOPT_SSLKEY, tls_.key.c_str());
  }
}

Task<HttpClient::Response> HttpClient::post(const Request& request) {
  Transfer transfer(*this);
  configure(transfer, request);
  if (const CURLMcode code = curl_multi_add_handle(multi_, transfer.easy.get()); code != CURLM_OK) {
    throw Failure(ZAP_ERR_RESOURCE, "{}", curl_multi_strerror(code));
  }
  while (!transfer.has_ended) {
    co_await transfer.changed.wait();
    std::size_t start = 0;
    for (std::size_t end = 0;
         request.on_line && (end = transfer.body.find('\n', start)) != std::string::npos;
         start = end + 1) {
      request.on_line(std::string_view(transfer.body).substr(start, end - start));
    }
    transfer.body.erase(0, start);
  }
  if (!transfer.cause.empty()) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "{}", transfer.cause);
  }
  Response response{0, std::move(transfer.body)};
  curl_easy_getinfo(transfer.easy.get(), CURLINFO_RESPONSE_CODE, &response.status);
  co_return response;
}

void HttpClient::cancel_all(const std::string& cause) {
  for (Transfer* transfer : transfers_) {
    transfer->end(cause);
  }
}

}  // namespace libzap::daemon

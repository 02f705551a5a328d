#pragma once

#include "libzap/region/route.hpp"
#include "support/shared_memory.hpp"

struct zap_publication {};

namespace libzap::region {

// A buffer that the daemon reads. It is published again on each new connection.
class Publication : public zap_publication,
                    public std::enable_shared_from_this<Publication>,
                    Immovable {
 public:
  // Makes the application's handle, which free() gives up. This blocks.
  static Publication& open(Client& client, PublishRequest request, Bytes buffer);
  Publication(Client& client, PublishRequest request, Bytes buffer);
  void free();

  // These two touch only memory.
  void begin();
  void commit(std::size_t length);

  void notify();

 private:
  using Lock = std::unique_lock<std::mutex>;

  [[nodiscard]] std::span<Hash> list_at(std::size_t offset, std::size_t length) const;
  void leave_copy(Bytes value, std::span<const Hash> list);
  Task<> publish();
  Connection::CallPtr start_call(Connection& connection);
  void on_published(const ConnectionPtr& connection);
  void republish_later();
  static Task<> republish(std::shared_ptr<Publication> self);
  void report_refusal(const char* cause, std::string& last_cause);
  bool is_wanted();

  const std::shared_ptr<Client> client_;
  const PublishRequest request_;
  Route route_;
  const Bytes buffer_;
  const Mapping control_block_;
  std::shared_ptr<Publication> handle_;

  // Only the application's updating thread uses these.
  Version version_;
  std::uint64_t copied_for_ = 0;

  std::mutex mutex_;
  std::vector<MapReference> maps_;  // of the control block and the buffer, until free()
  ConnectionPtr connection_;
  unsigned notices_ = 0;  // the one on its way, and those asked for since
};

}  // namespace libzap::region

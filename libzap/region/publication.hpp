#pragma once

#include "libzap/region/client.hpp"
#include "support/shared_memory.hpp"

struct zap_publication {};

namespace libzap::region {

// A buffer that the daemon reads. It is offered again on each new connection.
class Publication : public zap_publication,
                    public std::enable_shared_from_this<Publication>,
                    Immovable {
 public:
  // The application's handle, which free() gives up.
  static Publication& open(Client& client, PublishRequest offer, Bytes buffer);
  Publication(Client& client, PublishRequest offer, Bytes buffer);
  void free();

  // These two touch only memory.
  void begin();
  void commit(std::size_t length);

  void notify();

 private:
  using Lock = std::unique_lock<std::mutex>;

  void announce();
  void announce_later();
  void announce_again() noexcept;

  const std::shared_ptr<Client> client_;
  const PublishRequest offer_;
  const Bytes buffer_;
  const Mapping desk_;
  std::shared_ptr<Publication> handle_;

  // The application's.
  Version version_;
  std::uint64_t copied_for_ = 0;

  std::string refusal_;  // the errands'

  std::mutex mutex_;
  std::vector<MapReference> maps_;  // the desk's and the buffer's, until it is freed
  std::shared_ptr<Session> session_;
  unsigned notices_ = 0;  // since the one that is on its way, and with it
};

}  // namespace libzap::region

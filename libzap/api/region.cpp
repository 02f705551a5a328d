// The functions of zap/region.h for clients and handles.
#include "libzap/api/region_arguments.hpp"
#include "support/owned.hpp"

using namespace libzap;
using namespace libzap::region;

namespace {

std::vector<std::string> list_of(const char* const* texts) {
  std::vector<std::string> list;
  while (texts != nullptr && texts[list.size()] != nullptr) {
    list.emplace_back(texts[list.size()]);
  }
  return list;
}

void describe(const Description& description, zap_region_info_fn_t report, void* context) {
  std::vector<zap_region_hop> route;
  route.reserve(description.route.size());
  for (const Hop& hop : description.route) {
    route.push_back({hop.daemon, hop.region.c_str(), hop.address.c_str()});
  }
  const zap_region_info info{description.name.c_str(),
                             description.size,
                             description.flags,
                             description.saved_ms,
                             static_cast<unsigned>(description.access),
                             public_form(description.version),
                             description.source.c_str(),
                             description.stale_cause.c_str(),
                             description.series,
                             route.data(),
                             route.size(),
                             description.huge_bytes};
  required(report, "the function to report to")(&info, context);
}

Client& new_client(const char* const* addresses, size_t count, const zap_client_options* options) {
  std::vector<Address> parsed;
  for (const char* text : std::span(required(addresses, "the list of addresses"), count)) {
    parsed.push_back(Address::parse(required(text, "an address")));
  }
  return Client::make(std::move(parsed), checked_options(options));
}

void free_client(Client* client) { zap_client_free(client); }

Task<> connect_client(Client& client) { co_await client.connection(); }

Task<> stat_region(Client& client, std::string name, zap_region_info_fn_t report, void* context) {
  const std::string request = encode(Target{std::move(name)});
  const auto description = decode<Description>(co_await client.call(Method::kStat, request));
  describe(description, report, context);
}

Task<> list_regions(Client& client, zap_region_info_fn_t report, void* context) {
  const auto descriptions =
      decode<std::vector<Description>>(co_await client.call(Method::kList, ""));
  for (const Description& description : descriptions) {
    describe(description, report, context);
  }
}

Task<> open_region(zap_region_t* out, Client& client, std::string name, unsigned access) {
  Handle::Ptr handle = co_await Handle::open(client, name, access);
  *out = handle.release();
}

}  // namespace

zap_err_t zap_client_connect(zap_client_t* out, const char* const* addresses, size_t count,
                             const zap_client_options* options) {
  return guarded([&] {
    *required(out, "the place for the client") = nullptr;
    Owned<Client, free_client> client(&new_client(addresses, count, options));
    client->block_on(connect_client(*client));
    *out = client.release();
  });
}

zap_err_t zap_client_connect_async(zap_client_t* out, const char* const* addresses, size_t count,
                                   const zap_client_options* options, zap_region_done_fn_t done,
                                   void* context) {
  return guarded([&] {
    *required(out, "the place for the client") = nullptr;
    Client& client = new_client(addresses, count, options);
    *out = &client;  // before the callback can run
    try {
      start_async(client, connect_client(client), done, context);
    } catch (...) {
      zap_client_free(std::exchange(*out, nullptr));
      throw;
    }
  });
}

void zap_client_free(zap_client_t client) {
  if (client != nullptr) {
    guarded([&] { static_cast<Client*>(client)->newest().free(); });
  }
}

const char* zap_client_address(zap_client_t client) {
  return static_cast<Client*>(client)->newest().address().c_str();
}

uint64_t zap_client_daemon(zap_client_t client) {
  return static_cast<Client*>(client)->newest().epoch();
}

zap_err_t zap_client_status(zap_client_t client, char** json) {
  return guarded([&] {
    *required(json, "the place for the text") = nullptr;
    *json = strdup(client_of(client).block_on(client_of(client).call(Method::kStatus, "")).c_str());
    if (*json == nullptr) {
      throw std::bad_alloc();
    }
  });
}

const zap_interrupt* zap_set_interrupt(const zap_interrupt* interrupt) {
  const bool checks = interrupt != nullptr && interrupt->check != nullptr;
  return std::exchange(CallerExecutor::thread_interrupt, checks ? interrupt : nullptr);
}

zap_err_t zap_region_create(zap_client_t client, const char* name, uint64_t size,
                            const zap_region_options* options) {
  return guarded([&] {
    const zap_region_options given = checked_options(options);
    const Spec spec{
        name_of(name), size, given.flags, {list_of(given.readers), list_of(given.writers)}};
    client_of(client).block_on(
        client_of(client).call_once(Method::kCreate, encode(spec), "the creation"));
  });
}

zap_err_t zap_region_remove(zap_client_t client, const char* name) {
  return guarded([&] {
    const std::string request = encode(Target{name_of(name)});
    client_of(client).block_on(
        client_of(client).call_once(Method::kRemove, request, "the removal"));
  });
}

zap_err_t zap_region_stat(zap_client_t client, const char* name, zap_region_info_fn_t report,
                          void* context) {
  return guarded([&] {
    client_of(client).block_on(stat_region(client_of(client), name_of(name), report, context));
  });
}

zap_err_t zap_region_stat_async(zap_client_t client, const char* name, zap_region_info_fn_t report,
                                zap_region_done_fn_t done, void* context) {
  return guarded([&] {
    start_async(client_of(client), stat_region(client_of(client), name_of(name), report, context),
                done, context);
  });
}

zap_err_t zap_region_list(zap_client_t client, zap_region_info_fn_t report, void* context) {
  return guarded(
      [&] { client_of(client).block_on(list_regions(client_of(client), report, context)); });
}

zap_err_t zap_region_list_async(zap_client_t client, zap_region_info_fn_t report,
                                zap_region_done_fn_t done, void* context) {
  return guarded([&] {
    start_async(client_of(client), list_regions(client_of(client), report, context), done, context);
  });
}

zap_err_t zap_region_open(zap_region_t* out, zap_client_t client, const char* name,
                          zap_access_t access) {
  return guarded([&] {
    *required(out, "the place for the region") = nullptr;
    client_of(client).block_on(open_region(out, client_of(client), name_of(name), access));
  });
}

zap_err_t zap_region_open_async(zap_region_t* out, zap_client_t client, const char* name,
                                zap_access_t access, zap_region_done_fn_t done, void* context) {
  return guarded([&] {
    *required(out, "the place for the region") = nullptr;
    start_async(client_of(client), open_region(out, client_of(client), name_of(name), access), done,
                context);
  });
}

void zap_region_close(zap_region_t region) {
  if (region != nullptr) {
    Handle::close(static_cast<Handle*>(region));
  }
}

uint64_t zap_region_size(zap_region_t region) { return static_cast<Handle*>(region)->size(); }

uint64_t zap_region_flags(zap_region_t region) { return static_cast<Handle*>(region)->flags(); }

zap_err_t zap_region_sync(zap_region_t region) {
  return guarded([&] { handle_of(region).client().block_on(handle_of(region).sync()); });
}

zap_err_t zap_region_map(zap_region_t region, void** out) {
  return guarded([&] {
    *required(out, "the place for the pointer") = nullptr;
    *out = block_on(region, handle_of(region).map());
  });
}

// The functions of zap/region.h for clients and handles.
#include "libzap/api/region_arguments.hpp"
#include "support/owned.hpp"

using namespace libzap;
using namespace libzap::region;

namespace {

Client& new_client(const char* const* addresses, size_t count, const zap_client_options* options) {
  std::vector<Address> parsed;
  for (const char* text : std::span(required(addresses, "the list of addresses"), count)) {
    parsed.push_back(Address::parse(required(text, "an address")));
  }
  return Client::make(std::move(parsed), checked_options(options));
}

void free_client(Client* client) { zap_client_free(client); }

Task<> connect_client(Client& client) {
  co_await client.connection();
  co_await client.rails().await_named();
  if (client.members().is_cluster()) {  // so that it has others to ask if this member fails
    const LocateRequest nothing;
    try {
      co_await client.members().locate(nothing);
    } catch (const ConnectionLost& lost) {
      log(ZAP_LOG_INFO, lost.what());
    }
  }
}

Task<> open_region(zap_region_t* out, Client& client, std::string name, unsigned access) {
  const Target target{std::move(name)};
  const Route route(client, target);
  Handle::Ptr handle = co_await Handle::open(route, target, access);
  *out = handle.release();
}

void give_text(char** out, const std::string& text) {
  *out = strdup(text.c_str());
  if (*out == nullptr) {
    throw std::bad_alloc();
  }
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

zap_err_t zap_client_rails(zap_client_t client, zap_rail_fn_t report, void* context) {
  return guarded([&] {
    required(report, "the callback");
    for (const RailPtr& each : client_of(client).rails().all()) {
      const RailReport state = each->report();
      const zap_rail rail{state.address.c_str(),
                          state.cause.c_str(),
                          state.is_lead != 0,
                          {state.read_bytes, state.written_bytes}};
      report(&rail, context);
    }
  });
}

zap_err_t zap_client_status(zap_client_t client, char** json) {
  return guarded([&] {
    *required(json, "the place for the text") = nullptr;
    give_text(json, client_of(client).block_on(client_of(client).call(Method::kStatus, "")));
  });
}

zap_err_t zap_client_members(zap_client_t client, char** json) {
  return guarded([&] {
    *required(json, "the place for the text") = nullptr;
    Route route(client_of(client));
    give_text(json, route.client().block_on(route.call(Method::kMembers, "")));
  });
}

zap_err_t zap_client_drain(zap_client_t client, const char* member, bool drain) {
  return guarded([&] {
    Client& own = client_of(client);
    check_name(required(member, "the member's name"), "a member's name");
    const std::vector<Member> members = own.block_on(list_members(own));
    const auto found = std::ranges::find(members, member, &Member::name);
    if (found == members.end() && own.members().is_cluster()) {
      throw Failure(ZAP_ERR_REMOTE_OPERATION, "no member '{}' is up; see zapctl members", member);
    }
    Route route = found == members.end() ? Route(own) : Route(own, *found);
    own.block_on(route.call(Method::kDrain, encode(std::uint64_t{drain ? 1U : 0U})));
  });
}

const zap_interrupt* zap_set_interrupt(const zap_interrupt* interrupt) {
  const bool checks = interrupt != nullptr && interrupt->check != nullptr;
  return std::exchange(CallerExecutor::thread_interrupt, checks ? interrupt : nullptr);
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

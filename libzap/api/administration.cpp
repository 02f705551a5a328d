// The functions of zap/region.h that make, change, describe and remove regions.
#include "libzap/api/region_arguments.hpp"
#include "libzap/region/all_members.hpp"
#include "libzap/region/backup.hpp"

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

std::vector<const char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<const char*> list(texts.size() + 1);
  std::ranges::transform(texts, list.begin(), [](const std::string& text) { return text.c_str(); });
  return list;
}

void describe(const Description& description, zap_region_info_fn_t report, void* context) {
  std::vector<zap_region_hop> route;
  route.reserve(description.route.size());
  for (const Hop& hop : description.route) {
    route.push_back({hop.daemon, hop.region.c_str(), hop.address.c_str()});
  }
  std::vector<zap_region_client> clients;
  clients.reserve(description.clients.size());
  for (const Use& use : description.clients) {
    clients.push_back(
        {use.identity.c_str(), use.address.c_str(), use.handles, use.holds, use.drafts});
  }
  const std::vector<const char*> readers = pointers_to(description.rights.readers);
  const std::vector<const char*> writers = pointers_to(description.rights.writers);
  const std::vector<const char*> members = pointers_to(description.members);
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
                             description.huge_bytes,
                             description.expire_ms,
                             description.clock_ms,
                             description.owner.c_str(),
                             readers.data(),
                             writers.data(),
                             clients.data(),
                             clients.size(),
                             {description.read_bytes, description.written_bytes},
                             members.data(),
                             description.replicas,
                             description.shards};
  required(report, "the function to report to")(&info, context);
}

Task<> stat_region(Client& client, std::string name, zap_region_info_fn_t report, void* context) {
  const Target target{std::move(name)};
  Route route(client, target);
  const auto description = decode<Description>(co_await route.call(Method::kStat, encode(target)));
  describe(description, report, context);
}

Task<> list_regions(Client& client, zap_region_info_fn_t report, void* context) {
  for (std::string after;;) {
    const std::vector<Description> page = co_await list_page(client, after);
    for (const Description& description : page) {
      describe(description, report, context);
    }
    if (page.size() < kPageLength) {
      break;
    }
    after = page.back().name;
  }
}

// `what` names the change, in case its outcome is unknown. Any member of a cluster can make it.
template <typename Request>
std::string change(zap_client_t client, Method method, const Request& request, const char* what) {
  Route route(client_of(client));
  return route.client().block_on(route.call_once(method, encode(request), what));
}

// The same for a change that the region's own member makes.
template <typename Request>
void change_region(zap_client_t client, Method method, const Request& request, const char* what) {
  Route route(client_of(client), request.target);
  route.client().block_on(route.call_once(method, encode(request), what));
}

void give_count(std::uint64_t* out, std::uint64_t count) {
  if (out != nullptr) {
    *out = count;
  }
}

}  // namespace

zap_err_t zap_region_create(zap_client_t client, const char* name, uint64_t size,
                            const zap_region_options* options) {
  return guarded([&] {
    const zap_region_options given = checked_options(options);
    const Spec spec{name_of(name),   size,
                    given.flags,     {list_of(given.readers), list_of(given.writers)},
                    given.expire_ms, given.replicas,
                    given.shards};
    change(client, Method::kCreate, spec, "the creation");
  });
}

zap_err_t zap_region_remove(zap_client_t client, const char* name) {
  return guarded([&] { change(client, Method::kRemove, Target{name_of(name)}, "the removal"); });
}

zap_err_t zap_region_remove_matching(zap_client_t client, const char* pattern, uint64_t* count) {
  return guarded([&] {
    check_name(required(pattern, "the pattern"), "a pattern");
    const std::string reply =
        change(client, Method::kRemoveMatching, std::string(pattern), "the removal");
    give_count(count, decode<std::uint64_t>(reply));
  });
}

zap_err_t zap_region_resize(zap_client_t client, const char* name, uint64_t size) {
  return guarded([&] {
    change_region(client, Method::kResize, ResizeRequest{{name_of(name)}, size}, "the resizing");
  });
}

zap_err_t zap_region_rename(zap_client_t client, const char* name, const char* new_name) {
  return guarded([&] {
    change_region(client, Method::kRename, NamingRequest{{name_of(name)}, name_of(new_name)},
                  "the renaming");
  });
}

zap_err_t zap_region_copy(zap_client_t client, const char* name, const char* new_name) {
  return guarded([&] {
    change_region(client, Method::kCopy, NamingRequest{{name_of(name)}, name_of(new_name)},
                  "the copying");
  });
}

zap_err_t zap_region_grant(zap_client_t client, const char* name, const char* const* readers,
                           const char* const* writers) {
  return guarded([&] {
    const RightsRequest request{{name_of(name)}, {list_of(readers), list_of(writers)}};
    change_region(client, Method::kGrant, request, "the grant");
  });
}

zap_err_t zap_region_revoke(zap_client_t client, const char* name, const char* const* identities) {
  return guarded([&] {
    const RightsRequest request{{name_of(name)}, {list_of(identities), {}}};
    change_region(client, Method::kRevoke, request, "the revocation");
  });
}

zap_err_t zap_region_sync_all(zap_client_t client, uint64_t* count) {
  return guarded(
      [&] { give_count(count, client_of(client).block_on(sync_all(client_of(client)))); });
}

zap_err_t zap_region_backup(zap_client_t client, const char* name, const char* path) {
  return guarded([&] { back_up(client_of(client), name_of(name), required(path, "the path")); });
}

zap_err_t zap_region_restore(zap_client_t client, const char* path, const char* name,
                             zap_region_info_fn_t report, void* context) {
  return guarded([&] {
    const std::string made = restore(client_of(client), required(path, "the path"),
                                     name == nullptr ? "" : name_of(name));
    if (report != nullptr) {
      client_of(client).block_on(stat_region(client_of(client), made, report, context));
    }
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

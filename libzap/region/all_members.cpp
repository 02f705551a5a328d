#include "libzap/region/all_members.hpp"

#include <algorithm>

#include "support/async/run_all.hpp"

namespace libzap::region {
namespace {

using Page = std::vector<Description>;

// Only a region's own member knows its version and its clients. One that does not answer leaves its
// regions as the cluster has recorded them, with the cause.
Task<> complete_page(Client& client, const Member& member, const std::string& request, Page& page) {
  Page own;
  std::string cause = "it does not serve the region at present";
  const Client::UseConnection ask = [&](const ConnectionPtr& connection) -> Task<> {
    own = decode<Page>(co_await connection->call(Method::kList, request, Connection::Pace::kSlow));
  };
  try {
    co_await client.members().client_for(member).use_connection(ask, true);
  } catch (const Failure& failure) {
    cause = failure.what();
  }
  for (Description& region : page) {
    if (!region.members.empty() && region.members.front() == member.name) {
      const auto found = std::ranges::lower_bound(own, region.name, {}, &Description::name);
      if (found != own.end() && found->name == region.name) {
        region = *found;
      } else {
        region.stale_cause =
            fmt::format("the member '{}' has not described it: {}", member.name, cause);
      }
    }
  }
}

Task<> sync_member(Client& client, const Member& member, std::uint64_t& count) {
  Route route(client, member);
  const std::string reply = co_await route.call(Method::kSyncAll, "");
  count += decode<std::uint64_t>(reply);
}

}  // namespace

Task<Page> list_page(Client& client, std::string after) {
  const std::string request = encode(Target{std::move(after)});
  Page page;
  const Client::UseConnection ask = [&](const ConnectionPtr& connection) -> Task<> {
    const Method method =
        connection->greeting().member.empty() ? Method::kList : Method::kListCluster;
    page = decode<Page>(co_await connection->call(method, request, Connection::Pace::kSlow));
  };
  Route route(client);
  co_await route.with_connection(ask, true);
  const std::vector<Member> members = co_await list_members(client);
  std::vector<Task<>> asks;
  for (const Member& member : members) {
    if (std::ranges::any_of(page, [&](const Description& region) {
          return !region.members.empty() && region.members.front() == member.name;
        })) {
      asks.push_back(complete_page(client, member, request, page));
    }
  }
  co_await run_all(std::move(asks));
  co_return page;
}

Task<std::uint64_t> sync_all(Client& client) {
  const std::vector<Member> members = co_await list_members(client);
  if (members.empty()) {
    co_return decode<std::uint64_t>(co_await client.call(Method::kSyncAll, ""));
  }
  std::uint64_t count = 0;
  std::vector<Task<>> syncs;
  syncs.reserve(members.size());
  for (const Member& member : members) {
    syncs.push_back(sync_member(client, member, count));
  }
  co_await run_all(std::move(syncs));
  co_return count;
}

}  // namespace libzap::region

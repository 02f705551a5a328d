// Clients of a daemon, and their publications.
#include "python/native/module.hpp"

namespace libzap::python {
namespace {

using Client = Closable<RegionClient>;
using Milliseconds = std::optional<std::int64_t>;

struct Published {
  Buffer buffer;
  Publication publication;  // which ends first
};

Client connect(const std::vector<std::string>& addresses, const std::string& identity,
               const std::string& key_file, std::int64_t timeout_ms) {
  const RegionClientOptions options{{}, identity, key_file, std::chrono::milliseconds(timeout_ms)};
  return {result_of([&] { return std::make_shared<RegionClient>(addresses, options); }), "client"};
}

py::tuple tuple_of(const RegionInfo& info) {
  const auto saved = info.checkpoint.value_or(std::chrono::system_clock::time_point());
  const auto texts = [](const std::vector<std::string>& all) {
    py::list list;
    for (const std::string& text : all) {
      list.append(text_of(text));
    }
    return py::tuple(list);
  };
  py::list clients;
  for (const RegionUse& use : info.clients) {
    clients.append(py::make_tuple(text_of(use.identity), text_of(use.address), use.handles,
                                  use.holds, use.drafts));
  }
  const py::tuple users =
      py::make_tuple(text_of(info.owner), texts(info.readers), texts(info.writers), clients,
                     info.traffic.read_bytes, info.traffic.written_bytes);
  return py::make_tuple(text_of(info.name), info.size, (info.flags & ZAP_REGION_VERSIONED) != 0,
                        (info.flags & ZAP_REGION_PERSIST) != 0, info.access == Access::kReadWrite,
                        std::chrono::duration<double>(saved.time_since_epoch()).count(),
                        python::tuple_of(info.version), text_of(info.source),
                        text_of(info.stale_cause), info.expire.count(), info.clock_ms, users,
                        py::make_tuple(texts(info.members), info.replicas, info.shards));
}

void create(const Client& self, const std::string& name, const py::handle& size, bool versioned,
            bool persist, const std::vector<std::string>& readers,
            const std::vector<std::string>& writers, std::int64_t expire_ms,
            const py::handle& replicas, const py::handle& shards) {
  const std::uint64_t bytes = unsigned_from(size, "a size");
  const RegionOptions options{persist,
                              readers,
                              writers,
                              versioned,
                              std::chrono::milliseconds(expire_ms),
                              unsigned_from(replicas, "a number of replicas"),
                              unsigned_from(shards, "a number of shards")};
  blocking([&, client = self.share()] { client->create(name, bytes, options); });
}

Handle open(const Client& self, const std::string& name, bool writable) {
  const Access access = writable ? Access::kReadWrite : Access::kRead;
  return handle_of(result_of([&, client = self.share()] { return client->open(name, access); }),
                   "region");
}

py::list list(const Client& self) {
  py::list all;
  for (const RegionInfo& info : result_of([client = self.share()] { return client->list(); })) {
    all.append(tuple_of(info));
  }
  return all;
}

py::list rails(const Client& self) {
  py::list all;
  for (const RailInfo& rail : result_of([client = self.share()] { return client->rails(); })) {
    all.append(py::make_tuple(text_of(rail.address), text_of(rail.cause), rail.is_lead,
                              rail.traffic.read_bytes, rail.traffic.written_bytes));
  }
  return all;
}

Closable<Published> publish(const Client& self, const std::string& name, const py::handle& object,
                            Milliseconds every, Milliseconds offset) {
  const auto time_of = [](Milliseconds count) {
    return count ? std::optional(std::chrono::milliseconds(*count)) : std::nullopt;
  };
  Buffer buffer(object, Buffer::Use::kRead);
  Publication publication = result_of([&, client = self.share()] {
    return client->publish(name, buffer.bytes(), {time_of(every), time_of(offset)});
  });
  return {std::make_shared<Published>(Published{std::move(buffer), std::move(publication)}),
          "publication"};
}

// The binding of a method that takes only plain values, and returns one or nothing.
template <typename Result, typename... Args>
auto binding_of(Result (RegionClient::*method)(Args...) const) {
  return [method](const Client& self, Args... args) {
    const auto call = [&, client = self.share()] { return ((*client).*method)(args...); };
    if constexpr (std::is_void_v<Result>) {
      blocking(call);
    } else {
      return result_of(call);
    }
  };
}

void resize(const Client& self, const std::string& name, const py::handle& size) {
  binding_of (&RegionClient::resize)(self, name, unsigned_from(size, "a size"));
}

py::tuple restore(const Client& self, const std::string& path,
                  const std::optional<std::string>& name) {
  return tuple_of(binding_of(&RegionClient::restore)(self, path, name));
}

void define_publications(py::module_& module) {
  using Self = Closable<Published>;
  py::class_<Self>(module, "Publication")
      .def("close", &Self::close)
      .def("begin", [](const Self& self) { self.share()->publication.begin(); })
      .def("notify", [](const Self& self) { self.share()->publication.notify(); })
      .def("commit", [](const Self& self, const py::handle& given) {
        const auto published = self.share();
        const std::size_t length =
            given.is_none() ? published->buffer.bytes().size() : unsigned_from(given, "a length");
        blocking([&] { published->publication.commit(length); });
      });
}

}  // namespace

void define_clients(py::module_& module) {
  define_publications(module);
  py::class_<Client>(module, "Client")
      .def(py::init(&connect))
      .def("close", &Client::close)
      .def("address", [](const Client& self) { return self.share()->address(); })
      .def("create", create)
      .def("open", open)
      .def("list", list)
      .def("rails", rails)
      .def("publish", publish)
      .def("resize", resize)
      .def("restore", restore)
      .def("remove", binding_of(&RegionClient::remove))
      .def("remove_matching", binding_of(&RegionClient::remove_matching))
      .def("rename", binding_of(&RegionClient::rename))
      .def("copy", binding_of(&RegionClient::copy))
      .def("grant", binding_of(&RegionClient::grant))
      .def("revoke", binding_of(&RegionClient::revoke))
      .def("sync_all", binding_of(&RegionClient::sync_all))
      .def("backup", binding_of(&RegionClient::backup))
      .def("members", binding_of(&RegionClient::members))
      .def("drain", binding_of(&RegionClient::drain))
      .def("undrain", binding_of(&RegionClient::undrain))
      .def("stat",
           [](const Client& self, const std::string& name) {
             return tuple_of(result_of([&, client = self.share()] { return client->stat(name); }));
           })
      .def("status", [](const Client& self) {
        return text_of(result_of([client = self.share()] { return client->status(); }));
      });
}

}  // namespace libzap::python

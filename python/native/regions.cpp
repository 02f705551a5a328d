// Regions, holds and drafts.
#include <sys/mman.h>

#include "python/native/module.hpp"
#include "support/shared_memory.hpp"

namespace libzap::python {
namespace {

using Use = Buffer::Use;

// A handle's memory, for memoryviews. Those keep it, and so the handle and its hold, alive.
struct View {
  std::shared_ptr<Region> handle;
  std::span<std::byte> bytes;
  bool writable = false;
  Mapping own_pages{};  // unless the pages are the handle's pointer
};

// What the library knows of some buffers. They are given anew for each refresh, as Python may have
// moved them since.
struct Copy {
  std::optional<RegionCopy> known{};
  std::vector<zap_range> ranges{};  // that it is of
  bool in_use = false;
};

py::buffer_info describe(const View& view) {
  static unsigned char nothing = 0;
  auto* start = reinterpret_cast<unsigned char*>(view.bytes.data());
  return {view.bytes.empty() ? &nothing : start, static_cast<py::ssize_t>(view.bytes.size()),
          !view.writable};
}

// Keeps what the view shows, and cuts it off from the memory that others see.
void detach(const View& view) {
  void* copy =
      mmap(nullptr, view.bytes.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED) {
    throw std::bad_alloc();
  }
  std::memcpy(copy, view.bytes.data(), view.bytes.size());
  mremap(copy, view.bytes.size(), view.bytes.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
         view.bytes.data());
}

View map(const Handle& self, bool writable) {
  const auto region = self.share();
  return {region, result_of([&] { return region->map(); }), writable};
}

View map_private(const Handle& self, bool writable) {
  View view{self.share(), {}, writable};
  blocking([&] {
    void* start = nullptr;
    detail::check(zap_region_map_private(view.handle->get(), &start));
    view.own_pages = Mapping(start, view.handle->size());
    view.bytes = {static_cast<std::byte*>(start), view.own_pages.size()};
  });
  return view;
}

py::bytes read(const Handle& self, const py::handle& from, const py::handle& count) {
  const auto region = self.share();
  const std::uint64_t offset = unsigned_from(from, "an offset");
  const std::uint64_t length = unsigned_from(count, "a length");
  std::span<std::byte> room;
  // The library refuses such a length before it touches the buffer.
  py::bytes bytes = new_bytes(length > region->size() ? 1 : length, room);
  blocking([&] { detail::check(zap_region_read(region->get(), offset, room.data(), length)); });
  return bytes;
}

template <Use kUse>
void transfer(const Handle& self, const py::handle& from, const py::handle& object) {
  const Buffer buffer(object, kUse);
  const std::uint64_t offset = unsigned_from(from, "an offset");
  blocking([&, region = self.share()] {
    kUse == Use::kWrite ? region->read(offset, buffer.bytes())
                        : region->write(offset, buffer.bytes());
  });
}

// `given` are the arguments of a Batch.
template <Use kUse, typename... Given>
void transfer_batch(const Handle& self, const Given&... given) {
  const Batch batch(given..., kUse);
  blocking([&, region = self.share()] {
    kUse == Use::kWrite ? region->read(batch.ranges) : region->write(batch.ranges);
  });
}

std::uint64_t fetch_add(const Handle& self, const py::handle& at, std::uint64_t addend) {
  const std::uint64_t offset = unsigned_from(at, "an offset");
  return result_of([&, region = self.share()] { return region->fetch_add(offset, addend); });
}

std::uint64_t compare_swap(const Handle& self, const py::handle& at, std::uint64_t expected,
                           std::uint64_t desired) {
  const std::uint64_t offset = unsigned_from(at, "an offset");
  return result_of(
      [&, region = self.share()] { return region->compare_swap(offset, expected, desired); });
}

std::uint64_t generation_from(const py::handle& number) {
  return number.is_none() ? ZAP_ANY_GENERATION : unsigned_from(number, "a generation");
}

py::tuple load_into(const Handle& self, const py::handle& object) {
  const Buffer buffer(object, Use::kWrite);
  RegionVersion version{};
  blocking([&, region = self.share()] {
    detail::check(
        zap_region_load(region->get(), buffer.bytes().data(), buffer.bytes().size(), &version));
  });
  return tuple_of(version);
}

py::object load(const Handle& self) {
  const auto region = self.share();
  for (RegionVersion version{};;) {
    std::span<std::byte> room;
    const py::bytes bytes = new_bytes(version.length, room);
    const bool fits = result_of([&] {
      const zap_err_t status = zap_region_load(region->get(), room.data(), room.size(), &version);
      detail::check(version.length > room.size() && status == ZAP_ERR_LOCAL_LEN ? ZAP_ERR_OK
                                                                                : status);
      return status == ZAP_ERR_OK;
    });
    if (fits) {
      return bytes[py::slice(0, static_cast<py::ssize_t>(version.length), 1)];
    }
  }
}

py::tuple store(const Handle& self, const py::iterable& objects, const py::handle& if_generation) {
  const std::uint64_t generation = generation_from(if_generation);
  std::vector<Buffer> buffers;
  std::vector<iovec> pieces;
  for (const py::handle& object : objects) {
    const std::span<std::byte> bytes = buffers.emplace_back(object, Use::kRead).bytes();
    pieces.push_back({bytes.data(), bytes.size()});
  }
  return tuple_of(
      result_of([&, region = self.share()] { return region->store_pieces(pieces, generation); }));
}

// Returns the version, the offsets and lengths of the changes, and how many bytes have moved.
py::tuple refresh(const Handle& self, Copy& copy, const py::iterable& pairs, bool whole,
                  bool exclusive) {
  const Batch batch(pairs, Use::kWrite);
  if (copy.in_use) {
    throw Failure(ZAP_ERR_BUSY, "a refresh of this copy is under way");
  }
  const auto is_same = [](const zap_range& left, const zap_range& right) {
    return left.offset == right.offset && left.buf == right.buf && left.len == right.len;
  };
  if (!copy.known || !std::ranges::equal(copy.ranges, batch.ranges, is_same)) {
    const auto content = exclusive ? RegionCopy::Content::kFilled : RegionCopy::Content::kChanging;
    copy.known.reset();
    copy.ranges = batch.ranges;
    copy.known = whole ? RegionCopy(batch.buffers.at(0).bytes(), content)
                       : RegionCopy(batch.ranges, content);
  }
  RegionCopy& known = *copy.known;
  const std::uint64_t moved_before = known.moved_bytes();
  const auto end_use = [](Copy* used) { used->in_use = false; };
  const std::unique_ptr<Copy, decltype(end_use)> using_it(&copy, end_use);
  copy.in_use = true;
  const RegionVersion version =
      result_of([&, region = self.share()] { return region->refresh(known); });
  py::list changes;
  for (const Range& range : known.changes()) {
    changes.append(py::make_tuple(range.offset, range.len));
  }
  return py::make_tuple(tuple_of(version), changes, known.moved_bytes() - moved_before);
}

// Returns whether the generation has changed in that time.
bool watch(const Handle& self, const py::handle& generation, int timeout_ms) {
  const std::uint64_t seen = unsigned_from(generation, "a generation");
  return result_of([&, region = self.share()] {
    const zap_err_t status = zap_region_watch(region->get(), seen, timeout_ms, nullptr);
    if (status == ZAP_ERR_TIMEOUT) {  // which may also be that of a daemon that does not answer
      return region->peek().generation != seen;
    }
    detail::check(status);
    return true;
  });
}

py::tuple hold(const Handle& self) {
  auto [held, version] = result_of([region = self.share()] { return region->hold(); });
  return py::make_tuple(handle_of(std::move(held), "version"), tuple_of(version));
}

// Returns the draft, and the version that it starts as.
py::tuple draft(const Handle& self, const py::handle& if_generation) {
  const std::uint64_t generation = generation_from(if_generation);
  auto [started, version] = result_of([&, region = self.share()] {
    Region made = region->draft(generation);
    return std::pair(std::move(made), region->peek());
  });
  return py::make_tuple(handle_of(std::move(started), "draft"), tuple_of(version));
}

// A view would otherwise be left with memory that is unmapped, or that is a version's.
py::tuple commit(Handle& self, const py::handle& count) {
  const std::uint64_t length = unsigned_from(count, "a length");
  if (self.is_shared()) {
    throw py::buffer_error(
        "the draft is still in use; delete its views, and the arrays made from them, first");
  }
  const auto region = self.share();
  if (length <= region->size()) {  // otherwise it is refused, and stays open
    self.close();
  }
  return tuple_of(result_of([&] { return region->commit(length); }));
}

}  // namespace

void define_regions(py::module_& module) {
  py::class_<View>(module, "View", py::buffer_protocol())
      .def_buffer(describe)
      .def("detach", detach);
  py::class_<Copy>(module, "Copy").def(py::init());
  py::class_<Handle>(module, "Handle")
      .def("close", &Handle::close)
      .def("size", [](const Handle& self) { return self.share()->size(); })
      .def("is_versioned",
           [](const Handle& self) { return (self.share()->flags() & ZAP_REGION_VERSIONED) != 0; })
      .def("sync",
           [](const Handle& self) { blocking([region = self.share()] { region->sync(); }); })
      .def("map", map)
      .def("map_private", map_private)
      .def("read", read)
      .def("read_into", transfer<Use::kWrite>)
      .def("write", transfer<Use::kRead>)
      .def("readv", transfer_batch<Use::kWrite, py::iterable>)
      .def("writev", transfer_batch<Use::kRead, py::iterable>)
      .def("gather", transfer_batch<Use::kWrite, py::handle, py::handle>)
      .def("scatter", transfer_batch<Use::kRead, py::handle, py::handle>)
      .def("fetch_add", fetch_add)
      .def("compare_swap", compare_swap)
      .def("peek",
           [](const Handle& self) {
             return tuple_of(result_of([region = self.share()] { return region->peek(); }));
           })
      .def("pull",
           [](const Handle& self) {
             return tuple_of(result_of([region = self.share()] { return region->pull(); }));
           })
      .def("load", load)
      .def("load_into", load_into)
      .def("store", store)
      .def("refresh", refresh)
      .def("watch", watch)
      .def("hold", hold)
      .def("draft", draft)
      .def("commit", commit);
}

}  // namespace libzap::python

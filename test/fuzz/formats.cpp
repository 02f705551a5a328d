// The region protocol, checkpoints, and what users type.
#include "checkpoint/layout.hpp"
#include "libzap/core/base/address.hpp"
#include "support/units.hpp"
#include "test/fuzz/targets.hpp"
#include "test/harness/checkpoint_file.hpp"
#include "transports/rdma/selector.hpp"

namespace libzap::fuzz {
namespace {

template <typename T>
void settles(const std::string& bytes) {
  const std::string first = region::encode(region::decode<T>(bytes));
  promise(region::encode(region::decode<T>(first)) == first, "a message encodes to the same again");
}

void name_is_text(const std::string& name) {
  region::check_name(name, "a name");
  promise(printable(name) == name && name.size() <= 255, "a name is printable");
}

void version_is_sealed(const std::string& given) {
  std::array<unsigned char, region::Version::kPackedSize> bytes{};
  copy_to(bytes.data(), region::bytes_of(given.substr(0, bytes.size())));
  const Bytes sealed = Bytes(bytes).first(bytes.size() - 8);
  const bool whole = load_be<std::uint64_t>(bytes, sealed.size()) == region::short_hash_of(sealed);
  promise(region::Version::unpack(bytes.data()).has_value() == whole, "only a whole head unpacks");
}

std::string text_of(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

std::string with_sum(const std::string& bytes) {
  return bytes + text_of(region::hash_of(region::bytes_of(bytes)));
}

Checkpoint any_header(Input& input) {
  Checkpoint header;
  header.spec = {"r", small_or_any<std::uint64_t>(input), small_or_any<std::uint64_t>(input), {}};
  header.version.length = small_or_any<std::uint64_t>(input);
  return header;
}

// A fuzzer would never hit a checksum, so these two make them for it.
std::string any_of_format_1(Input& input) {
  const std::string data = input.ConsumeRandomLengthString(64);
  const std::string fields =
      region::encode(input.ConsumeBool() ? input.ConsumeRandomLengthString()
                                         : region::encode(any_header(input)).substr(4));
  return with_sum(std::string("ZAPREGN\n\0\0\0\1", 12) + fields) + with_sum(data);
}

std::string any_of_format_2(Input& input) {
  using namespace layout;
  std::string file = lead();
  Seal seal{big_endian(Seal::kMark), 0, region::hash_of(region::bytes_of(file))};
  do {
    const RecordHeader header{
        any_header(input),
        {input.ConsumeRandomLengthString(2), small_or_any<std::uint64_t>(input)}};
    const std::string encoded = region::encode(header);
    const std::string data = input.ConsumeRandomLengthString(64);
    const Hash header_hash = chain(seal.hash, region::bytes_of(encoded));
    file.append(encoded).append(text_of(header_hash)).append(data);
    file.resize(Seal::next_position(file.size()));
    seal.position = big_endian(std::uint64_t{file.size()});
    seal.hash = chain(header_hash, region::bytes_of(region::hashes_of(region::bytes_of(data))));
    file += text_of(bytes_at(&seal, sizeof seal));
  } while (input.ConsumeBool());
  return file;
}

std::string changed_somewhere(std::string file, Input& input) {
  if (const std::size_t at = input.ConsumeIntegral<std::uint32_t>() % (file.size() + 1); at > 0) {
    file[file.size() - at] = input.ConsumeIntegral<char>();
  }
  return file;
}

void forged_checkpoint(Input& input, std::string (*forge)(Input&)) {
  const File file = test::file_in_memory(changed_somewhere(forge(input), input));
  const Checkpoint header = read_headers(file).header;
  promise(header.data_size() <= header.spec.size, "its data fits the region");
  Octets data(std::clamp<std::uint64_t>(header.spec.size, 1, kMiB));
  const Saved saved = read_checkpoint(file, data);
  promise(saved.hashes == region::hashes_of(Bytes(data).first(header.data_size())),
          "its data is whole");
}

// What zapd has written, cut off anywhere, and perhaps with a byte changed.
void real_checkpoint(Input& input) {
  test::CheckpointFile file;
  std::string value;
  do {
    value.resize(input.ConsumeIntegralInRange<std::size_t>(0, test::CheckpointFile::kSize));
    value = changed_somewhere(std::move(value), input);
    file.add(value);
  } while (file.values.size() < 4 && input.ConsumeBool());
  const std::size_t cut = input.ConsumeIntegralInRange(file.ends.front(), file.ends.back());
  const std::string good = file.bytes().substr(0, cut);
  const std::string bytes = changed_somewhere(good, input);
  const auto whole = std::ranges::upper_bound(file.ends, cut) - file.ends.begin();
  try {
    promise(file.records_in(test::file_in_memory(bytes)) == whole, "its whole records count");
  } catch (const Failure&) {
    promise(bytes != good, "only a damaged file is refused");
  }
}

}  // namespace

void region_protocol(Input& input) {
  using namespace region;
  const auto parse = input.PickValueInArray<void (*)(const std::string&)>(
      {settles<Hello>, settles<Challenge>, settles<Proof>, settles<Target>, settles<OpenRequest>,
       settles<Spec>, settles<std::vector<Description>>, settles<WaitRequest>, settles<ClaimReply>,
       settles<HoldRequest>, settles<DraftRequest>, settles<ReleaseRequest>, settles<CommitRequest>,
       settles<PublishRequest>, settles<Version>, name_is_text, version_is_sealed});
  const bool framed = input.ConsumeBool();
  const std::string bytes = input.ConsumeRemainingBytesAsString();
  parse(framed ? encode(bytes) : bytes);
}

void checkpoints(Input& input) {
  const auto any_bytes = [](Input& rest) { return rest.ConsumeRemainingBytesAsString(); };
  if (input.ConsumeBool()) {
    real_checkpoint(input);
  } else {
    forged_checkpoint(input, input.PickValueInArray<std::string (*)(Input&)>(
                                 {any_bytes, any_of_format_1, any_of_format_2}));
  }
}

void addresses(Input& input) {
  const auto kind = input.ConsumeIntegralInRange(0, 3);
  const std::string text = input.ConsumeRemainingBytesAsString();
  try {
    if (kind == 0) {
      const Address address = Address::parse(text);
      promise(is_transport_name(address.transport) && address.host.empty() != address.path.empty(),
              "an address has a transport, and a host or a path");
    } else if (kind == 1) {
      const auto selector = rdma::Selector::parse(text);
      promise(selector.gid.value_or(0) <= 255 && selector.port.value_or(1) >= 1, "it is in range");
    } else if (kind == 2) {
      const std::uint64_t size = parse_size(text);
      promise(parse_size(std::to_string(size)) == size, "a size in bytes is itself");
    } else {
      const auto time = parse_duration(text);
      promise(time.count() >= 1 && time <= std::chrono::hours(24), "a duration is in range");
    }
  } catch (const Failure& refusal) {
    promise(printable(refusal.what()) == refusal.what(), "a refusal is one line");
  }
}

}  // namespace libzap::fuzz

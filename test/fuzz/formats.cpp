// The region protocol, checkpoints, and what users type.
#include <sys/mman.h>
#include <xxhash.h>

#include "daemon/store/disk/checkpoint.hpp"
#include "libzap/core/base/address.hpp"
#include "support/units.hpp"
#include "test/fuzz/targets.hpp"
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
  const bool whole =
      load_be<std::uint64_t>(bytes, sealed.size()) == region::checksum_of_value(sealed);
  promise(region::Version::unpack(bytes.data()).has_value() == whole, "only a whole head unpacks");
}

std::string with_sum(const std::string& bytes) {
  XXH128_canonical_t sum;
  XXH128_canonicalFromHash(&sum, XXH3_128bits(bytes.data(), bytes.size()));
  return bytes + std::string(std::begin(sum.digest), std::end(sum.digest));
}

// A fuzzer would never hit a checksum, so it may have them made for it.
std::string any_checkpoint(Input& input) {
  if (input.ConsumeBool()) {
    return input.ConsumeRemainingBytesAsString();
  }
  const std::string data = input.ConsumeRandomLengthString(64);
  daemon::Checkpoint header;
  header.spec = {"r", small_or_any<std::uint64_t>(input), small_or_any<std::uint64_t>(input), {}};
  header.version.length = small_or_any<std::uint64_t>(input);
  const std::string fields = region::encode(input.ConsumeBool() ? input.ConsumeRandomLengthString()
                                                                : region::encode(header).substr(4));
  std::string file = with_sum(std::string("ZAPREGN\n\0\0\0\1", 12) + fields) + with_sum(data);
  if (const std::size_t at = input.ConsumeIntegral<std::uint16_t>(); at > 0 && at < file.size()) {
    file[at] = input.ConsumeIntegral<char>();
  }
  return file;
}

}  // namespace

void region_protocol(Input& input) {
  using namespace region;
  const auto parse = input.PickValueInArray<void (*)(const std::string&)>(
      {settles<Hello>, settles<Challenge>, settles<Proof>, settles<Target>, settles<OpenRequest>,
       settles<Spec>, settles<std::vector<Description>>, settles<WaitRequest>, settles<ClaimReply>,
       settles<CommitRequest>, settles<PublishRequest>, settles<Version>, name_is_text,
       version_is_sealed});
  const bool framed = input.ConsumeBool();
  const std::string bytes = input.ConsumeRemainingBytesAsString();
  parse(framed ? encode(bytes) : bytes);
}

void checkpoints(Input& input) {
  const File file = File::inherit(Fd(memfd_create("checkpoint", 0)).get(), "it");
  const std::string content = any_checkpoint(input);
  file.write(region::bytes_of(content));
  lseek(file.fd(), 0, SEEK_SET);
  const auto header = daemon::Checkpoint::read_header(file);
  promise(header.data_size() < content.size() && header.data_size() <= header.spec.size,
          "its data fits the file and the region");
  Octets data((header.data_size() + 7) / 8 * 8);
  const daemon::Checksum sum = header.read_data(file, data);
  promise(sum == daemon::checksum_of(Bytes(data).first(header.data_size())), "its data is whole");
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

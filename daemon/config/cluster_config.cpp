#include "daemon/config/cluster_config.hpp"

#include <curl/curl.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "cli/address.hpp"
#include "support/file.hpp"
#include "support/units.hpp"

namespace libzap::daemon {
namespace {

using namespace std::chrono_literals;

// It is empty if the URL has no such part, or is none.
std::string part_of(const std::string& url, CURLUPart part) {
  const Owned<CURLU, curl_url_cleanup> parsed(curl_url());
  char* text = nullptr;
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) == CURLUE_OK) {
    curl_url_get(parsed.get(), part, &text, 0);
  }
  const Owned<char, curl_free> owner(text);
  return text == nullptr ? "" : text;
}

std::string parse_endpoint(const std::string& text) {
  const std::string scheme = part_of(text, CURLUPART_SCHEME);
  const std::string port = part_of(text, CURLUPART_PORT);
  if (!part_of(text, CURLUPART_USER).empty()) {
    throw Failure(ZAP_ERR_PARAMETER, "a password is not offered; use a client certificate");
  }
  if ((scheme != "http" && scheme != "https") || port.empty() ||
      part_of(text, CURLUPART_PATH) != "/" || !part_of(text, CURLUPART_QUERY).empty()) {
    throw Failure(ZAP_ERR_PARAMETER,
                  "'{}' is not of the form http://HOST:2379 or https://HOST:2379; write several as "
                  "a list",
                  text);
  }
  return fmt::format("{}://{}:{}", scheme, part_of(text, CURLUPART_HOST), port);
}

std::string parse_name(const std::string& text) {
  constexpr std::size_t kLongest = 64;
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '_' || letter == '-';
  };
  if (text.empty() || text.size() > kLongest || !std::ranges::all_of(text, is_allowed)) {
    throw Failure(ZAP_ERR_PARAMETER,
                  "'{}' must be 1 to {} letters, digits, dots, dashes or underscores", text,
                  kLongest);
  }
  return text;
}

std::chrono::milliseconds parse_lease(const std::string& text) {
  const std::chrono::milliseconds lease = parse_duration(text);
  if (lease < 2s || lease > 5min) {
    throw Failure(ZAP_ERR_PARAMETER,
                  "it must be from 2s, which is the least that etcd grants, to 5m");
  }
  return lease;
}

std::string parse_advertised(const std::string& text) {
  for (const std::string& rail : cli::Address(text).rails()) {
    if (zap_addr_is_wildcard(cli::Address(rail).handle.get())) {
      throw Failure(ZAP_ERR_PARAMETER, "'{}' must name the host at which others reach it", text);
    }
  }
  return text;
}

void check(const ClusterConfig& config, const Origin& origin) {
  const auto is_plain = [](const std::string& url) { return url.starts_with("http:"); };
  if (config.etcd.empty()) {
    origin.refuse("cluster needs 'etcd', such as [\"http://etcd1:2379\"]");
  }
  if (config.tls.cert.empty() != config.tls.key.empty()) {
    origin.refuse("cluster: a cert and its key go together");
  }
  if (config.tls != TlsFiles() && std::ranges::any_of(config.etcd, is_plain)) {
    origin.refuse("cluster: with a ca or a cert, each of etcd's addresses must begin with https");
  }
}

}  // namespace

std::string own_host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string host_in(const std::string& url) {
  const std::string host = part_of(url, CURLUPART_HOST);
  return host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
}

ClusterConfig ClusterConfig::read(const Yaml& section,
                                  const std::function<std::string(const Yaml&)>& path_of) {
  ClusterConfig config;
  const auto list_into = [](std::vector<std::string>& list, auto parse) {
    return [&list, parse](const Yaml& value) {
      for (const Yaml& element : value.list()) {
        list.push_back(element.as(parse));
      }
    };
  };
  const auto file_into = [&](std::string& path) {
    return [&](const Yaml& value) {
      path = path_of(value);
      value.as([&](auto& /*text*/) { File::open(path, O_RDONLY); });
    };
  };
  section.read({
      {"etcd", list_into(config.etcd, parse_endpoint)},
      {"name", [&](auto& value) { config.name = value.as(parse_name); }},
      {"member", [&](auto& value) { config.member = value.as(parse_name); }},
      {"lease", [&](auto& value) { config.lease = value.as(parse_lease); }},
      {"advertise", list_into(config.advertise, parse_advertised)},
      {"ca", file_into(config.tls.ca)},
      {"cert", file_into(config.tls.cert)},
      {"key", file_into(config.tls.key)},
  });
  check(config, section.origin());
  try {
    config.member = config.member.empty() ? parse_name(own_host_name()) : config.member;
  } catch (const Failure& failure) {
    section.origin().refuse("cluster needs 'member', as the host's name {}", failure.what());
  }
  return config;
}

std::chrono::seconds ClusterConfig::time_to_live() const {
  return std::max(2s, std::chrono::ceil<std::chrono::seconds>(lease / 2));
}

}  // namespace libzap::daemon

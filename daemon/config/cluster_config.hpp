// The section `cluster` of zapd.yaml(5).
#pragma once

#include <chrono>

#include "daemon/config/yaml.hpp"

namespace libzap::daemon {

// Paths, each of which may be empty.
struct TlsFiles {
  std::string ca;
  std::string cert;
  std::string key;

  bool operator==(const TlsFiles&) const = default;
};

struct ClusterConfig {
  // `path_of` gives the file that a value names.
  static ClusterConfig read(const Yaml& section,
                            const std::function<std::string(const Yaml&)>& path_of);

  // The lease has two halves. etcd takes the first to find that a member has failed. The others
  // then wait for the second, in which that member's readers stop.
  [[nodiscard]] std::chrono::seconds time_to_live() const;
  [[nodiscard]] std::chrono::milliseconds read_lease() const { return lease / 2; }

  [[nodiscard]] std::string title() const { return name + "/" + member; }  // as in Challenge

  bool operator==(const ClusterConfig&) const = default;

  std::vector<std::string> etcd;  // URLs, without a slash at the end
  std::string name = "zap";
  std::string member;
  std::chrono::milliseconds lease = std::chrono::seconds(5);
  std::vector<std::string> advertise;
  TlsFiles tls;
};

// The host of one of those URLs, without brackets.
std::string host_in(const std::string& url);

std::string own_host_name();

}  // namespace libzap::daemon

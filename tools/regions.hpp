// The commands that are clients of zapd. zapctl(1) says what each does.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/connect.hpp"

namespace libzap::tools {

// Each command has a use for some of these.
struct Request {
  cli::ConnectOptions daemon;
  bool json = false;

  std::string region;
  std::string file = "-";
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> length;
  bool sync = false;
  bool names_only = false;

  std::uint64_t size = 0;
  bool persist = false;
  bool versioned = false;
  std::vector<std::string> readers;
  std::vector<std::string> writers;

  std::vector<std::uint64_t> operands;  // an addend, or the old and the new value

  std::optional<std::uint64_t> if_generation;
  std::uint64_t count = UINT64_MAX;
  std::chrono::milliseconds every = std::chrono::seconds(1);
};

// regions.cpp
void list_regions(const Request& request);
void stat_region(const Request& request);
void create_region(const Request& request);
void remove_region(const Request& request);
void sync_region(const Request& request);
void change_word(const Request& request);
void show_status(const Request& request);
void watch_region(const Request& request);
void pull_region(const Request& request);

// publish.cpp
void publish_file(const Request& request);

// write.cpp, read.cpp and verify.cpp
void write_region(const Request& request);
void read_region(const Request& request);
void verify_region(const Request& request);

// keygen.cpp
void generate_key(const std::string& path, bool json);

}  // namespace libzap::tools

// The commands that are clients of zapd. zapctl(1) says what each does.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/connect.hpp"

namespace libzap::tools {

// The parsed command line. Each command uses only some of these fields.
struct Arguments {
  cli::ConnectOptions daemon;
  bool json = false;

  std::string region;
  std::string file = "-";
  std::optional<std::string> new_name;
  std::optional<std::string> pattern;
  bool all = false;
  bool hex = false;
  std::uint64_t offset = 0;
  bool has_offset = false;
  std::optional<std::uint64_t> length;
  bool sync = false;
  bool names_only = false;

  std::uint64_t size = 0;
  bool persist = false;
  bool versioned = false;
  std::vector<std::string> readers;
  std::vector<std::string> writers;
  std::chrono::milliseconds expire{};
  std::uint64_t replicas = 1;
  std::uint64_t shards = 1;
  std::string member;
  bool undo = false;
  std::string identity;  // This is the one that revoke takes out.

  std::vector<std::uint64_t> operands;  // These are an addend, or the old and the new value.

  std::optional<std::uint64_t> if_generation;
  std::uint64_t count = UINT64_MAX;
  std::vector<std::string> more_files;  // These are further pairs of a region and a file.
  std::chrono::milliseconds every = std::chrono::seconds(1);
};

// regions.cpp
void list_regions(const Arguments& args);
void stat_region(const Arguments& args);
void change_word(const Arguments& args);
void show_status(const Arguments& args);
void list_members(const Arguments& args);
void watch_region(const Arguments& args);
void pull_region(const Arguments& args);

// administration.cpp
void create_region(const Arguments& args);
void remove_region(const Arguments& args);
void sync_region(const Arguments& args);
void resize_region(const Arguments& args);
void rename_region(const Arguments& args);
void copy_region(const Arguments& args);
void grant_rights(const Arguments& args);
void revoke_rights(const Arguments& args);
void back_up_region(const Arguments& args);
void restore_region(const Arguments& args);
void drain_member(const Arguments& args);

// publish.cpp
void publish_files(const Arguments& args);

// write.cpp, read.cpp and verify.cpp
void write_region(const Arguments& args);
void read_region(const Arguments& args);
void verify_region(const Arguments& args);

// keygen.cpp
void generate_key(const std::string& path, bool json);

}  // namespace libzap::tools

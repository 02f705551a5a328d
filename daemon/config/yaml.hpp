// A YAML file as values that know where they were written.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "support/failure.hpp"

namespace libzap::daemon {

// Where a setting came from, such as "zapd.yaml:7". It is empty for the command line.
struct Origin {
  std::string text;

  // Throws Failure with ZAP_ERR_PARAMETER.
  template <typename... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    throw Failure(ZAP_ERR_PARAMETER, "{}{}{}", text, text.empty() ? "" : ": ",
                  fmt::format(format, std::forward<Args>(args)...));
  }
};

// Each accessor refuses a value of another form.
class Yaml {
 public:
  struct Element;
  using Reader = std::function<void(const Yaml&)>;

  static Yaml load(const std::string& path);

  [[nodiscard]] Origin origin() const;
  [[nodiscard]] const std::string& key() const { return key_; }  // the nearest one above it
  [[nodiscard]] bool is_null() const;
  [[nodiscard]] bool is_text() const;

  [[nodiscard]] const std::string& text() const;

  // One value stands for a list of one, and nothing for an empty list.
  [[nodiscard]] std::vector<Yaml> list() const;

  // A mapping's values, whose keys all differ.
  [[nodiscard]] std::vector<Yaml> entries() const;

  // Hands each of a mapping's values to the reader for its key.
  void read(std::initializer_list<std::pair<std::string_view, Reader>> readers) const;

  // Applies `parse` to the text, and says where a Failure came from.
  template <typename Parse>
  // NOLINTNEXTLINE(modernize-use-nodiscard): some only check
  auto as(const Parse& parse) const {
    const std::string& written = text();
    try {
      return parse(written);
    } catch (const Failure& failure) {
      origin().refuse("{}: {}", key_, failure.what());
    }
  }

 private:
  Yaml(std::string file, std::shared_ptr<const Element> node, std::string key, int key_line)
      : file_(std::move(file)), node_(std::move(node)), key_(std::move(key)), key_line_(key_line) {}

  [[nodiscard]] Origin at(int line) const;

  std::string file_;
  std::shared_ptr<const Element> node_;
  std::string key_;
  int key_line_;
};

}  // namespace libzap::daemon

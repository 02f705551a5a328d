#include "daemon/config/yaml.hpp"

#include <fcntl.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "support/file.hpp"

namespace libzap::daemon {

struct Yaml::Element {
  enum class Kind : std::uint8_t { kNull, kText, kList, kMap };

  Kind kind = Kind::kNull;
  int line = 1;
  std::string text{};
  std::vector<std::shared_ptr<const Element>> children{};  // in a mapping, keys and values in turn
  std::size_t weight = 0;                                  // in bytes, with its aliases written out
};

namespace {

using Element = Yaml::Element;
using Kind = Element::Kind;

constexpr std::size_t kLongestFile = 4 * kMiB;

// yaml-cpp's own tree keeps quiet about repeated keys, and expands aliases without bound.
class TreeBuilder final : public YAML::EventHandler {
 public:
  std::shared_ptr<const Element> root = std::make_shared<Element>();

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(started_, true)) {
      throw YAML::Exception(mark, "the first document ends here, and there can be only one");
    }
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    open(Kind::kNull, mark, anchor);
    close();
  }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& value) override {
    Element& node = open(Kind::kText, mark, anchor);
    node.text = value;
    node.weight += value.size();
    close();
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!anchors_.contains(anchor)) {
      throw YAML::Exception(mark, "an alias cannot stand inside what it names");
    }
    append(anchors_[anchor], mark);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Kind::kList, mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Kind::kMap, mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    std::shared_ptr<Element> node;
    YAML::Mark mark;
    YAML::anchor_t anchor;
  };

  Element& open(Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    constexpr std::size_t kDeepest = 16;
    if (open_.size() == kDeepest) {
      throw YAML::Exception(mark, "this is nested more deeply than any setting");
    }
    open_.push_back(
        {std::make_shared<Element>(Element{kind, mark.line + 1, {}, {}, 1}), mark, anchor});
    return *open_.back().node;
  }

  void close() {
    const Open closed = std::move(open_.back());
    open_.pop_back();
    if (closed.anchor != YAML::NullAnchor) {
      anchors_[closed.anchor] = closed.node;
    }
    append(closed.node, closed.mark);
  }

  void append(const std::shared_ptr<const Element>& child, const YAML::Mark& mark) {
    if (open_.empty()) {
      root = child;
      return;
    }
    Element& parent = *open_.back().node;
    parent.children.push_back(child);
    parent.weight += child->weight;
    if (parent.weight > 2 * kLongestFile) {
      throw YAML::Exception(mark, "with its aliases written out, the file is over 8 MiB");
    }
  }

  bool started_ = false;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, std::shared_ptr<const Element>> anchors_;
};

// The parser takes some of these for part of a value, and blames another line for others.
void check_indents(const std::string& text) {
  std::istringstream lines(text);
  YAML::Mark mark;
  for (std::string line; std::getline(lines, line); ++mark.line) {
    std::erase(line, '\0');  // as in UTF-16
    const std::size_t start = line.find_first_not_of(" \t\r\xef\xbb\xbf\xfe\xff");
    if (start != std::string::npos && line[start] != '#' && line.find('\t') < start) {
      throw YAML::Exception(mark, "this line is indented with a tab; use spaces");
    }
  }
}

}  // namespace

Yaml Yaml::load(const std::string& path) {
  std::string text;
  try {
    text = File::open(path, O_RDONLY).read_all(kLongestFile);
  } catch (const Failure& failure) {
    Origin().refuse("{}", failure.what());
  }
  // The parser takes no lone CR for a line break, so a first comment would swallow such a file.
  // After a last line break, it would let an open quotation do that.
  if (text.find('\0') == std::string::npos) {
    for (std::size_t at = 0; at < text.size(); ++at) {
      text[at] = text[at] == '\r' && text[at + 1] != '\n' ? '\n' : text[at];
    }
    text.erase(text.find_last_not_of(" \t\r\n") + 1);
  }
  Yaml whole(path, nullptr, "the configuration", 1);
  try {
    check_indents(text);
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    TreeBuilder builder;
    while (parser.HandleNextDocument(builder)) {
    }
    whole.node_ = builder.root;
  } catch (const YAML::Exception& error) {
    whole.at(error.mark.line + 1).refuse("{}", error.msg);
  }
  return whole;
}

Origin Yaml::at(int line) const { return {fmt::format("{}:{}", file_, line)}; }

// The parser puts an absent value at whatever comes next.
Origin Yaml::origin() const { return at(is_null() ? key_line_ : node_->line); }

bool Yaml::is_null() const { return node_->kind == Kind::kNull; }

bool Yaml::is_text() const { return node_->kind == Kind::kText; }

const std::string& Yaml::text() const {
  if (node_->kind != Kind::kText) {
    origin().refuse("{} needs {}", key_, is_null() ? "a value" : "one plain value");
  }
  if (node_->text.find('\0') != std::string::npos) {
    origin().refuse("{} has a NUL in it", key_);
  }
  return node_->text;
}

std::vector<Yaml> Yaml::list() const {
  if (node_->kind == Kind::kText || node_->kind == Kind::kMap) {
    return {*this};
  }
  std::vector<Yaml> elements;
  for (const auto& child : node_->children) {
    elements.push_back({file_, child, key_, key_line_});
  }
  return elements;
}

std::vector<Yaml> Yaml::entries() const {
  if (node_->kind == Kind::kText || node_->kind == Kind::kList) {
    origin().refuse("{} must be a mapping, of the form 'key: value'", key_);
  }
  std::vector<Yaml> values;
  std::map<std::string, int> lines;
  for (std::size_t index = 0; index < node_->children.size(); index += 2) {
    const int line = node_->children[index]->line;
    const std::string key = Yaml(file_, node_->children[index], "a key", line).text();
    if (const auto [first, added] = lines.emplace(key, line); !added) {
      at(line).refuse("the key '{}' is repeated; it is first on line {}", key, first->second);
    }
    values.push_back({file_, node_->children[index + 1], key, line});
  }
  return values;
}

void Yaml::read(std::initializer_list<std::pair<std::string_view, Reader>> readers) const {
  for (const Yaml& value : entries()) {
    const auto* reader = std::ranges::find_if(
        readers, [&](const auto& candidate) { return candidate.first == value.key_; });
    if (reader == readers.end()) {
      std::string known;
      for (const auto& each : readers) {
        known += fmt::format("{}{}", known.empty() ? "" : ", ", each.first);
      }
      at(value.key_line_).refuse("unknown key '{}' in {}, which takes {}", value.key_, key_, known);
    }
    reader->second(value);
  }
}

}  // namespace libzap::daemon

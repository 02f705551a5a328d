#include "libzap/region/handle.hpp"

namespace libzap::region {

Handle::Handle(Client& client, const std::string& name, unsigned access) {
  if (access == 0 || (access & ~kAllAccess) != 0) {
    throw Failure(ZAP_ERR_PARAMETER, "the access must be ZAP_ACCESS_READ or ZAP_ACCESS_WRITE");
  }
  Record record;
  std::tie(region_, record) = Region::open(client, {name}, access | ZAP_ACCESS_READ);
  size_ = record.size;
  flags_ = record.flags;
  if ((flags_ & ZAP_REGION_VERSIONED) != 0) {
    versioned_ = std::make_unique<Versioned>(region_);
  }
}

Handle::Handle(std::shared_ptr<Region> slot, Claim claim)
    : region_(std::move(slot)),
      size_(region_->size()),
      claim_(std::make_shared<Claim>(std::move(claim))) {
  region_->keep(claim_);
}

Handle::~Handle() { region_->close(); }

void Handle::sync() const {
  if (versioned_) {
    versioned_->sync();
  } else {
    region_->sync();
  }
}

Region& Handle::bytes() const {
  if (versioned_) {
    throw Failure(ZAP_ERR_PARAMETER, "'{}' is versioned, and so is read and written only whole",
                  region_->target().name);
  }
  return *region_;
}

Versioned& Handle::versioned() const {
  if (!versioned_) {
    throw Failure(ZAP_ERR_PARAMETER, "'{}' is not versioned, or this is a hold or a draft of it",
                  region_->target().name);
  }
  return *versioned_;
}

Claim& Handle::settled_claim(bool draft) {
  if (!claim_ || region_->is_writable() != draft) {
    throw Failure(ZAP_ERR_PARAMETER, "this handle is not a {}", draft ? "draft" : "hold");
  }
  if (!region_->is_idle()) {
    throw Failure(ZAP_ERR_BUSY, "some of its operations have not completed");
  }
  region_->seal();
  return *claim_;
}

}  // namespace libzap::region

// Where and how this program was built.
#pragma once

#include <string>

namespace libzap::test {

std::string build_folder();

std::string source_path(const std::string& relative);

// The program of that name in the build folder. An absolute path stays as it is.
std::string program_path(const std::string& name);

// The flags that a C program needs to link with this build's library, such as a sanitizer's.
std::string build_flags();

}  // namespace libzap::test

// The headers of other projects that most of the tests include.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <nlohmann/json.hpp>
#include <random>

#include "pch/product.hpp"

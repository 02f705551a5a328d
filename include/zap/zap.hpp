// libzap for C++20: owners, spans, futures, typed methods and regions, all in headers: zap.hpp(7).
#pragma once

#include <zap/cxx/endpoint.hpp>
#include <zap/cxx/region.hpp>
#include <zap/cxx/rpc.hpp>
#include <zap/cxx/stream.hpp>

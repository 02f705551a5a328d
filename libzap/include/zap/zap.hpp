// libzap for C++20: owners, spans, futures and typed methods. It is all in headers: zap.hpp(7).
#pragma once

#include <zap/cxx/endpoint.hpp>
#include <zap/cxx/rpc.hpp>
#include <zap/cxx/stream.hpp>

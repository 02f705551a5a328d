bin_PROGRAMS += zapctl
zapctl_LDFLAGS = $(CLI_LINK_FLAGS)
zapctl_LDADD = libbench.la $(CLI_LINK_LIBS)
product_objects += $(zapctl_OBJECTS)
zapctl_SOURCES = \
  tools/administration.cpp \
  tools/client_checks.cpp \
  tools/client_checks.hpp \
  tools/destination.cpp \
  tools/destination.hpp \
  tools/doctor.cpp \
  tools/doctor.hpp \
  tools/findings.cpp \
  tools/findings.hpp \
  tools/info.cpp \
  tools/info.hpp \
  tools/input.cpp \
  tools/input.hpp \
  tools/keygen.cpp \
  tools/main.cpp \
  tools/output.cpp \
  tools/output.hpp \
  tools/parallel_write.cpp \
  tools/parallel_write.hpp \
  tools/pipeline.cpp \
  tools/pipeline.hpp \
  tools/publish.cpp \
  tools/read.cpp \
  tools/regions.cpp \
  tools/regions.hpp \
  tools/suggestion.cpp \
  tools/suggestion.hpp \
  tools/terminal.cpp \
  tools/terminal.hpp \
  tools/transfer.cpp \
  tools/transfer.hpp \
  tools/verify.cpp \
  tools/write.cpp

noinst_LTLIBRARIES += libbench.la
product_objects += $(libbench_la_OBJECTS)
libbench_la_SOURCES = \
  tools/bench/acceptor.cpp \
  tools/bench/acceptor.hpp \
  tools/bench/access_token.cpp \
  tools/bench/access_token.hpp \
  tools/bench/bench.cpp \
  tools/bench/bench.hpp \
  tools/bench/endpoint_driver.cpp \
  tools/bench/endpoint_driver.hpp \
  tools/bench/latencies.cpp \
  tools/bench/latencies.hpp \
  tools/bench/region_driver.cpp \
  tools/bench/region_driver.hpp \
  tools/bench/rpc_driver.cpp \
  tools/bench/rpc_driver.hpp \
  tools/bench/run.cpp \
  tools/bench/run.hpp \
  tools/bench/server.cpp \
  tools/bench/window_driver.cpp \
  tools/bench/window_driver.hpp \
  tools/bench/workload.cpp \
  tools/bench/workload.hpp

# For scripts/compare: a limit, a benchmark that runs on LDMS's zap too, two of the blocking calls,
# and a paced client.
bench_programs = bare-tcp plain-zap plain-region plain-versions steady-reader
bare_tcp_LDADD = libsupport.la
bare_tcp_SOURCES = bench/bare_tcp.cpp
plain_zap_LDFLAGS = $(AM_LDFLAGS) -no-install
plain_zap_LDADD = libsupport.la libzap.la
plain_zap_SOURCES = bench/plain_zap.cpp
plain_region_LDFLAGS = $(AM_LDFLAGS) -no-install
plain_region_LDADD = libsupport.la libzap.la
plain_region_SOURCES = bench/plain_region.cpp
plain_versions_LDFLAGS = $(AM_LDFLAGS) -no-install
plain_versions_LDADD = libsupport.la libzap.la
plain_versions_SOURCES = bench/plain_versions.cpp
steady_reader_LDFLAGS = $(AM_LDFLAGS) -no-install
steady_reader_LDADD = libsupport.la libzap.la
steady_reader_SOURCES = bench/steady_reader.cpp

# The load for scripts/bench-collect.
bench_programs += many-producers
many_producers_LDFLAGS = $(AM_LDFLAGS) -no-install
many_producers_LDADD = libsupport.la libzap.la
many_producers_SOURCES = bench/many_producers.cpp

# The loads for scripts/bench-restart and scripts/bench-regions.
bench_programs += checked-traffic many-regions
checked_traffic_LDFLAGS = $(AM_LDFLAGS) -no-install
checked_traffic_LDADD = libsupport.la libzap.la
checked_traffic_SOURCES = bench/checked_traffic.cpp
many_regions_LDFLAGS = $(AM_LDFLAGS) -no-install
many_regions_LDADD = libsupport.la libzap.la
many_regions_SOURCES = bench/many_regions.cpp

# For scripts/soak: the load, and what starts the processes that it measures.
bench_programs += soak-client small-pages
soak_client_LDFLAGS = $(AM_LDFLAGS) -no-install
soak_client_LDADD = libsupport.la libzap.la
soak_client_SOURCES = bench/soak_client.cpp
small_pages_SOURCES = bench/small_pages.cpp

# The loads for scripts/check-cluster and scripts/bench-cluster.
bench_programs += cluster-client region-rate
cluster_client_LDFLAGS = $(AM_LDFLAGS) -no-install
cluster_client_LDADD = libsupport.la libzap.la
cluster_client_SOURCES = bench/cluster_client.cpp
region_rate_LDFLAGS = $(AM_LDFLAGS) -no-install
region_rate_LDADD = libsupport.la libzap.la
region_rate_SOURCES = bench/region_rate.cpp

EXTRA_DIST += bench/python_regions.py

# "make bench" builds them, and so do the tests, which run them.
check_PROGRAMS += $(bench_programs)
product_objects += $(bare_tcp_OBJECTS) $(plain_zap_OBJECTS) $(plain_region_OBJECTS) \
  $(plain_versions_OBJECTS) $(steady_reader_OBJECTS) $(many_producers_OBJECTS) \
  $(soak_client_OBJECTS) $(small_pages_OBJECTS) $(checked_traffic_OBJECTS) $(many_regions_OBJECTS) \
  $(cluster_client_OBJECTS) $(region_rate_OBJECTS)
bench: all $(bench_programs)
.PHONY: bench

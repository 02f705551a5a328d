bin_PROGRAMS += zapd
zapd_LDFLAGS = $(CLI_LINK_FLAGS)
zapd_LDADD = libdaemon.la libcheckpoint.la $(CLI_LINK_LIBS)
product_objects += $(zapd_OBJECTS)
zapd_SOURCES = daemon/main.cpp

noinst_LTLIBRARIES += libcheckpoint.la
product_objects += $(libcheckpoint_la_OBJECTS)
libcheckpoint_la_SOURCES = \
  daemon/store/checkpoint.cpp \
  daemon/store/checkpoint.hpp

noinst_LTLIBRARIES += libdaemon.la
libdaemon_la_LIBADD = $(DAEMON_LIBS)
product_objects += $(libdaemon_la_OBJECTS)
libdaemon_la_SOURCES = \
  daemon/collect/collector.cpp \
  daemon/collect/collector.hpp \
  daemon/collect/courier.cpp \
  daemon/collect/courier.hpp \
  daemon/collect/feed.cpp \
  daemon/collect/feed.hpp \
  daemon/collect/producer.cpp \
  daemon/collect/producer.hpp \
  daemon/collect/ticker.cpp \
  daemon/collect/ticker.hpp \
  daemon/collect/upstream.cpp \
  daemon/collect/upstream.hpp \
  daemon/config/config.cpp \
  daemon/config/config.hpp \
  daemon/config/config_reader.cpp \
  daemon/config/yaml.cpp \
  daemon/config/yaml.hpp \
  daemon/config/identity.cpp \
  daemon/config/identity.hpp \
  daemon/runtime/log.cpp \
  daemon/runtime/log.hpp \
  daemon/runtime/meter.hpp \
  daemon/modes.hpp \
  daemon/runtime/outcome.cpp \
  daemon/runtime/outcome.hpp \
  daemon/peers/peer.cpp \
  daemon/peers/peer.hpp \
  daemon/access/policy.cpp \
  daemon/access/policy.hpp \
  daemon/peers/registrar.cpp \
  daemon/peers/registrar.hpp \
  daemon/test_peers.cpp \
  daemon/server.cpp \
  daemon/peers/acceptor.cpp \
  daemon/peers/acceptor.hpp \
  daemon/report/http.cpp \
  daemon/report/http.hpp \
  daemon/peers/listeners.cpp \
  daemon/peers/listeners.hpp \
  daemon/report/metrics.cpp \
  daemon/report/report.hpp \
  daemon/runtime/reserve.cpp \
  daemon/runtime/reserve.hpp \
  daemon/service/service.hpp \
  daemon/service/service_calls.cpp \
  daemon/service/service_peers.cpp \
  daemon/service/service_reload.cpp \
  daemon/service/service_versions.cpp \
  daemon/report/status.cpp \
  daemon/store/generations.cpp \
  daemon/store/generations.hpp \
  daemon/store/kernel_share.cpp \
  daemon/store/kernel_share.hpp \
  daemon/store/segment.cpp \
  daemon/store/segment.hpp \
  daemon/store/plan.cpp \
  daemon/store/plan.hpp \
  daemon/store/region.hpp \
  daemon/store/state_folder.cpp \
  daemon/store/state_folder.hpp \
  daemon/store/store.cpp \
  daemon/store/store.hpp \
  daemon/store/store_declarations.cpp \
  daemon/store/store_feeds.cpp \
  daemon/store/store_saving.cpp \
  daemon/store/versions.cpp \
  daemon/store/versions.hpp \
  daemon/store/versions_memory.cpp \
  daemon/store/waiters.cpp \
  daemon/store/waiters.hpp \
  daemon/runtime/workers.cpp \
  daemon/runtime/workers.hpp \
  daemon/runtime/supervisor.cpp \
  daemon/runtime/supervisor.hpp \
  daemon/runtime/trimmer.cpp \
  daemon/runtime/trimmer.hpp \
  daemon/warnings.cpp \
  daemon/warnings.hpp

install-exec-hook:
	ln -sf zapd '$(DESTDIR)$(bindir)/zap_test_shared_map'

uninstall-hook:
	rm -f '$(DESTDIR)$(bindir)/zap_test_shared_map'

bin_PROGRAMS += zapd
zapd_LDFLAGS = $(CLI_LINK_FLAGS)
zapd_LDADD = $(CLI_LINK_LIBS) $(DAEMON_LIBS)
zapd_SOURCES = \
  daemon/config/config.cpp \
  daemon/config/config.hpp \
  daemon/config/yaml.cpp \
  daemon/config/yaml.hpp \
  daemon/log.cpp \
  daemon/log.hpp \
  daemon/main.cpp \
  daemon/modes.hpp \
  daemon/policy.cpp \
  daemon/policy.hpp \
  daemon/sentence.cpp \
  daemon/server.cpp \
  daemon/service/door.cpp \
  daemon/service/door.hpp \
  daemon/service/http.cpp \
  daemon/service/http.hpp \
  daemon/service/listeners.cpp \
  daemon/service/listeners.hpp \
  daemon/service/meter.hpp \
  daemon/service/metrics.cpp \
  daemon/service/peer.cpp \
  daemon/service/peer.hpp \
  daemon/service/report.hpp \
  daemon/service/service.hpp \
  daemon/service/service_calls.cpp \
  daemon/service/service_peers.cpp \
  daemon/service/service_reload.cpp \
  daemon/service/status.cpp \
  daemon/store/checkpoint.cpp \
  daemon/store/checkpoint.hpp \
  daemon/store/plan.cpp \
  daemon/store/plan.hpp \
  daemon/store/region.cpp \
  daemon/store/region.hpp \
  daemon/store/state_folder.cpp \
  daemon/store/state_folder.hpp \
  daemon/store/store.cpp \
  daemon/store/store.hpp \
  daemon/store/store_saving.cpp \
  daemon/store/workers.cpp \
  daemon/store/workers.hpp \
  daemon/supervisor.cpp \
  daemon/supervisor.hpp

install-exec-hook:
	ln -sf zapd '$(DESTDIR)$(bindir)/zap_test_shared_map'

uninstall-hook:
	rm -f '$(DESTDIR)$(bindir)/zap_test_shared_map'

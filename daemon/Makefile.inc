bin_PROGRAMS += zapd
zapd_LDFLAGS = $(CLI_LINK_FLAGS)
zapd_LDADD = $(CLI_LINK_LIBS)
zapd_SOURCES = \
  daemon/main.cpp \
  daemon/modes.hpp \
  daemon/sentence.cpp \
  daemon/server.cpp

install-exec-hook:
	ln -sf zapd '$(DESTDIR)$(bindir)/zap_test_shared_map'

uninstall-hook:
	rm -f '$(DESTDIR)$(bindir)/zap_test_shared_map'

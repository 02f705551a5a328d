ACLOCAL_AMFLAGS = -I build-aux/m4

AM_CPPFLAGS = -I$(srcdir) -I$(srcdir)/include $(FMT_CFLAGS) $(EVENT_CFLAGS) $(JSON_CFLAGS) \
  $(OPENSSL_CFLAGS) $(PROTOCOL_CFLAGS) $(DAEMON_CFLAGS) $(RDMA_CFLAGS) $(FABRIC_CFLAGS)
PRODUCT_FLAGS = $(OPTIMIZATION) $(LTO) $(WARNINGS) -pthread -fPIC -fvisibility=hidden \
  -fvisibility-inlines-hidden -fno-plt
AM_CXXFLAGS = $(PRODUCT_FLAGS) $(use_product_pch)
AM_LDFLAGS = $(LTO) -pthread

bin_PROGRAMS =
check_PROGRAMS =
noinst_LTLIBRARIES =
product_objects =
EXTRA_DIST = CHANGELOG.md README.md autogen.sh $(srcdir)/docs/*.md $(srcdir)/docs/*.svg packaging \
  scripts

include include/Makefile.inc
include support/Makefile.inc
include protocol/Makefile.inc
include checkpoint/Makefile.inc
include libzap/Makefile.inc
include transports/Makefile.inc
include cli/Makefile.inc
include daemon/Makefile.inc
include tools/Makefile.inc
include python/Makefile.inc
include bench/Makefile.inc
include etc/Makefile.inc
include man/Makefile.inc
include test/Makefile.inc
include test/fuzz/Makefile.inc
include pch/Makefile.inc

# These links make .libs work as an install does: the programs find the library in ../lib, and the
# library finds its plugins in zap/ beside itself.
CLEANFILES += lib
all-local: libzap.la
	$(AM_V_at)test -L lib || ln -s .libs lib
	$(AM_V_at)test -L .libs/zap || ln -s . .libs/zap

# The least that scripts/demo needs.
demo: zapd$(EXEEXT) zap_sock.la all-local
.PHONY: demo

dist-hook:
	chmod -R u+w '$(distdir)/scripts' && rm -rf '$(distdir)'/scripts/*/__pycache__

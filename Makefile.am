ACLOCAL_AMFLAGS = -I build-aux/m4

AM_CPPFLAGS = -I$(srcdir) -I$(srcdir)/libzap/include $(FMT_CFLAGS) $(EVENT_CFLAGS) $(JSON_CFLAGS) \
  $(OPENSSL_CFLAGS) $(PROTOCOL_CFLAGS) $(DAEMON_CFLAGS) $(RDMA_CFLAGS) $(FABRIC_CFLAGS)
AM_CXXFLAGS = $(WARNINGS) -pthread -fvisibility=hidden -fvisibility-inlines-hidden -fno-plt
AM_LDFLAGS = -pthread

bin_PROGRAMS =
noinst_LTLIBRARIES =
units =
unit_parts =
EXTRA_DIST = README.md autogen.sh $(srcdir)/docs/*.md $(srcdir)/docs/*.svg packaging scripts

include support/Makefile.inc
include protocol/Makefile.inc
include libzap/Makefile.inc
include transports/Makefile.inc
include cli/Makefile.inc
include daemon/Makefile.inc
include tools/Makefile.inc
include bench/Makefile.inc
include etc/Makefile.inc
include man/Makefile.inc
include test/Makefile.inc
include test/fuzz/Makefile.inc

# A folder's files are compiled as one. Most of the compiler's time goes to headers, and the data
# path is made of short functions that it can then inline.
CLEANFILES = $(units)
$(units): Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && printf '#include "%s"\n' $(unit_parts) | \
	  grep '"$(@D)/[^/]*cpp"' >$@

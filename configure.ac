AC_PREREQ([2.69])
AC_INIT([zap], [1.0.0])
AC_CONFIG_SRCDIR([libzap/include/zap/zap.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AM_INIT_AUTOMAKE([1.15 foreign subdir-objects no-define -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static dlopen])
PKG_PROG_PKG_CONFIG
AC_LANG([C++])

CXX="$CXX -std=c++20"
AC_MSG_CHECKING([whether $CXX has C++20])
AC_COMPILE_IFELSE(
  [AC_LANG_PROGRAM([[#include <atomic>]], [[std::atomic<int> value; value.notify_all();]])],
  [AC_MSG_RESULT([yes])],
  [AC_MSG_ERROR([zap needs a C++20 compiler, such as GCC 12])])
AC_SEARCH_LIBS([dlopen], [dl])

PKG_CHECK_MODULES([FMT], [fmt >= 8])
PKG_CHECK_MODULES([EVENT], [libevent_core >= 2.1])
PKG_CHECK_MODULES([OPENSSL], [openssl >= 3.0])
PKG_CHECK_MODULES([PROTOCOL], [libcrypto >= 3.0 libxxhash >= 0.8])
PKG_CHECK_MODULES([DAEMON], [libevent_extra >= 2.1 yaml-cpp >= 0.6])
PKG_CHECK_MODULES([JSON], [nlohmann_json >= 3.9])
AC_PREPROC_IFELSE([AC_LANG_SOURCE([[#include <CLI/Version.hpp>]])], [],
  [AC_MSG_ERROR([CLI11 is missing; on Debian it is libcli11-dev])])

AC_ARG_WITH([rdma],
  [AS_HELP_STRING([--with-rdma], [build the rdma plugin (default: if rdma-core is found)])],
  [], [with_rdma=check])
AS_IF([test "$with_rdma" != no],
  [PKG_CHECK_MODULES([RDMA], [libibverbs >= 1.11 librdmacm >= 1.3], [with_rdma=yes],
    [AS_IF([test "$with_rdma" = yes], [AC_MSG_ERROR([$RDMA_PKG_ERRORS])], [with_rdma=no])])])
AM_CONDITIONAL([RDMA], [test "$with_rdma" = yes])

AC_ARG_WITH([fabric],
  [AS_HELP_STRING([--with-fabric], [build the fabric plugin (default: if libfabric is found)])],
  [], [with_fabric=check])
AS_IF([test "$with_fabric" != no],
  [PKG_CHECK_MODULES([FABRIC], [libfabric >= 1.11], [with_fabric=yes],
    [AS_IF([test "$with_fabric" = yes], [AC_MSG_ERROR([$FABRIC_PKG_ERRORS])], [with_fabric=no])])])
AM_CONDITIONAL([FABRIC], [test "$with_fabric" = yes])

PKG_CHECK_MODULES([GTEST], [gmock >= 1.11], [have_tests=yes], [have_tests=no])
AC_PREPROC_IFELSE([AC_LANG_SOURCE([[#include <rapidcheck/Seq.h>]])], [], [have_tests=no])
AM_CONDITIONAL([TESTS_BUILT], [test "$have_tests" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings in the source errors])])
WARNINGS="-Wall -Wextra -Wconversion -Wsign-conversion"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

AC_CONFIG_FILES([Makefile libzap/zap.pc])
AC_OUTPUT

AC_MSG_NOTICE([rdma plugin: $with_rdma; fabric plugin: $with_fabric; tests: $have_tests])

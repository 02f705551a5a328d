AC_PREREQ([2.69])
AC_INIT([zap], [1.0.0])
AC_CONFIG_SRCDIR([include/zap/zap.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AM_INIT_AUTOMAKE([1.15 foreign subdir-objects no-define tar-ustar -Wall])
AM_SILENT_RULES([yes])

# Unless the user gives flags, the product is optimised fully. Doing so for the tests would only
# take time.
AS_IF([test -z "${CXXFLAGS+given}"], [CXXFLAGS= OPTIMIZATION="-O2 -g1" TEST_OPTIMIZATION="-Og -g1"])
AC_SUBST([OPTIMIZATION])
AC_SUBST([TEST_OPTIMIZATION])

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
given_libs=$LIBS LIBS="$PROTOCOL_LIBS $LIBS"
AC_CHECK_FUNCS([XXH3_64bits_dispatch])
LIBS=$given_libs
PKG_CHECK_MODULES([DAEMON], [libevent_extra >= 2.1 yaml-cpp >= 0.6 libcurl >= 7.66])
PKG_CHECK_MODULES([JSON], [nlohmann_json >= 3.9])
AC_PREPROC_IFELSE([AC_LANG_SOURCE([[#include <CLI/Version.hpp>]])], [],
  [AC_MSG_ERROR([CLI11 is missing; on Debian it is libcli11-dev])])

# ZAP_PLUGIN(name, CONDITIONAL, modules, library, Debian's packages)
AC_DEFUN([ZAP_PLUGIN], [
  AC_ARG_ENABLE([$1],
    [AS_HELP_STRING([--enable-$1], [require the $1 plugin (default: build it if $4 is found)])],
    [], [enable_$1=auto])
  AS_CASE([$enable_$1],
    [no], [$1_outcome="left out, as --disable-$1 asks"],
    [yes|auto], [PKG_CHECK_MODULES([$2], [$3], [$1_outcome=built], [
      lack="$4 is missing or too old ($3); on Debian, install $5"
      AS_IF([test "$enable_$1" = yes], [AC_MSG_ERROR([cannot build the $1 plugin: $lack])])
      $1_outcome="left out, as $lack"])],
    [AC_MSG_ERROR([--enable-$1 takes yes, no or auto, not '$enable_$1'])])
  AM_CONDITIONAL([$2], [test "$$1_outcome" = built])])

ZAP_PLUGIN([rdma], [RDMA], [libibverbs >= 1.13 librdmacm >= 1.3], [rdma-core],
  [libibverbs-dev and librdmacm-dev])
ZAP_PLUGIN([fabric], [FABRIC], [libfabric >= 1.11], [libfabric], [libfabric-dev])

AC_ARG_VAR([PYTHON], [the interpreter for the Python package])
AC_ARG_ENABLE([python],
  [AS_HELP_STRING([--enable-python], [require the Python package (default: build it if pybind11 is found)])],
  [], [enable_python=auto])
python_outcome="left out, as --disable-python asks"
AS_IF([test "$enable_python" != no], [
  python_outcome="left out, as it needs Python 3.10 with its headers and pybind11; on Debian, install python3-dev and python3-pybind11"
  given_flags=$CPPFLAGS
  for candidate in ${PYTHON:-/usr/bin/python3 python3}; do
    PYTHON_CFLAGS=`"$candidate" -m pybind11 --includes 2>/dev/null | sed 's/-I\//-isystem \//g'`
    CPPFLAGS="$given_flags $PYTHON_CFLAGS"
    AS_IF([test -n "$PYTHON_CFLAGS" && test "$cross_compiling" != yes],
      [AC_PREPROC_IFELSE([AC_LANG_SOURCE([[#include <pybind11/pybind11.h>
#if PY_VERSION_HEX < 0x030a0000
#error "too old"
#endif]])], [PYTHON=$candidate python_outcome=built; break])])
  done
  CPPFLAGS=$given_flags])
AS_IF([test "$python_outcome" = built],
  [pythondir='${libdir}'/python`"$PYTHON" -c 'import sysconfig; print(sysconfig.get_python_version())'`/site-packages],
  [test "$enable_python" = yes], [AC_MSG_ERROR([the Python package is $python_outcome])])
AC_SUBST([pythondir])
AC_SUBST([PYTHON_CFLAGS])
AM_CONDITIONAL([PYTHON_BUILT], [test "$python_outcome" = built])

PKG_CHECK_MODULES([GTEST], [gmock >= 1.11], [have_tests=yes], [have_tests=no])
AC_PREPROC_IFELSE([AC_LANG_SOURCE([[#include <rapidcheck/Seq.h>]])], [], [have_tests=no])
AM_CONDITIONAL([TESTS_BUILT], [test "$have_tests" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings in the source errors])])
WARNINGS="-Wall -Wextra -Wconversion -Wsign-conversion"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

# The data path is made of short functions in many files, which the linker then inlines.
AC_ARG_ENABLE([lto], [AS_HELP_STRING([--disable-lto], [do without link-time optimisation])])
AS_IF([test "$enable_lto" != no], [
  given_flags=$CXXFLAGS given_libs=$LIBS CXXFLAGS="$CXXFLAGS -flto=auto"
  AC_COMPILE_IFELSE([AC_LANG_SOURCE([[int archived() { return 0; }]])],
    [$AR cr libconftest.a conftest.$OBJEXT >&AS_MESSAGE_LOG_FD 2>&1])
  LIBS="libconftest.a $LIBS"
  AC_LINK_IFELSE([AC_LANG_PROGRAM([[int archived();]], [[return archived();]])], [LTO=-flto=auto],
    [AC_MSG_WARN([$CXX and $AR cannot optimise at link time, so small operations will be slower])])
  rm -f libconftest.a
  CXXFLAGS=$given_flags LIBS=$given_libs])
AC_SUBST([LTO])

AC_ARG_ENABLE([pch], [AS_HELP_STRING([--disable-pch], [do without precompiled headers])])
AM_CONDITIONAL([PCH], [test "$enable_pch" != no])

AC_ARG_ENABLE([ccache], [AS_HELP_STRING([--enable-ccache], [compile through ccache])])
AS_IF([test "$enable_ccache" = yes], [
  CC="$srcdir/scripts/through-ccache $CC" CXX="$srcdir/scripts/through-ccache $CXX"])

AC_CONFIG_FILES([Makefile libzap/zap.pc])
AC_OUTPUT

AC_MSG_NOTICE([rdma plugin: $rdma_outcome])
AC_MSG_NOTICE([fabric plugin: $fabric_outcome])
AC_MSG_NOTICE([Python package: $python_outcome])
AS_IF([test "$have_tests" = yes], [AC_MSG_NOTICE([tests: built by make check])],
  [AC_MSG_NOTICE([tests: left out, as they need GoogleTest, GoogleMock and RapidCheck])])

# tools/make-rpm defines tree_version and build_packages, and builds in a copy of the tree.
%global debug_package %{nil}
%global _build_id_links none

# "bypass4netns" is the name of the Go implementation.
Name:           bypass4netns-c
Version:        %{tree_version}
Release:        1%{?dist}
Summary:        Host-speed sockets for rootless containers
License:        BSD-3-Clause
BuildRequires:  %{build_packages}
Requires:       glib2 >= 2.68
Requires:       json-glib >= 1.6
Requires:       libcurl >= 7.74
Requires:       libseccomp >= 2.5.1
Recommends:     (passt or slirp4netns)
Recommends:     shadow-utils
Suggests:       bash-completion crun podman
Provides:       bypass4netns
Conflicts:      bypass4netns

%description
Traps connect and accept with seccomp, and swaps a rootless container's socket
for one of the host's, so that its traffic needs no user-space network stack.

This package has the daemon, the tools, the plugins, and the libraries with
their headers.

%build
%{?set_build_flags}
meson setup build --buildtype=plain --prefix=%{_prefix} --libdir=%{_libdir} \
    --libexecdir=%{_libexecdir} --auto-features=enabled -Db_pie=true -Dtests=false \
    -Dsystemd_user_dir=lib/systemd/user
meson compile -C build

%install
meson install -C build --no-rebuild --destdir %{buildroot}

# There are no scripts: neither an upgrade nor a removal may end a daemon that containers depend on.
%files
%license COPYING
%doc README.md
%{_bindir}/*
%{_includedir}/*
%{_libdir}/bypass4netns/
%{_libdir}/libbypass4netns*
%{_libdir}/pkgconfig/*
%{_libexecdir}/cni/*
%{_prefix}/lib/systemd/user/*
%{_datadir}/bash-completion/completions/*
%{_datadir}/bypass4netns/
%{_datadir}/doc/bypass4netns/
%{_mandir}/man?/*

# For a Slurm that is no package, define slurm_prefix, and slurm_conf_dir if need be.
%{!?slurm_conf_dir: %global slurm_conf_dir /etc/slurm}

# The tracker has been tested only as the compiler lays it out without link-time optimization.
%global _lto_cflags %{nil}
# Nothing links to the plugin or the tracker.
%global __provides_exclude_from ^%{_prefix}/lib/rollcall/
%if %{defined slurm_prefix}
%global __requires_exclude ^libslurm
%global __brp_check_rpaths %{nil}
%endif

Name:           rollcall
Version:        0.2.0
Release:        1%{?dist}
Summary:        Says why a Slurm job failed or hangs: plugin and command
License:        LicenseRef-Not-Stated
Source0:        rollcall-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  gcc
BuildRequires:  glibc-static
BuildRequires:  meson >= 0.61
BuildRequires:  python3
BuildRequires:  uthash-devel
BuildRequires:  scdoc
BuildRequires:  systemd-rpm-macros
BuildRequires:  pkgconfig(gnutls) >= 3.6.13
BuildRequires:  pkgconfig(hwloc) >= 2.5
BuildRequires:  pkgconfig(json-c)
BuildRequires:  pkgconfig(libconfuse)
BuildRequires:  pkgconfig(libcrypto)
BuildRequires:  pkgconfig(libcurl)
BuildRequires:  pkgconfig(libdw)
BuildRequires:  pkgconfig(libelf)
BuildRequires:  pkgconfig(libevent_core)
BuildRequires:  pkgconfig(jemalloc)
BuildRequires:  pkgconfig(libmicrohttpd) >= 0.9.74
BuildRequires:  pkgconfig(munge)
BuildRequires:  pkgconfig(sqlite3) >= 3.35
%if %{undefined slurm_prefix}
BuildRequires:  slurm-devel >= 22.05
%endif
Suggests:       munge

%description
Rollcall tells the users of a Slurm cluster why a parallel job did not start,
crashed or hangs, and which rank, node or board is at fault. This package has
the SPANK plugin, the rollcall command and the manual. Install it on every
machine.

%package node
Summary:        Says why a Slurm job failed or hangs: node daemon
Requires:       rollcall%{?_isa} = %{version}-%{release}

%description node
rollcalld watches a node and its job steps. Install it on each compute node.

%package hub
Summary:        Says why a Slurm job failed or hangs: hub
Requires:       rollcall%{?_isa} = %{version}-%{release}

%description hub
The hub collects what the nodes find, and drains bad ones. Install it on one
machine, beside slurmctld.

%prep
%setup -q

%build
%meson -Dman=enabled -Dsystemd_unit_dir=%{_unitdir} \
    -Dslurm_prefix=%{?slurm_prefix} -Dslurm_conf_dir=%{slurm_conf_dir}
%meson_build

%install
%meson_install

%post node
%systemd_post rollcalld.service

%preun node
%systemd_preun rollcalld.service

%postun node
%systemd_postun_with_restart rollcalld.service

%post hub
%systemd_post rollcall-hub.service

%preun hub
%systemd_preun rollcall-hub.service

%postun hub
%systemd_postun_with_restart rollcall-hub.service

%files
%{_bindir}/rollcall
%{_prefix}/lib/rollcall
%dir %{_libexecdir}/rollcall
%{_libexecdir}/rollcall/probe.c
%{_datadir}/bash-completion/completions/rollcall
%doc %{_datadir}/doc/rollcall
%{_mandir}/man1/rollcall.1*
%{_mandir}/man5/rollcall.conf.5*
%{_datadir}/rollcall

%files node
%{_unitdir}/rollcalld.service
%{_libexecdir}/rollcall/epilog
%{_libexecdir}/rollcall/health-check
%{_libexecdir}/rollcall/rollcall-stacks
%{_sbindir}/rollcalld
%{_mandir}/man8/rollcalld.8*

%files hub
%{_unitdir}/rollcall-hub.service
%{_libexecdir}/rollcall/rollcall-slurm
%{_sbindir}/rollcall-hub
%{_mandir}/man8/rollcall-hub.8*

%changelog
* Thu Dec 31 2026 Rollcall maintainers <rollcall@example.org> - 0.2.0-1
- See CHANGELOG.md, which has the upgrade steps.

* Sat Dec 26 2026 Rollcall maintainers <rollcall@example.org> - 0.1.0-1
- First release.

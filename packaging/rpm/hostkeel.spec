# packaging/build defines the hk_ macros, and stages the files.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _buildhost localhost
%global _binary_payload w6.gzdio
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1

Name: hostkeel
Version: %{hk_version}
Release: %{hk_revision}
Summary: %{hk_summary}
License: %{hk_license}
URL: %{hk_homepage}
Packager: %{hk_maintainer}
Group: System/Monitoring
Recommends: ca-certificates

%description
%{hk_text}

%install
cp -a %{hk_work}/rpm/. %{buildroot}

# The scriptlets spell out systemd's macros, which the building machine need not have.
%post
if [ "$1" -eq 1 ]; then
    systemctl --no-reload preset hostkeel.service hostkeel.socket >/dev/null 2>&1 || :
fi
if [ -d /run/systemd/system ]; then
    systemd-tmpfiles --create hostkeel.conf || :
    journalctl --update-catalog || :
    systemctl daemon-reload || :
    if [ "$1" -eq 1 ] && systemctl --quiet is-enabled hostkeel.service; then
        systemctl start hostkeel.service || :
    fi
fi

%preun
if [ "$1" -eq 0 ]; then
    systemctl --no-reload disable hostkeel.socket hostkeel.service >/dev/null 2>&1 || :
    if [ -d /run/systemd/system ]; then
        systemctl stop hostkeel.socket hostkeel.service || :
    fi
fi

%postun
if [ "$1" -eq 0 ]; then
    rm -rf --one-file-system /run/hostkeel /var/lib/hostkeel || :
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" -ge 1 ]; then
        systemctl try-restart hostkeel.service || :
    fi
fi

%files -f %{hk_work}/files

%changelog
* %{hk_date} %{hk_maintainer} - %{hk_version}-%{hk_revision}
- Package version %{hk_version}.

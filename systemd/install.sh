#!/bin/sh
# Installs or upgrades the appliance from this checkout, and starts it now and at every boot.
# With ROOT=DIR it fills that folder in place of /, and leaves the running system alone.
set -eu
umask 022

checkout=$(cd "$(dirname "$0")/.." && pwd)
root=${ROOT:-}
environment=$root/opt/sweepguide
config=$root/etc/sweepguide/service.toml
cache=$root/var/cache/sweepguide

if [ "$(id -u)" != 0 ]; then
    echo "install.sh: it makes a user and a service; run it with sudo" >&2
    exit 2
fi
if [ -z "$root" ] && systemctl is-active --quiet sweepguide; then
    echo "install.sh: the service is running, perhaps with a patient;" \
        "when it is free, run systemctl stop sweepguide" >&2
    exit 2
fi

echo "Building $environment"
copy=$(mktemp -d)
# An environment cannot be built elsewhere and moved, so the last one waits beside it.
previous=$environment.previous
tidy() {
    rm -rf "$copy"
    if [ -d "$previous" ]; then
        rm -rf "$environment"
        mv "$previous" "$environment"
        echo "install.sh: the upgrade failed, so the last version is kept" >&2
    fi
}
trap tidy EXIT
trap 'exit 1' HUP INT TERM
[ -d "$previous" ] || [ ! -d "$environment" ] || mv "$environment" "$previous"
"${PYTHON:-/usr/bin/python3}" -m venv --clear "$environment"
# From a copy, so that root leaves no build files in the checkout.
(cd "$checkout" && cp -r pyproject.toml README.md appliance calibration drivers simulators "$copy")
"$environment/bin/pip" install --quiet --disable-pip-version-check \
    --constraint "$checkout/constraints.txt" "$copy"
rm -rf "$previous"

install -D -m 644 "$checkout/systemd/sweepguide.sysusers" "$root/etc/sysusers.d/sweepguide.conf"
systemd-sysusers --root="${root:-/}" sweepguide.conf
install -D -m 644 -t "$root/etc/systemd/system" "$checkout"/systemd/*.service
[ -e "$config" ] || install -D -m 644 "$checkout/systemd/service.toml" "$config"
mkdir -p "$root/usr/local/bin"
ln -sf "$environment/bin/sweepguide" "$root/usr/local/bin/sweepguide"

echo "Compiling the kernels"
user=$(awk -F: '$1 == "sweepguide" { print $3 }' "$root/etc/passwd")
group=$(awk -F: '$1 == "sweepguide" { print $4 }' "$root/etc/passwd")
rm -rf "$cache/kernels"
mkdir -p "$(dirname "$cache")"
install -d -m 700 -o "$user" -g "$group" "$cache"
(cd / && setpriv --reuid "$user" --regid "$group" --clear-groups \
    env HOME="$cache" NUMBA_CACHE_DIR="$cache/kernels" XDG_CACHE_HOME="$cache" \
    "$environment/bin/sweepguide" compile --config "$config")

if [ -z "$root" ]; then
    systemctl daemon-reload
    systemctl enable --now sweepguide
fi
echo "Installed. Edit $config, then run: systemctl restart sweepguide; sweepguide doctor"

#!/bin/sh
# Installs, upgrades or removes sinknode as a systemd service. Safe to run again.
set -eu

print_usage() {
    cat <<USAGE
Usage: $0 [--root DIR] [--package SOURCE] [--site NAME] [install | remove]

  install    install or upgrade, then start the service (the default)
  remove     stop and remove it; config and state stay
  --site     run sinknode@NAME.service from /etc/sinknode/NAME.toml, instead of sinknode.service
  --package  what pip installs: a wheel, a directory or a git URL (default: this checkout)
  --root     put the files under DIR, and do not call systemctl
USAGE
}

fail() {
    echo "$0: $1" >&2
    exit 1
}

script_directory=$(cd "$(dirname "$0")" && pwd)
package=$(dirname "$script_directory") root='' site='' action=install
while [ $# -gt 0 ]; do
    case $1 in
        --root)
            root=$(cd "${2:?--root needs a directory}" && pwd) || fail "--root must be an existing directory"
            shift
            ;;
        --package) package=${2:?--package needs a value} && shift ;;
        --site) site=${2:?--site needs a name} && shift ;;
        install | remove) action=$1 ;;
        -h | --help) print_usage && exit ;;
        *) print_usage >&2 && exit 2 ;;
    esac
    shift
done
case $site in
    *[!A-Za-z0-9_-]* | -*) fail "invalid --site '$site': expected letters, digits, '_' and '-'" ;;
esac
[ -n "$root" ] || [ "$(id -u)" = 0 ] || fail "run this as root"

release_directory=$root/opt/sinknode
unit_directory=$root/etc/systemd/system
command=$root/usr/local/bin/sinknode
config=$root/etc/sinknode/${site:-sinknode}.toml
service=sinknode${site:+@$site}.service

run_systemctl() {
    [ -n "$root" ] || systemctl "$@"
}

install_service() {
    umask 022
    mkdir -p "$release_directory" "$unit_directory" "$(dirname "$command")" "$(dirname "$config")"
    [ -e "$config" ] || cp "$script_directory/sinknode.toml" "$config"

    # Built beside the running release, which a failed upgrade leaves untouched.
    release=$(mktemp -d "$release_directory/release-XXXXXX")
    trap 'rm -rf "$release"' EXIT
    chmod 755 "$release"
    # The units set ProtectHome, which hides an interpreter in a home directory.
    [ -n "$root" ] || export REJECT_HOME_PYTHON=1
    "$script_directory/../bootstrap/create-venv.sh" "$release"
    case $package in
        *://*) requirement="sinknode[notify] @ $package" ;;
        *) requirement="${package}[notify]" ;;
    esac
    "$release/bin/python" -m pip install --quiet --disable-pip-version-check --no-cache-dir "$requirement"
    "$release/bin/sinknode" run --help >/dev/null
    trap - EXIT
    ln -sfn "$release/bin/sinknode" "$command"

    cp "$script_directory/sinknode.service" "$script_directory/sinknode@.service" "$unit_directory"
    run_systemctl daemon-reload
    run_systemctl try-restart sinknode.service 'sinknode@*.service'
    run_systemctl enable --now "$service"
    for old_release in "$release_directory"/release-*; do
        [ "$old_release" = "$release" ] || rm -rf "$old_release"
    done
    echo "Installed $service. Its config is $config."
}

remove_service() {
    if [ -n "$site" ]; then
        run_systemctl disable --now "$service"
        echo "Stopped $service. Its config and state stay."
        return
    fi
    if [ -e "$unit_directory/sinknode.service" ]; then
        run_systemctl stop sinknode.service 'sinknode@*.service'
        run_systemctl disable sinknode.service sinknode@.service
    fi
    rm -rf "$release_directory" "$command" "$unit_directory/sinknode.service" "$unit_directory/sinknode@.service"
    run_systemctl daemon-reload
    echo "Removed. The config in $root/etc/sinknode and the state in $root/var/lib/private/sinknode* stay."
}

"${action}_service"

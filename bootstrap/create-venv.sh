#!/bin/sh
# Usage: create-venv.sh DIRECTORY
#
# Creates a Python 3.14 virtual environment in DIRECTORY, from $PYTHON, else from python3.14 on the PATH.
# Without either, it first installs a pinned interpreter into DIRECTORY/runtime, and changes nothing else.
# With REJECT_HOME_PYTHON=1, an interpreter under /home or /root counts as absent.
set -eu

MICROMAMBA_VERSION=2.9.0-0

fail() {
    echo "$0: $1" >&2
    exit 1
}

# Debian packages ensurepip separately, and venv needs it.
is_usable_python() {
    "$1" -c '
import ensurepip, os, sys
is_in_home = os.path.realpath(sys.base_prefix).startswith(("/home/", "/root/"))
sys.exit(sys.version_info < (3, 14) or sys.maxsize < 2**32 or is_in_home and "REJECT_HOME_PYTHON" in os.environ)
' 2>/dev/null
}

download_file() {
    if command -v curl >/dev/null; then
        curl --fail --silent --show-error --location --retry 3 --output "$2" "$1"
    elif command -v wget >/dev/null; then
        wget --no-verbose --output-document "$2" "$1"
    else
        fail "downloading Python needs curl or wget"
    fi
}

download_micromamba() {
    command -v bzip2 >/dev/null || fail "unpacking micromamba needs bzip2"
    url=https://github.com/mamba-org/micromamba-releases/releases/download/$MICROMAMBA_VERSION/micromamba-$platform.tar.bz2
    archive=$work_directory/micromamba.tar.bz2
    download_file "$url" "$archive" || fail "cannot download $url"
    echo "$sha256  $archive" | sha256sum --check --status || fail "$url does not have the SHA-256 $sha256"
    tar -xjf "$archive" -C "$work_directory" bin/micromamba
    micromamba=$work_directory/bin/micromamba
}

install_runtime() {
    architecture=$(uname -m)
    # A Raspberry Pi can run a 32-bit system on a 64-bit kernel.
    case $(uname -s)-$architecture-$(getconf LONG_BIT) in
        Linux-x86_64-64)
            platform=linux-64 sha256=8761c382127e6363bd9e0a2451aa3ef90d071a79133f736e2f759a3bf13040dd
            ;;
        Linux-aarch64-64)
            platform=linux-aarch64 sha256=e705ffeed90ce0659eb546e4b1e1028c9eaf0bc9cc854867b19ac5ce0ba5852f
            ;;
        *-32) fail "sinknode needs a 64-bit operating system, since onnxruntime has no 32-bit build" ;;
        *) fail "no pinned Python for $(uname -sm); install Python 3.14, or set PYTHON to its path" ;;
    esac
    echo "No usable python3.14 was found. Installing one from conda-forge into $runtime." >&2

    # Beside the target, since /tmp may be small or mounted noexec.
    work_directory=$(mktemp -d "$directory/download-XXXXXX")
    trap 'rm -rf "$work_directory"' EXIT
    case $(micromamba --version 2>/dev/null) in
        2.*) micromamba=micromamba ;;
        *) download_micromamba ;;
    esac

    rm -rf "$runtime"
    # micromamba accepts only packages with the lock file's checksums. HOME keeps its caches out of the user's.
    HOME=$work_directory "$micromamba" create \
        --quiet --yes --no-rc --always-copy --no-deps --channel conda-forge \
        --root-prefix "$work_directory/root" --prefix "$runtime" \
        --file "$(dirname "$0")/python-$architecture.lock" >&2

    # Use the system's certificate authorities and time zones, which its administrator keeps current.
    for bundle in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt; do
        [ ! -e "$bundle" ] || ln -sf "$bundle" "$runtime/ssl/cert.pem"
    done
    if [ -e /usr/share/zoneinfo/Europe ]; then
        rm -r "$runtime/share/zoneinfo"
        ln -s /usr/share/zoneinfo "$runtime/share/zoneinfo"
    fi
}

mkdir -p "${1:?usage: $0 DIRECTORY}"
directory=$(cd "$1" && pwd)
runtime=$directory/runtime

python=${PYTHON:-python3.14}
if ! is_usable_python "$python"; then
    [ -z "${PYTHON:-}" ] ||
        fail "PYTHON=$PYTHON is not a 64-bit Python 3.14 with venv${REJECT_HOME_PYTHON:+ outside /home and /root}"
    install_runtime
    python=$runtime/bin/python3.14
fi
"$python" -m venv "$directory"

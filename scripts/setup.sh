# Shared set-up, sourced by the other scripts. All output goes to stderr.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
venv=$root/.venv
OPENGL_PACKAGES=(libegl1 libgl1 libgl1-mesa-dri libglib2.0-0 libx11-6 libxcursor1 libxext6 libxi6
    libxinerama1 libxrandr2)

log_message() { echo "vptz set-up: $*" >&2; }

install_apt_packages() {
    local sudo_prefix=()
    [ "$(id -u)" = 0 ] || sudo_prefix=(sudo)
    log_message "installing $*"
    { "${sudo_prefix[@]}" apt-get update -qq || true; } >&2
    "${sudo_prefix[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >&2 ||
        log_message "apt-get failed; ask an administrator to run: apt-get install $*"
}

ensure_system_packages() {
    [ "$(uname)" = Linux ] || return 0
    if ! command -v apt-get >/dev/null; then
        log_message "if \`vptz doctor\` finds no OpenGL, install your system's equivalents of: $*"
        return 0
    fi
    local package missing_packages=()
    for package in "$@"; do
        # Newer releases add t64 to some names.
        { dpkg-query -W -f '${Status}\n' "$package" "${package}t64" 2>/dev/null || true; } |
            grep 'ok installed' >/dev/null || missing_packages+=("$package")
    done
    [ ${#missing_packages[@]} = 0 ] || install_apt_packages "${missing_packages[@]}"
}

create_venv() {
    local python
    for python in python3 python3.14 python3.13 python3.12 python3.11; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || continue
        "$python" -c 'import ensurepip' 2>/dev/null || ensure_system_packages "$python-venv"
        log_message "creating $venv"
        "$python" -m venv --clear "$venv" >&2
        return
    done
    log_message "vptz needs Python 3.11 or later; install it and try again"
    exit 2
}

check_environment() { "$venv/bin/python" -I "$root/scripts/check_environment.py" "$@"; }

# From the root, because pip cannot parse extras after every absolute path.
install_pinned_packages() {
    (cd "$root" && "$venv/bin/python" -P -m pip install --quiet --constraint constraints.txt "$@") >&2 &&
        return
    log_message "pip install $* failed; check the network, or delete $venv and try again"
    exit 2
}

# ensure_environment NAME EXTRAS [DEBIAN_PACKAGE...]: creates or repairs .venv if it needs that.
ensure_environment() {
    local state_file=$venv/state-$1.json extras=$2 damaged_names
    shift 2
    check_environment verify "$state_file" 2>/dev/null && return
    ensure_system_packages "${OPENGL_PACKAGES[@]}" "$@"
    # Console scripts hold the interpreter's absolute path, so this also detects a moved checkout.
    "$venv/bin/pip" --version 2>/dev/null | grep -F "from $venv/" >/dev/null || create_venv
    log_message "installing vptz and the versions in constraints.txt into $venv"
    damaged_names=$(check_environment list-damaged)
    # shellcheck disable=SC2086  # one argument per name
    [ -z "$damaged_names" ] || install_pinned_packages --force-reinstall --no-deps $damaged_names
    install_pinned_packages --editable ".$extras"
    # An editable install compiles nothing, and PYTHONDONTWRITEBYTECODE may be set.
    "$venv/bin/python" -P -m compileall -q "$root"/{api,app,core,trackers} >&2 || true
    check_environment record "$state_file"
}

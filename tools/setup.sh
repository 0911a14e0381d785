# Sourced by tools/run, tools/test and .ci/run, with $root set to the checkout. Makes .venv, builds
# scry into it when the native sources or the dependencies have changed, and activates it.
# shellcheck shell=bash disable=SC2154

fail() {
    printf 'scry: %s\n' "$@" >&2
    exit 1
}

make_environment() {
    local python
    for python in "${PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11 python; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$python" -m venv "$root/.venv" >&2 ||
                fail "$python could not make a virtual environment. On Debian or Ubuntu:" \
                    "  sudo apt install python3-venv"
            return
        fi
    done
    fail "Python 3.11 or newer is needed. Install it, or set PYTHON to its path."
}

check_compilers() {
    command -v "${CXX:-c++}" >/dev/null ||
        fail "A C++ compiler is needed to build glslang. Install one, then run this again:" \
            "  Debian, Ubuntu: sudo apt install g++" \
            "  Fedora:         sudo dnf install gcc-c++" \
            "  macOS:          xcode-select --install"
    if ! command -v cargo >/dev/null && [ -x "$HOME/.cargo/bin/cargo" ]; then
        PATH="$PATH:$HOME/.cargo/bin"
    fi
    command -v cargo >/dev/null ||
        echo "scry: Rust was not found, so maturin will fetch a private copy." >&2
}

build() {
    local stamp="$root/.venv/scry-build" wanted
    wanted="$root $(cd "$root" && cat pyproject.toml native/Cargo.* native/{build,src,src/wgsl}/*.* | cksum)"
    if [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && [ -e "$root/scry/_native.abi3.so" ]; then
        return
    fi
    "$root/.venv/bin/python" -m pip --version >/dev/null 2>&1 || make_environment
    check_compilers
    echo "scry: building. The first time takes a few minutes." >&2
    "$root/.venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --editable "${root}[dev]" >&2 ||
        fail "The build failed. It needs a C++17 compiler, and Rust 1.87 or newer from" \
            "https://rustup.rs ('rustup update' renews an old one)."
    echo "$wanted" >"$stamp"
}

build
export VIRTUAL_ENV="$root/.venv" PATH="$root/.venv/bin:$PATH"
if [ -f "$root/.drivers/env.sh" ]; then
    # shellcheck disable=SC1091
    source "$root/.drivers/env.sh"
fi

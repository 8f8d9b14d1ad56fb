# shellcheck shell=bash
# What the scripts share: the Debian packages that the project needs, and how to get them.

# To build, and to run examples/hello.py. Jails see /usr, so Python must be the one there.
BUILD_PACKAGES=(ca-certificates gcc libc6-dev python3)
# To run the tests. tests/guest fetches what the virtual machine needs by itself.
TEST_PACKAGES=(curl git haproxy iproute2 nftables openssl slirp4netns socat mount python3-pip python3-setuptools python3-wheel tzdata util-linux)
# To test the languages. Debian 12's rustc-web serves as well as rustc, and conflicts with it.
TOOLCHAIN_PACKAGES=(bsdutils default-jdk-headless fp-compiler g++ gdb ghc golang-go make mono-mcs node-typescript
    nodejs octave php-cli pylint python3-ipython python3-matplotlib python3-numpy python3-pandas python3-pytest
    python3-venv r-base-core ruby sqlite3 valgrind)
# To test grading with frameworks. The larger ones are in the place `frameworks` of scripts/test.
TOOLCHAIN_PACKAGES+=(junit4 junit5 libgtest-dev)
# To test the gateway's page.
TEST_PACKAGES+=(chromium chromium-driver)
# To run the examples of the HTTP API.
TEST_PACKAGES+=(jq python3-websocket)
# To make the archives that students hand in.
TEST_PACKAGES+=(bzip2 p7zip-full)
# To test the profile gvisor.
TEST_PACKAGES+=(runsc)
# To test images.
IMAGE_PACKAGES=(mmdebstrap umoci xz-utils zstd)
# To build the .deb.
PACKAGE_PACKAGES=(dpkg-dev)
# To run the linters.
LINT_PACKAGES=(git python3-venv shellcheck)

MINIMUM_RUST=1.85

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        command -v sudo >/dev/null || die "'$1' needs root: install sudo, or run this as root"
        sudo "$@"
    fi
}

# Installs those of the packages that are missing.
install_packages() {
    local package missing=()
    command -v apt-get >/dev/null || die "this script needs Debian: elsewhere, install $* and use cargo"
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    as_root apt-get update -q
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${missing[@]}"
}

# Debian 12's own Rust is too old; its "web" packages are newer.
is_debian_12() {
    grep -qx 'VERSION_CODENAME=bookworm' /etc/os-release
}

rust_is_new_enough() {
    local version
    version=$(cargo --version 2>/dev/null) || return
    printf '%s\n' "$MINIMUM_RUST" "${version#cargo }" | sort --check=quiet --version-sort
}

install_build_tools() {
    install_packages "${BUILD_PACKAGES[@]}"
    PATH+=:$HOME/.cargo/bin
    if rust_is_new_enough; then return; fi
    if is_debian_12; then install_packages cargo-web rustc-web; else install_packages cargo rustc; fi
    # An older cargo may come earlier on the PATH.
    PATH=/usr/bin:$PATH
    rust_is_new_enough || die "jaild needs Rust $MINIMUM_RUST or later: install it with rustup"
}

# The installed programs alone: the benchmark would cost another optimised link.
build_release() {
    cargo build --release --locked --package jaild --package jailctl "$@"
}

# The benchmark and its C programs, beside the programs that it measures.
build_bench() {
    local source
    cargo build --release --locked -p jaild -p jailctl -p jaild-bench || return
    for source in crates/bench/*.c tests/jail/{flood,forks,hog}.c; do
        cc -D_GNU_SOURCE -O2 -Wall -o "${CARGO_TARGET_DIR:-target}/release/$(basename "$source" .c)" "$source" || return
    done
}

# Builds one suite, and prints its path.
test_program() {
    cargo test --workspace --locked --test "$1" --no-run --message-format json |
        sed -n 's|.*"executable":"\([^"]*/deps/'"$1"'-[^"]*\)".*|\1|p'
}

install_test_tools() {
    install_build_tools
    install_packages "${TEST_PACKAGES[@]}" "${TOOLCHAIN_PACKAGES[@]}" "${IMAGE_PACKAGES[@]}"
    [[ -x /usr/bin/rustc ]] || install_packages rustc
}

install_package_tools() {
    install_build_tools
    install_packages "${PACKAGE_PACKAGES[@]}"
}

install_lint_tools() {
    install_build_tools
    install_packages "${LINT_PACKAGES[@]}"
    if cargo fmt --version &>/dev/null && cargo clippy --version &>/dev/null; then
        return
    elif command -v rustup >/dev/null; then
        rustup component add rustfmt clippy
    elif is_debian_12; then
        install_packages rustfmt-web rust-web-clippy
    else
        install_packages rustfmt rust-clippy
    fi
}

# Unpacks Debian's rustc, and its standard library for an architecture, into a folder.
# The host's own packages stay as they are.
unpack_rust() {
    local folder=$1 architecture=$2 web='' deb
    ! is_debian_12 || web=-web
    rm -rf "$folder"
    mkdir -p "$folder"/apt/{lists,archives}/partial
    printf '#clear %s;\n' APT::Update Acquire::IndexTargets::deb::{Contents-deb,DEP-11} >"$folder/apt/conf"
    local apt=(apt-get -qy -c "$folder/apt/conf" -o Dir::State::Lists="$folder/apt/lists" -o Dir::Cache="$folder/apt"
        -o APT::Architectures::="$architecture" -o Debug::NoLocking=1 -o APT::Sandbox::User=root)
    "${apt[@]}" update
    "${apt[@]}" install --download-only --reinstall --no-install-recommends "rustc$web" "libstd-rust$web-dev"
    (cd "$folder/apt/archives" && "${apt[@]}" download "libstd-rust$web-dev:$architecture")
    for deb in "$folder"/apt/archives/*.deb; do dpkg -x "$deb" "$folder"; done
    rm -r "$folder/apt"
    cat >"$folder/rustc" <<END
#!/bin/sh
usr=\${0%/*}/usr
LD_LIBRARY_PATH=\$usr/lib/$(cc -print-multiarch):\$usr/lib exec "\$usr/bin/rustc" --sysroot "\$usr" "\$@"
END
    chmod +x "$folder/rustc"
}

# Makes cargo build for a Debian architecture. Sets `machine` to its name as uname gives it,
# `compiler` to its C compiler, and `built` to the folder that holds debug/ and release/.
# shellcheck disable=SC2034 # the callers read them
build_for() {
    local architecture=$1 triple folder
    case $architecture in
    amd64) machine=x86_64 ;;
    arm64) machine=aarch64 ;;
    *) die "jaild runs on amd64 and arm64, and not on '$architecture'" ;;
    esac
    compiler=cc built=${CARGO_TARGET_DIR:-target}
    [[ $architecture != "$(dpkg --print-architecture)" ]] || return 0

    install_packages "gcc-${machine/_/-}-linux-gnu" "libc6-dev-$architecture-cross"
    triple=$machine-unknown-linux-gnu compiler=$machine-linux-gnu-gcc
    export CARGO_BUILD_TARGET=$triple
    export "CARGO_TARGET_${machine^^}_UNKNOWN_LINUX_GNU_LINKER=$compiler"
    built+=/$triple
    [[ ! -d $("${RUSTC:-rustc}" --print target-libdir --target "$triple") ]] || return 0
    folder=${XDG_CACHE_HOME:-$HOME/.cache}/jail-rust/$architecture
    # A shell of its own, in which `set -e` holds.
    [[ -x $folder/rustc ]] || bash -ec 'source scripts/lib.sh; unpack_rust "$@"' bash "$folder" "$architecture" ||
        die "apt has no Rust for $architecture: run 'rustup target add $triple'"
    export RUSTC=$folder/rustc
}

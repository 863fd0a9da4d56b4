# shellcheck shell=bash
# Sourced by the entry points: installs what is missing, builds, and becomes root.

SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export BUILD=${B4NS_BUILD:-$SOURCE/build}
BUILD_PACKAGES=(gcc libc6-dev meson pkg-config libcap-dev libglib2.0-dev libjson-glib-dev
	libcurl4-openssl-dev libmnl-dev libseccomp-dev)
TESTBED_PACKAGES=(crun iperf3 iproute2 nftables passt procps python3 slirp4netns uidmap)

as_root() {
	if ((EUID == 0)); then "$@"; else sudo --preserve-env=CI,B4NS_SEED,RUNLEVEL "$@"; fi
}

install_packages() {
	local name missing=()

	if ! command -v apt-get >/dev/null; then
		echo "This is not Debian, so these are taken to be installed: $*" >&2
		return
	fi
	for name; do
		[[ $(dpkg-query -Wf '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] ||
			missing+=("$name")
	done
	((${#missing[@]})) || return 0
	echo "Installing ${missing[*]}" >&2
	as_root apt-get update -qq >&2
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Takes the build folder, and then options for "meson setup".
build() {
	local output

	install_packages "${BUILD_PACKAGES[@]}" "${TESTBED_PACKAGES[@]}"
	echo "Building in $1" >&2
	output=$({ [[ -e $1/build.ninja ]] || meson setup "${@:2}" "$1" "$SOURCE"; } 2>&1 &&
		meson compile -C "$1" 2>&1) || {
		echo "$output" >&2
		return 1
	}
}

# The system's Python, which has Debian's packages. The testbed needs root to make its network.
run_python() {
	as_root env PYTHONPATH="$SOURCE/tools:$SOURCE/tests" PATH="$PATH:/usr/sbin:/sbin" /usr/bin/python3 -B "$@"
}

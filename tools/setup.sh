# shellcheck shell=bash
# Sourced by the entry points: installs what is missing, builds, and becomes root.

SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export BUILD=${B4NS_BUILD:-$SOURCE/build}
BUILD_PACKAGES=(gcc libc6-dev meson pkg-config libcap-dev libglib2.0-dev libjson-glib-dev
	libcurl4-openssl-dev libmnl-dev libseccomp-dev)
TESTBED_PACKAGES=(crun iperf3 iproute2 nftables passt procps python3 slirp4netns uidmap)

# Packages are named as in Debian. These have other names in Fedora and RHEL.
declare -A RPM_NAMES=([etcd-server]=etcd [iproute2]='iproute iproute-tc' [iptables]=iptables-nft
	[libc6-dev]='glibc-devel glibc-static' [libcap-dev]=libcap-devel [libcurl4-openssl-dev]=libcurl-devel
	[libglib2.0-dev]=glib2-devel [libjson-glib-dev]=json-glib-devel [libmnl-dev]=libmnl-devel
	[libseccomp-dev]=libseccomp-devel [pkg-config]=pkgconf-pkg-config [procps]=procps-ng [rpm]=rpm-build
	[uidmap]=shadow-utils [xz-utils]=xz)
# The system's Python, which has the distribution's packages. RHEL 9's default one is too old.
PYTHON=/usr/bin/python3
if grep -qsx 'PLATFORM_ID="platform:el9"' /etc/os-release; then
	PYTHON=/usr/bin/python3.11
	RPM_NAMES+=([python3]=python3.11 [python3-pytest]=python3.11-pytest)
fi

as_root() {
	if ((EUID == 0)); then "$@"; else sudo --preserve-env=CI,B4NS_SEED,RUNLEVEL "$@"; fi
}

rpm_names() {
	local name

	for name; do echo "${RPM_NAMES[$name]-$name}"; done
}

# Runs a command, and shows its output only if it fails. Meanwhile it shows how far ninja or dpkg is:
# in place on a terminal, and otherwise on a new line every five seconds.
with_progress() {
	local log line shown=$SECONDS status=0

	log=$(mktemp)
	"$@" 2>&1 | tee "$log" | while IFS= read -r line; do
		[[ $line =~ ^(\[[0-9]+/[0-9]+\]|Get:|Unpacking|Setting\ up) ]] || continue
		if [[ -t 2 ]]; then
			printf '\r\e[K  %.76s' "$line" >&2
		elif ((SECONDS >= shown + 5)); then
			printf '  %.76s\n' "$line" >&2
			shown=$SECONDS
		fi
	done || status=$?
	[[ ! -t 2 ]] || printf '\r\e[K' >&2
	((status == 0)) || cat "$log" >&2
	rm "$log"
	return "$status"
}

install_packages() {
	local name known missing=()

	if command -v apt-get >/dev/null; then
		known=$(dpkg-query -Wf ' ${Package}=${db:Status-Status} ' "$@" 2>/dev/null) || true
		for name; do
			[[ $known == *" $name=installed "* ]] || missing+=("$name")
		done
		((${#missing[@]})) || return 0
		echo "Installing ${missing[*]}" >&2
		as_root apt-get update -qq >&2
		with_progress as_root env DEBIAN_FRONTEND=noninteractive \
			apt-get install -qy --no-install-recommends "${missing[@]}"
	elif command -v dnf >/dev/null; then
		for name in $(rpm_names "$@"); do
			rpm --quiet -q --whatprovides "$name" || missing+=("$name")
		done
		((${#missing[@]})) || return 0
		echo "Installing ${missing[*]}; on RHEL, some are in the repository CRB" >&2
		# RHEL lacks some tools, whose tests then skip.
		as_root dnf install -y --setopt=install_weak_deps=0 --setopt=strict=0 "${missing[@]}" >&2
	else
		echo "There is neither apt nor dnf, so these are taken to be installed: $*" >&2
	fi
}

# Takes the build folder, and then options for "meson setup".
build() {
	install_packages "${BUILD_PACKAGES[@]}" "${TESTBED_PACKAGES[@]}"
	echo "Building in $1" >&2
	[[ -e $1/build.ninja ]] || with_progress meson setup "${@:2}" "$1" "$SOURCE"
	with_progress meson compile -C "$1"
}

# The testbed needs root to make its network.
run_python() {
	as_root env PYTHONPATH="$SOURCE/tests" PATH="$PATH:/usr/sbin:/sbin" "$PYTHON" -B "$@"
}

# Takes deb or rpm, and the script's arguments. Sets output, version and work, and enters a copy of
# the tree in work.
# shellcheck disable=SC2034 # the caller uses them
begin_package() {
	if (($# > 2)) || [[ ${2-} == -* ]]; then
		echo "usage: tools/make-$1 [FOLDER]" >&2
		exit 2
	fi
	output=$(realpath -m -- "${2:-$SOURCE/build-$1}")
	version=$(sed -n "s/^  version: '\(.*\)',$/\1/p" "$SOURCE/meson.build")
	mkdir -p "$output"
	umask 022
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	mkdir "$work/source"
	cd "$work/source" || exit
	cp -r "$SOURCE"/{COPYING,README.md,meson*,include,lib,man,src,tools} .
}

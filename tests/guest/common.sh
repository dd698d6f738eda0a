# shellcheck shell=bash
# What the guest scripts share: the cache, Debian's names for architectures, and a private apt.

# shellcheck disable=SC2034 # for the scripts that source this
cache=$(realpath -m -- "${GUEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/opwalk-guests}")

die() {
	echo "${0##*/}: $*" >&2
	exit 125
}

triplet_of() {
	case $1 in
	armhf) echo arm-linux-gnueabihf ;;
	mipsel) echo mipsel-linux-gnu ;;
	mips64el) echo mips64el-linux-gnuabi64 ;;
	arm64) echo aarch64-linux-gnu ;;
	amd64) echo x86_64-linux-gnu ;;
	*) die "unknown architecture '$1': choose armhf, mipsel, mips64el, arm64 or amd64" ;;
	esac
}

need_tools() {
	local tool
	for tool; do
		command -v "$tool" >/dev/null || die "$tool is not installed: run ./install-packages"
	done
}

# Holds the lock on the file $1 until this shell ends or calls unlock.
lock() {
	mkdir -p "${1%/*}"
	exec 9>"$1"
	flock 9
}

unlock() {
	exec 9>&-
}

# Sets $apt to options for the host's sources with private lists in $2, for the architecture $1.
open_apt() {
	apt=(-o APT::Architecture="$1" -o APT::Architectures="$1" -o Dir::State::Lists="$2/lists"
		-o Dir::State::status=/dev/null -o Dir::Cache="$2" -o APT::Sandbox::User="$(id -un)")
	mkdir -p "$2/lists/partial"
	# An unrelated source may fail; the download says whether it mattered.
	apt-get "${apt[@]}" -qq update >"$2/apt.log" 2>&1 || true
}

# Downloads the packages $2... and unpacks them in the folder $1. Installs nothing.
unpack_packages() {
	local root=$1 file
	shift
	mkdir -p "$root" "$root.debs"
	(cd "$root.debs" && apt-get "${apt[@]}" -qq download "$@") >&2 || die "cannot download $*"
	for file in "$root.debs"/*.deb; do dpkg-deb -x "$file" "$root"; done
	rm -r "$root.debs"
}

#!/usr/bin/env bash
# Builds a static archive for each target, with the command, the examples, the manual and the licences.
#
#   scripts/release.sh [OUTPUT_DIRECTORY [OS/ARCH...]]
#
# OUTPUT_DIRECTORY is dist unless given. It needs Go, git, tar, and zip for Windows.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${1:-$root/dist}"
output_directory=$(cd "${1:-$root/dist}" && pwd)
targets=("${@:2}")
if [ $# -lt 2 ]; then
	targets=(linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64)
fi
cd "$root"
version=$(git describe --tags --always --dirty)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CGO_ENABLED=0

# copy_licenses gathers the notices of everything that is linked for the current target.
copy_licenses() {
	local destination=$1 module directory
	mkdir -p "$destination"
	cp stdlib/stream/LICENSE-joe-kuo.txt "$destination/joe-kuo.txt"
	cp "$(go env GOROOT)/LICENSE" "$destination/go.txt"
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/repl | sort -u |
		while read -r module directory; do
			find "$directory" -maxdepth 2 -type f ! -name '*.go' ! -path "$directory/.*" \
				\( -iname '*licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' -o -ipath "$directory/*licenses/*" \) |
				sort | while read -r notice; do
				printf '==> %s/%s\n\n' "$module" "${notice#"$directory"/}"
				cat "$notice"
				echo
			done >"$destination/${module//\//_}.txt"
			if [ ! -s "$destination/${module//\//_}.txt" ]; then
				echo "release.sh: $module has no licence file" >&2
				exit 1
			fi
		done
}

archives=()
for target in "${targets[@]}"; do
	export GOOS=${target%/*} GOARCH=${target#*/}
	name=wellposed-$version-$GOOS-$GOARCH
	mkdir -p "$work/$name"
	go build -trimpath -ldflags='-s -w' -o "$work/$name/wellposed$(go env GOEXE)" ./cmd/repl
	git ls-files -z -- LICENSE README.md docs scripts ':!*.go' ':!scripts/release.sh' ':!scripts/check-install.sh' |
		tar -c --null -T - -f - | tar -x -C "$work/$name" -f -
	copy_licenses "$work/$name/licences"
	if [ "$GOOS" = windows ]; then
		archive=$name.zip
		(cd "$work" && zip -qr "$archive" "$name")
	else
		archive=$name.tar.gz
		tar -cz -C "$work" -f "$work/$archive" "$name"
	fi
	mv "$work/$archive" "$output_directory/"
	archives+=("$archive")
	echo "$output_directory/$archive"
done

cd "$output_directory"
if command -v sha256sum >/dev/null; then
	sha256sum "${archives[@]}"
else
	shasum -a 256 "${archives[@]}"
fi >SHA256SUMS

#!/usr/bin/env bash
# Checks both ways to install: an unpacked archive for this machine, and go install of the last commit through a local
# git URL. Each must run the main job outside the checkout. It runs on Linux and macOS.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
module=$(cd "$root" && go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# run_main_job checks a problem, solves it from a workbook and reports it, with an empty environment.
run_main_job() {
	local command=$1 directory
	directory=$(mktemp -d "$work/job.XXXXXX")
	cat >"$directory/job.inv" <<'INV'
import "math"
func depth(Ks, Zv, Q float64) float64 { return math.Pow(Q/(Ks*300*math.Sqrt((55-Zv)/5000)), 0.6) }
model flood(Ks, Zv; Q) {
    h = depth(Ks, Zv, Q)
    level = Zv + h
    speed = Q / (300 * h)
    return level, speed
}
X = joint(Ks=normal(30, sd=3), Zv=normal(50, sd=0.5))
p = problem(flood, X, noise=[0.1, 0.05], data=table(Q=[500, 1000, 2000]))
verdict = check(p)
assert verdict.verdict == "well-posed"
write("gauges.xlsx", simulate(p, n=300))
solution = invert(p, read("gauges.xlsx"))
assert near(solution.mean, [30, 50], tol=1)
plot(verdict, file="verdict.png")
report("study.html", verdict, solution)
INV
	(cd "$directory" && env -i "$command" job.inv && test -s verdict.png && grep -q 'image/svg' study.html)
}

echo "an unpacked archive"
"$root/scripts/release.sh" "$work/dist" "$(go env GOHOSTOS)/$(go env GOHOSTARCH)" >/dev/null
mkdir "$work/unpacked"
tar -xz --strip-components 1 -C "$work/unpacked" -f "$work"/dist/*.tar.gz
for notice in LICENSE licences/joe-kuo.txt licences/go.txt licences/gonum.org_v1_gonum.txt; do
	test -s "$work/unpacked/$notice"
done
(cd "$work/unpacked" && env -i ./wellposed scripts/river_inversion.inv >/dev/null)
run_main_job "$work/unpacked/wellposed"

echo "go install"
git init -q --bare -b main "$work/origin.git"
git -C "$work/origin.git" fetch -q --update-shallow "$root" HEAD:refs/heads/main
# A separate module cache keeps this commit out of the user's cache, which serves as the proxy for the libraries.
proxies="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"
(cd "$work" && env GOBIN="$work/bin" GOMODCACHE="$work/modules" GOPROXY="$proxies" GOPRIVATE="${module%/*}" GOSUMDB=off \
	CGO_ENABLED=0 GOFLAGS='-modcacherw -trimpath' GIT_ALLOW_PROTOCOL=file \
	GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$work/origin.git.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
	go install "$module/cmd/repl@main" 2>"$work/install.log") || { cat "$work/install.log" >&2; exit 1; }
run_main_job "$work/bin/repl"

echo "both installs run the main job"

#!/usr/bin/env bash
# Runs what //tests:gpu_bundle holds, on a machine that has a card and no Bazel.
#   ./run                  all the tests
#   ./run byoblas ARGS...  the command-line tool
#   ./run bench ARGS...    the benchmark suite
#   ./run quantized        the benchmark of quantised weights
#   ./run models ARGS...   the benchmark of whole models under torch.compile
#   ./run load             two minutes of load, with the card to itself
set -uo pipefail
root=$(dirname "$(readlink -f "$0")")
script() {
  PYTHONPATH=$root/contrib/python/site:$root/external/tvm_ffi/site:${PYTHONPATH:-} exec python3 "$root/bench/$1" "${@:2}"
}
case ${1:-test} in
  byoblas) exec "$root/contrib/cli/byoblas" "${@:2}" ;;
  bench) cd "$root" && exec python3 bench/suite.py "${@:2}" ;;
  quantized) script quantized.py "${@:2}" ;;
  models) script whole_models.py "${@:2}" ;;
  load) cd "$root" && exec tests/load/load "${@:2}" ;;
  test) cd "$root" || exit ;;
  *) sed -n '3,8s/^# *//p' "$0" >&2 && exit 2 ;;
esac

TEST_TMPDIR=$(mktemp -d)
export TEST_TMPDIR GTEST_BRIEF=1
trap 'rm -rf "$TEST_TMPDIR"' EXIT
passed=0 failed=0
while read -r program; do
  echo "== $program"
  if "./$program" </dev/null; then ((++passed)); else ((++failed)); fi
done <tests.txt
echo "$passed passed, $failed failed"
((failed == 0))

#!/usr/bin/env bash
# The shared library exports the functions of its C header, and nothing else.
set -euo pipefail
library=$1 header=$2
diff <(grep -oP '^[a-z][^(]*\bbyoblas_\w+(?=\()' "$header" | grep -oP '\w+$' | sort) \
  <(nm --dynamic --defined-only --format=just-symbols "$library" | sort)

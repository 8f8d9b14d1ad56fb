#!/bin/bash
# PrairieLearn runs this for each submission. It is graded in jails on the course's own hosts.
# No code of the student's runs in this container, so the key here is out of its reach.
set -euo pipefail
results=/grade/results/results.json

# A fallback, which jailctl replaces. It costs the student no attempt.
mkdir -p /grade/results
cat >"$results" <<'END'
{"gradable": false,
 "message": "This submission could not be graded. It has no mark yet. Please tell the course staff."}
END

cd /grade/serverFilesCourse/jaild
[[ ! -e ca.pem ]] || export SSL_CERT_FILE=$PWD/ca.pem
# A course's files may come without their run bit.
jailctl=$(mktemp)
install -m 755 jailctl "$jailctl"
# Python tests get the variant's values.
params=()
[[ ! -e /grade/data/data.json ]] || params=(--params /grade/data/data.json)
# Stop before the `timeout` of info.json, and exit 0, so that PrairieLearn reads the results.
JAILD_KEY=$(<key) timeout --kill-after 5 "${GRADE_WITHIN:-540}" \
    "$jailctl" --server "$(<server)" --retry-for "${RETRY_FOR:-30s}" \
    grade /grade/tests /grade/student "${params[@]}" --format prairielearn --out "$results" ||
    echo "There is no mark: jailctl ended with status $?." >&2

"""The only failures of schemathesis that are excused. All of its default checks run.

`positive_data_acceptance` wants every body that fits the schema to be accepted. JSON Schema can't
state the rules below. A refusal for any other reason still fails the check.
"""

import schemathesis
from schemathesis.openapi.checks import RejectedPositiveData

BEYOND_A_SCHEMA = [
    # What the host offers.
    "unknown language",
    "does not tell its language",
    "has no compiler",
    "only in Python",
    "unknown profile",
    "unknown capability",
    "does not offer the capability",
    "unknown image",
    "offers no bridge network",
    "above this host's ceiling",
    "an answer holds",
    # Two values that contradict each other.
    "both allowed and denied",
    "two sources are named",
    # A schema counts characters and not bytes, and does not know Python's grammar.
    "is too long: keep it within 1024 bytes",
    "is not a module's name",
]


@schemathesis.hook
def filter_failure(context, failure, case, response):
    if not isinstance(failure, RejectedPositiveData) or response.status_code not in (400, 426):
        return True
    error = response.json()["error"]
    # schemathesis makes no WebSocket handshake, and a plain GET of those routes is refused.
    if error["code"] == "upgrade_required":
        return False
    is_listed = any(words in error["message"] for words in BEYOND_A_SCHEMA)
    return not (error["code"] == "invalid" and is_listed)

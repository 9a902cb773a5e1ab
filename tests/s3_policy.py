"""The shipped IAM policy, as a judge of the requests that a relay has recorded."""

import json
from fnmatch import fnmatchcase
from pathlib import Path

from tests.relay import permission

STATEMENTS = {
    one["Sid"]: one
    for one in json.loads((Path(__file__).parents[1] / "deploy/s3-policy.json").read_text())["Statement"]
}


def grants_of(names):
    """Each action of the named statements, paired with each of its resources."""
    statements = [STATEMENTS[name] for name in names]
    return {(action, resource) for one in statements for action in one["Action"] for resource in one["Resource"]}


def grants_used(calls, granted, prefix=""):
    """The grants that allow these calls. Fails at a call that none allows. `prefix` stands for the policy's bucket."""
    used = set()
    for call in calls:
        address = f"s3://{call.bucket}/{call.key}"
        if prefix:
            address = address.replace(prefix, "s3://traintender") if call.key else "s3://traintender"
        arn = address.replace("s3://", "arn:aws:s3:::").rstrip("/")
        fitting = {grant for grant in granted if grant[0] == permission(call) and fnmatchcase(arn, grant[1])}
        assert fitting, f"the policy does not allow {call}"
        used |= fitting
    return used

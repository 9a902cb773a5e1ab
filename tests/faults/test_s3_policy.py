"""The shipped IAM policy against a whole pass. tests/registry/test_policy.py judges its statement about aliases."""

import pytest
import torch

from tests import samples
from tests.faults.fleet import Trial
from tests.s3_policy import STATEMENTS, grants_of, grants_used
from tests.servers import s3_client

pytestmark = pytest.mark.slow


def test_the_policy_grants_what_a_pass_and_its_recovery_ask_of_s3_and_no_more(tmp_path, s3, s3_endpoint, relay):
    direct = s3_client(s3_endpoint)
    inputs = Trial(tmp_path / "fleet.yaml", f"{s3}/inputs", s3, lambda _: direct).fill()
    in_two_parts = samples.trained()
    in_two_parts["state_dict"]["embedding"] = torch.zeros(17 << 18)
    inputs.put("work_dirs/fcn/iter_200.pth", samples.saved(in_two_parts))
    left_behind = []

    def leave_an_upload(call):
        """What a worker leaves that was killed while it uploaded the same weights."""
        if call.key and "uploads" in call.query:
            left_behind.append(direct.create_multipart_upload(Bucket=call.bucket, Key=call.key))

    with relay.meddling(leave_an_upload):
        Trial(inputs.file, inputs.inputs, s3).run()
    (upload,) = left_behind
    assert "Uploads" not in direct.list_multipart_uploads(Bucket=upload["Bucket"], Prefix=upload["Key"])
    granted = grants_of(STATEMENTS.keys() - {"MoveAliasesAndWithdraw"})
    assert grants_used(relay.calls, granted, s3) == granted

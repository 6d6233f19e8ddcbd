"""The handler that a team writes for itself: it restores what is tagged, and says so.

It keeps no copy and no count of attempts, so it does less than undrift. It makes the fewest calls
that its job allows, and builds the SNS client only once there is something to say.
"""

import functools
import os
from typing import Any

import boto3

secrets = boto3.client("secretsmanager")


@functools.cache
def topic() -> Any:
    return boto3.client("sns")


def mend(secret: dict[str, Any]) -> None:
    protected = {"Key": "undrift", "Value": "protect"} in secret.get("Tags", [])
    if protected and secret.get("DeletedDate"):
        secrets.restore_secret(SecretId=secret["ARN"])
        topic().publish(TopicArn=os.environ["UNDRIFT_TOPIC"], Message=f"{secret['Name']} is back")


def on_event(event: dict[str, Any], _context: object) -> None:
    mend(secrets.describe_secret(SecretId=event["detail"]["responseElements"]["arn"]))


def on_timer(_event: object, _context: object) -> dict[str, int]:
    pages = secrets.get_paginator("list_secrets").paginate(
        IncludePlannedDeletion=True, PaginationConfig={"PageSize": 100}
    )
    listed = 0
    for page in pages:
        for secret in page["SecretList"]:
            listed += 1
            mend(secret)
    return {"listed": listed}

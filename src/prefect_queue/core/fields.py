"""Field types of requests. Their bounds are checked when a request is decoded, and shown in OpenAPI."""

from typing import Annotated

from msgspec import Meta, Raw

from prefect_queue.core.limits import MAX_NOTE, MAX_QUEUE_NAME, MAX_SECONDS

_NO_NUL = "^[^\\x00]*$"

QueueName = Annotated[str, Meta(min_length=1, max_length=MAX_QUEUE_NAME, pattern=_NO_NUL)]
Label = Annotated[str, Meta(min_length=1, max_length=300, pattern=_NO_NUL)]
Text = Annotated[str, Meta(max_length=MAX_NOTE, pattern=_NO_NUL)]
Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Seconds = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
JsonObject = Annotated[Raw, Meta(extra_json_schema={"type": "object"})]

"""Whatever is accepted comes back as it went in, and a reference has exactly one spelling."""

import itertools
import json
import math
import unicodedata
from datetime import UTC
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from prefect_queue import InvalidInput, connect
from tests.support.service import running_service

quick = settings(
    max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
serial = itertools.count()

awkward = st.text(st.sampled_from("\"'\\{},:%$?\t\r\n\x00\x7f\xa0\u2028ñé\u0301😀N 0."), max_size=8)
texts = st.text(max_size=20) | awkward | st.sampled_from(["NULL", "\\N", "\\.", "\\u0000", ":now", "{items}"])
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(10**30), 10**30),
    st.floats(allow_nan=False, allow_infinity=False),
    texts,
)
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8)
contents = st.dictionaries(texts, values, max_size=4)
conversions = st.one_of(
    (st.dates() | st.datetimes(timezones=st.none() | st.just(UTC))).map(lambda d: (d, d.isoformat())),
    st.decimals(allow_nan=False, allow_infinity=False).map(lambda d: (d, str(d))),
    st.integers(-(2**63), 2**63 - 1).map(lambda n: (np.int64(n), n)),
    st.floats(allow_nan=False, allow_infinity=False).map(lambda x: (np.float64(x), x)),
    st.booleans().map(lambda b: (np.bool_(b), b)),
    st.sampled_from([math.nan, np.nan, pd.NaT, pd.NA, np.datetime64("NaT"), Decimal("NaN")]).map(
        lambda m: (m, None)
    ),
)
padding = st.text(" \t\n\xa0\u202f", max_size=2)
names = texts.map(lambda text: unicodedata.normalize("NFC", "<" + text.replace("\x00", "") + "|"))


@pytest.fixture(params=["sqlite", "postgres", "http"])
def any_store(request):
    url = request.getfixturevalue("postgres_url" if request.param == "postgres" else "sqlite_url")
    if request.param == "http":
        with running_service(url) as service, service.connect() as store:
            yield store
    else:
        with connect(url) as store:
            yield store


def new_queue(store, **chosen):
    return store.create_queue(f"queue-{next(serial)}", **chosen).name


def exactly(value):
    """Unlike ==, this tells 1 from 1.0 and true, 0.0 from -0.0, and one order of keys from another."""
    return json.dumps(value)


@quick
@given(content=contents, output=values)
@example(content={"$ref": "x", "id": 2**53 + 1, "zero": -0.0, "tiny": 5e-324}, output={"\x00": 1e22})
def test_content_and_output_come_back_exactly(any_store, content, output):
    queue = new_queue(any_store)
    any_store.add_queue_items(queue, [{"specific_content": content}])
    for _ in range(2):  # A queue's first calls take a slower path than its later ones.
        assert exactly(any_store.add_queue_item(queue, content).specific_content) == exactly(content)
    while item := any_store.get_queue_item(queue):
        assert exactly(item.specific_content) == exactly(content)
        any_store.set_transaction_status(item, "successful", output=output)
    stored = [[item.specific_content, item.output] for item in any_store.list_items(queue)]
    assert exactly(stored) == exactly([[content, output]] * 3)


@quick
@given(state=values, message=texts | st.text(st.characters(categories=["Cs"]), min_size=1, max_size=2))
def test_a_checkpoint_and_any_error_text_reach_the_next_attempt(any_store, state, message):
    queue = new_queue(any_store, max_retries=1)
    item = any_store.add_transaction_item(queue, {})
    any_store.save_checkpoint(item, "paid", state)
    any_store.set_transaction_status(item, "failed", exception=OSError(f"<{message}>"))
    again = any_store.get_queue_item(queue)
    any_store.set_transaction_status(again, "successful")
    assert exactly(again.checkpoint.state) == exactly(state)
    storable = "".join("\ufffd" if c == "\x00" or unicodedata.category(c) == "Cs" else c for c in message)
    assert again.exception["message"] == f"<{storable}>"


@quick
@given(pairs=st.lists(conversions, min_size=1, max_size=5))
def test_dates_decimals_and_array_scalars_become_plain_values(store, pairs):
    offered, expected = ({"flat": side[0], "nested": list(side)} for side in zip(*pairs, strict=True))
    item = store.add_queue_item(new_queue(store), offered)
    assert exactly(store.get_item(item.id).specific_content) == exactly(expected)


@quick
@given(content=contents, bad=st.sampled_from([math.inf, b"x", {1}, object(), 1j, "\ud800", {1: 2}]))
def test_what_json_cannot_hold_is_refused_by_name_and_nothing_is_added(store, content, bad):
    queue = new_queue(store)
    with pytest.raises(InvalidInput, match="culprit"):
        store.add_queue_items(
            queue, [{"specific_content": c} for c in (content, {**content, "culprit": bad})]
        )
    assert store.count_items(queue) == 0


@quick
@given(chosen=st.lists(names, min_size=1, max_size=5, unique=True), before=padding, after=padding)
def test_different_references_stay_apart_and_other_spellings_find_them(any_store, chosen, before, after):
    queue = new_queue(any_store)
    first = any_store.add_queue_items(queue, [{"specific_content": {}, "reference": name} for name in chosen])
    spellings = [before + unicodedata.normalize("NFD", name) + after for name in chosen]
    again = any_store.add_queue_items(queue, [{"specific_content": {}, "reference": s} for s in spellings])
    assert (first.added, again.added, again.existing) == (len(chosen), 0, len(chosen))
    assert [any_store.find_item(queue, spelling).reference for spelling in spellings] == chosen


@quick
@given(number=st.integers(0, 10**15 - 1))
def test_a_whole_number_is_one_reference_however_it_is_typed(store, number):
    queue = new_queue(store)
    same = [number, float(number), str(number), np.int64(number), np.float64(number), Decimal(f"{number}.00")]
    for reference in [*same, f"00{number}", f"{number},0"]:
        store.add_queue_item(queue, {}, reference=reference)
    assert [item.reference for item in store.list_items(queue)] == [str(number), f"00{number}", f"{number},0"]


@quick
@given(old=contents, new=contents, purge=st.booleans())
def test_different_content_under_a_known_reference_is_always_told(store, old, new, purge):
    queue = new_queue(store)
    store.add_queue_item(queue, old, reference="F-1")
    if purge:
        store.cancel_items(queue, reference="F-1")
        store.clock.advance(2)
        assert store.purge_items(queue, 1).changed == 1
    assert not store.add_queue_item(queue, dict(reversed(old.items())), reference="F-1").changed
    assert store.add_queue_item(queue, new, reference="F-1").changed or new == old

"""A row without a reference is known after its item was purged."""

import pytest

from prefect_queue.spreadsheets import BadRows, ReadOptions, dispatch

HEADER = "centro;cliente;importe"


@pytest.fixture
def send(store, saved):
    store.create_queue("q")

    def run(*lines, header=HEADER, **options):
        path = saved("\n".join([header, *lines]) + "\n")
        return dispatch(store, path, "q", ReadOptions(reference=False, **options))

    return run


@pytest.fixture
def purge(store, clock):
    def run():
        store.settle_items("q", status="new")
        clock.advance(1)
        assert store.purge_items("q", 0).changed

    return run


def asked(send, *lines, **options):
    with pytest.raises(BadRows, match="purged") as refusal:
        send(*lines, **options)
    return [fault.row for fault in refusal.value.faults]


@pytest.mark.parametrize("now", ["7;Ana Sol;10,5", "007;ANA  SOL;10,50"])
def test_a_respelled_row_is_asked_about(send, purge, now):
    send("007;Ana Sol;10,50")
    purge()
    assert asked(send, "8;Eva;20", now) == [3]
    assert send("8;Eva;20", now, skip_rows=[3]).added == 1


def test_a_row_that_was_corrected_as_its_item_was_is_asked_about(store, send, purge):
    send("A;Ana;10")
    [item] = store.list_items("q")
    store.edit_item(item, item.specific_content | {"importe": 12})
    purge()
    assert asked(send, "A;Ana;12") == [2]


@pytest.mark.parametrize(
    ("header", "rows"),
    [("cliente;importe", ["Ana;10", "Eva;20"]), ("centro;cliente;total", ["A;Ana;10", "B;Eva;20"])],
    ids=["removed", "renamed"],
)
def test_a_file_that_has_lost_a_column_is_asked_about_once(send, purge, header, rows):
    send("A;Ana;10")
    purge()
    assert asked(send, *rows, header=header) == [2, 3]
    assert send(rows[1], header=header, keep_rows=[2]).added == 1
    assert send(rows[1].replace("Eva", "Luz"), header=header).added == 1


def test_rows_that_were_skipped_for_that_are_asked_about_again(send, purge):
    send("A;Ana;10")
    purge()
    assert send("Ana;10", "Eva;20", header="cliente;importe", skip_rows=[2], keep_rows=[3]).added == 1
    assert asked(send, "Ana;10", "Eva;20", "Luz;30", header="cliente;importe") == [2, 4]


def test_other_rows_are_new(send, purge):
    send("A;Ana;10,5")
    purge()
    assert send("A;Ana;10,05", "A;Ana;105").added == 2


@pytest.mark.parametrize(
    ("imported", "reference"),
    [("acme_F-1", "numero"), ("acme_F-1", False), ("F-001", "{proveedor}-{numero}")],
)
def test_an_imported_item_is_known_by_its_reference_once_it_is_purged(
    store, clock, saved, imported, reference
):
    store.create_queue("q")
    store.import_items(
        "q", [{"reference": imported, "specific_content": {"numero": "F-1"}, "status": "successful"}]
    )
    clock.advance(1)
    store.purge_items("q", 0)
    path = saved("numero;proveedor\nF-1;acme\nF-11;acme\n")
    summary = dispatch(store, path, "q", ReadOptions(reference=reference, skip_bad_rows=True))
    assert (summary.added, [fault.row for fault in summary.faults]) == (1, [2])

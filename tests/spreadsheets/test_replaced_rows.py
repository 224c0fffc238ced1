"""A new row that differs in one cell from an item that has left its file is asked about."""

import pytest

from prefect_queue.spreadsheets import BadRows, ReadOptions, dispatch

HEADER = "numero;proveedor;importe"
ABOVE, BELOW = "A-1;Alfa;10", "A-9;Gamma;30"
DESTROYED = [
    ("12E3", "12000"),
    ("12E3", "1,20E+04"),
    ("1/2", "01-feb"),
    ("SEPT2", "02-sep"),
    ("2026-01-05 09:30", "05/01/2026"),
    ("10.456", "10.46"),
]


@pytest.fixture
def send(store, saved):
    store.create_queue("q")

    def run(*lines, header=HEADER, reference="numero", name="facturas.csv", **options):
        path = saved("\n".join([header, *lines]) + "\n", name)
        return dispatch(store, path, "q", ReadOptions(reference=reference, **options))

    return run


def asked(send, *lines, **options):
    with pytest.raises(BadRows, match=r"which has left the file.*skip_rows=.*keep_rows=") as refusal:
        send(*lines, **options)
    return [fault.row for fault in refusal.value.faults]


@pytest.mark.parametrize("reference", ["numero", "{proveedor}-{numero}", False])
@pytest.mark.parametrize(("before", "now"), DESTROYED)
def test_a_value_that_was_destroyed_makes_no_second_item(send, before, now, reference):
    options = {"reference": reference, "types": {"numero": "text"}, "date_order": "dmy", "decimal": "."}
    send(ABOVE, f"{before};Beta;20", BELOW, **options)
    lines = "A-0;Delta;5", ABOVE, f"{now};Beta;20", BELOW, "A-10;Beta;40"
    assert asked(send, *lines, name="copia.csv", **options) == [4]
    assert send(*lines, skip_rows=[4], **options).added == 2
    assert send(*lines, keep_rows=[4], **options).added == 1
    assert send(*lines, **options).added == 0


def test_a_reference_that_is_no_field_is_compared_too(send):
    fields = ["proveedor", "importe"]
    send(ABOVE, "12E3;Beta;20", fields=fields)
    assert asked(send, ABOVE, "12000;Beta;20", fields=fields) == [3]


def test_a_whole_column_that_was_destroyed_is_known_by_the_others(send):
    send("1/2;Alfa;10", "1/3;Beta;20", "1/4;Beta;20")
    assert asked(send, "01-feb;Alfa;10", "01-mar;Beta;20", "01-abr;Beta;20", name="copia.csv") == [2, 3, 4]


def test_a_row_is_found_in_a_later_batch_than_its_neighbour(send):
    send(ABOVE)
    send(ABOVE, "12E3;Beta;20")
    assert asked(send, ABOVE, "12000;Beta;20") == [3]


def test_a_row_is_compared_with_what_its_item_held_before_an_edit(store, send):
    send(ABOVE, "12E3;Beta;20")
    item = store.find_item("q", "12E3")
    store.edit_item(item, item.specific_content | {"importe": 25})
    assert asked(send, ABOVE, "12000;Beta;20") == [3]


def test_without_a_reference_a_changed_amount_is_a_new_row(send):
    send(ABOVE, "A-2;Beta;20", reference=False)
    assert send(ABOVE, "A-2;Beta;200", reference=False).added == 1


def test_a_corrected_number_is_asked_about_beside_another_file_and_under_other_headers(send):
    other = [f"B-{n};Sur;{n}" for n in range(6)]
    send(ABOVE, "F-0021;Beta;20")
    send(*other[:3])
    send(*other)
    lines = f"{ABOVE};x", "F-0012;Beta;20;y"
    assert asked(send, *lines, header="Numero;Proveedor;Importe;nota", reference="Numero") == [3]


def test_a_column_that_was_destroyed_is_known_in_a_file_that_grew_and_was_sorted(send):
    for days in (3, 6):
        send(*(f"{day}/3;Proveedor {day};10" for day in range(1, days + 1)))
    assert asked(send, *(f"0{day}-mar;Proveedor {day};10" for day in range(7, 0, -1))) == [3, 4, 5, 6, 7, 8]


@pytest.mark.parametrize("day", ["2026-0{}-{}", "20260{}{}"])
@pytest.mark.parametrize("reference", ["{numero}-{vence}", False])
def test_a_contracts_next_due_date_makes_a_new_row(send, reference, day):
    options = {"header": "numero;vence;proveedor;importe", "reference": reference}
    other = f"C-2;{day.format(1, 20)};Beta;20"
    send(f"C-1;{day.format(1, 15)};Alfa;10", other, **options)
    assert send(f"C-1;{day.format(2, 15)};Alfa;10", other, **options).added == 1


def test_a_month_that_is_abbreviated_after_one_that_is_not_is_new(send):
    options = {"header": "local;mois;loyer", "reference": "{local}-{mois}"}
    send("A;mars 2026;500", "B;mars 2026;700", **options)
    assert send("A;avr. 2026;500", "B;avr. 2026;700", **options).added == 2


def test_the_corrected_row_of_a_cancelled_item_is_new(store, send):
    send(ABOVE, "F-0021;Beta;20")
    store.cancel_items("q", reference="F-0021")
    assert send(ABOVE, "F-0012;Beta;20").added == 1


def test_next_months_rents_under_new_numbers_are_new(send):
    send("R-98;Alfa;500", "R-99;Beta;700")
    assert send("R-100;Alfa;500", "R-101;Beta;700").added == 2


def test_one_rent_that_is_still_open_does_not_make_the_others_doubtful(send):
    january, february = ([f"R-{start + n};Local {n};{500 + n}" for n in range(9)] for start in (10, 20))
    send(*january)
    assert send(*february[:4], january[4], *february[5:]).added == 8


def test_a_row_is_found_in_a_file_that_is_sorted_anew_as_it_grows(send):
    rows = [f"F-{n};Proveedor {n * 7 % 10};{n}" for n in range(10)]
    for day in range(1, 11):
        send(*sorted(rows[:day], key=lambda row: row.split(";")[1]))
    assert asked(send, "F-33;Proveedor 1;3", *rows[:3], *rows[4:]) == [2]


def test_the_next_ticket_of_a_list_is_new(send):
    send("T-1;close;web", "T-2;close;web", header="numero;action;channel")
    assert send("T-1;close;web", "T-3;close;web", header="numero;action;channel").added == 1


def test_another_invoice_in_the_place_of_one_that_was_paid_is_new(send):
    send(ABOVE, "A-2;Beta;20", BELOW)
    assert send(ABOVE, "A-3;Beta;21", BELOW).added == 1


def test_a_like_row_beside_an_item_that_is_still_there_is_new(send):
    send(ABOVE, "A-2;Beta;20")
    assert send(ABOVE, "A-3;Beta;20", "A-2;Beta;20").added == 1


def test_the_corrected_numbers_of_a_whole_day_are_asked_about(send):
    earlier = [f"F-{n};Proveedor {n};{n}" for n in range(10)]
    send(*earlier)
    send(*earlier, "G-1;Sur;7", "G-2;Norte;8")
    assert asked(send, *earlier, "F-11;Sur;7", "F-12;Norte;8") == [12, 13]


def test_a_row_carried_over_from_last_month_hides_no_correction(send):
    january, february = ([f"F-{n};Proveedor {n};{n}" for n in range(start, start + 5)] for start in (10, 20))
    send(*january)
    send(january[0], *february)
    assert asked(send, january[0], *february[:4], "F-42;Proveedor 24;24") == [7]


@pytest.mark.parametrize("moved", [1, 6], ids=["one contract", "all"])
@pytest.mark.parametrize(
    ("before", "now"),
    [("2026.09", "2026.10"), ("Feb 2026", "Mrz 2026"), ("12/2026", "13/2026"), ("Q1 2026", "Q2 2026")],
)
def test_the_next_period_makes_new_rows(send, before, now, moved):
    options = {"header": "contrato;periodo;importe", "reference": "{contrato}-{periodo}"}
    send(*(f"C-{n};{before};{500 + n}" for n in range(6)), **options)
    assert (
        send(*(f"C-{n};{now if n < moved else before};{500 + n}" for n in range(6)), **options).added == moved
    )


def test_in_a_list_that_loses_rows_every_day_a_like_row_is_new(send):
    def ticket(n, client=None):
        return f"T-{n};Cliente {client or n};alta"

    for day in range(4):
        send(ticket(100 + day), ticket(101 + day), ticket(102 + day))
    assert send(ticket(103), ticket(104), ticket(106, client=105)).added == 1


def test_corrections_that_were_skipped_are_asked_about_again(send):
    rows = [f"F-{n};Proveedor {n};{n}" for n in range(100, 123)]
    send(*rows[:20])
    for day in (0, 1):
        rows[day] = rows[day].replace("F-1", "F-9")
        assert send(*rows[: 21 + day], skip_rows=[f"2-{2 + day}"]).added == 1
    assert asked(send, *rows) == [2, 3]


def test_two_growing_files_are_no_list_of_open_items(send):
    north, south, west = ([f"{name}-{n};Proveedor {name}{n};{n}" for n in range(40)] for name in "NSW")
    for day in range(4):
        for rows, length in ((north, 30), (south, 20), (west, 10)):
            send(*rows[: length + day])
    assert asked(send, "N-500;Proveedor N0;0", *north[1:35]) == [2]


def ledger(count, prefix="F-"):
    return [f"{prefix}{n + 13};Proveedor {n};{n}" for n in range(count)]


def corrected(lines, position, number="F-900"):
    return [*lines[:position], f"{number};{lines[position].partition(';')[2]}", *lines[position + 1 :]]


def test_corrections_that_were_skipped_as_bad_stay_in_doubt(send):
    lines = ledger(80)
    send(*lines[:40])
    for day in range(1, 5):
        lines = corrected(lines, 28 + 10 * day, f"F-90{day}")
        assert send(*lines[: 40 + 10 * day], skip_bad_rows=True).added == 10


def test_a_ledger_that_loses_cancelled_rows_is_no_list_of_open_items(store, send):
    lines = ledger(80)
    send(*lines[:40])
    for day in range(1, 5):
        store.cancel_items("q", reference=lines.pop(29 + 9 * day).partition(";")[0])
        send(*lines[: 40 + 9 * day])
    assert asked(send, *corrected(lines, 70)) == [72]


def test_a_corrected_number_is_asked_about_in_a_list_of_open_items_that_has_dates(send):
    lines, header = [f"{line};2026-01-31" for line in ledger(80)], f"{HEADER};fecha"
    for day in range(5):
        send(*lines[3 * day : 40 + 5 * day], header=header)
    assert asked(send, *corrected(lines[12:60], 45), header=header) == [47]


def test_a_year_and_a_number_is_no_month(send):
    lines = ledger(20, "2026-")
    send(*lines)
    assert asked(send, *corrected(lines, 4, "2026-71"), reference="{numero}") == [6]


def test_rows_that_are_filtered_out_have_not_left_the_file(send):
    lines, options = ledger(20), {"header": f"{HEADER};estado", "skip_where": ["estado=pagada"]}
    send(*(f"{line};abierta" for line in lines), **options)
    again = (f"{line};{'pagada' if n < 5 else 'abierta'}" for n, line in enumerate(corrected(lines, 12)))
    assert asked(send, *again, **options) == [14]


def test_a_transform_that_quotes_the_reference_hides_no_correction(store, saved):
    def send(*lines):
        def with_concept(row):
            return row | {"concepto": f"Pago {row['numero']}"}

        path = saved("\n".join([HEADER, *lines]))
        dispatch(store, path, "q", ReadOptions(reference="numero"), transform=with_concept)

    store.create_queue("q")
    send(*ledger(20))
    assert asked(send, *corrected(ledger(20), 3)) == [5]


def with_states(lines, paid):
    return [f"{line};{'pagada' if n < paid else 'abierta'}" for n, line in enumerate(lines)]


UNPAID = {"header": f"{HEADER};estado", "skip_where": ["estado=pagada"]}


def test_a_correction_is_seen_when_the_rest_of_its_batch_is_filtered_out(send):
    send(*with_states(ledger(10), 0), **UNPAID)
    assert asked(send, *with_states(corrected(ledger(15), 9), 9), **UNPAID) == [11]


def test_a_row_like_one_that_is_filtered_out_is_new(send):
    send(*with_states(ledger(10), 0), **UNPAID)
    recurring = corrected(ledger(1), 0)
    assert send(*with_states(ledger(10) + recurring, 3), **UNPAID).added == 1


def test_the_only_row_of_a_ledgers_first_day_is_corrected(send):
    send(*ledger(1))
    send(*ledger(20))
    assert asked(send, *corrected(ledger(22), 0)) == [2]


def test_a_dated_row_is_known_in_a_list_that_has_lost_many(send):
    lines, header = [f"{line};2026-01-31" for line in ledger(90)], f"{HEADER};fecha"
    for day in range(4):
        send(lines[0], *lines[1 + 15 * day : 30 + 15 * day], header=header)
    assert asked(send, *corrected(lines[:1], 0), *lines[65:90], header=header) == [2]


def test_an_accent_makes_no_second_item(send):
    send(ABOVE, "A-2;Garcia;20", BELOW, reference="{proveedor}-{numero}")
    assert asked(send, ABOVE, "A-2;García;20", BELOW, reference="{proveedor}-{numero}") == [3]

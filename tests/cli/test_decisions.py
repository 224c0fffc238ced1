import shlex

import pytest

from tests.support.command_line import moved


def test_plain_retry_leaves_abandoned_items_and_says_how_to_retry_them(cli, filled):
    result = cli("retry", "q")
    assert moved(filled) == {"failed": "new"}
    assert "NOT retried: 1 abandoned item" in result.stderr
    cli(*shlex.split(result.stderr.splitlines()[-1])[1:])
    assert moved(filled) == {"failed": "new", "abandoned": "new"}


def test_the_advice_for_abandoned_items_keeps_the_selection(cli, filled):
    filled.abandon_item(filled.add_transaction_item("q", {}, reference="other"), "Killed")
    result = cli(
        "retry",
        "q",
        "--error",
        "power went",
        "--where",
        "monto=120",
        "--where",
        "numero=007",
        "--added-after",
        "2h",
        "--added-before",
        "2999-01-01",
    )
    cli(*shlex.split(result.stderr.splitlines()[-1])[1:])
    assert moved(filled) == {"abandoned": "new", "other": "abandoned"}


def test_the_reference_option_narrows_the_named_items(cli, filled):
    assert "does not match" in cli.error("cancel", "q", "failed", "--reference", "abandoned")
    assert moved(filled) == {}


def test_named_items_are_retried_with_a_note(cli, filled):
    [result] = cli.json("retry", "q", "abandoned", "abandoned", "cancelled", "--note", "Checked")
    assert result["changed"] == 2
    assert moved(filled) == {"abandoned": "new", "cancelled": "new"}
    assert filled.get_history(filled.find_item("q", "abandoned"))[-1].detail["note"] == "Checked"


@pytest.mark.parametrize("command", ["retry", "cancel", "settle"])
def test_one_unknown_reference_changes_nothing(cli, filled, command):
    assert "'nope'" in cli.error(command, "q", "failed", "nope")
    assert moved(filled) == {}


def test_an_id_stands_only_for_an_item_without_a_reference(cli, filled):
    assert "no item with the reference" in cli.error("settle", "q", filled.find_item("q", "new").id)
    assert moved(filled) == {}
    cli("settle", "q", filled.add_queue_item("q", {}).id)
    assert moved(filled) == {None: "successful"}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("retry q successful", "--force"),
        ("retry q --status successful", "--force"),
        ("retry q new", "already waiting"),
        ("retry q in_review", "approve it"),
        ("purge q in_review --yes", "is in review, so it cannot be purged"),
        ("retry q in_progress", "in progress"),
        ("retry q abandoned --status failed", "does not match"),
        ("cancel q successful", "is successful"),
        ("cancel q --reference cancelled", "already cancelled"),
        ("settle q in_progress", "in progress"),
        ("settle q failed --output {", "not valid JSON"),
        ("prioritize q successful high", "is successful"),
    ],
)
def test_an_item_that_cannot_be_changed_is_an_error_that_says_why(cli, filled, words, cause):
    assert cause in cli.error(*words.split())
    assert moved(filled) == {}


def test_force_retries_a_named_success(cli, filled):
    cli("retry", "q", "successful", "--force")
    assert moved(filled) == {"successful": "new"}


@pytest.mark.parametrize(
    ("words", "outcome"),
    [
        ("cancel q", dict.fromkeys(["failed", "abandoned", "in_review", "new"], "cancelled")),
        ("settle q --status abandoned", {"abandoned": "successful"}),
        ("retry q --status successful --force", {"successful": "new"}),
    ],
)
@pytest.mark.parametrize("consent", ["option", "keyboard"])
def test_a_whole_selection_needs_consent(cli, filled, monkeypatch, words, outcome, consent):
    assert "--yes" in cli(*words.split(), input="y\n", exits=1).stderr
    cli.answering(monkeypatch, lambda: False, *words.split(), exits=1)
    assert moved(filled) == {}
    if consent == "option":
        cli(*words.split(), "--yes")
    else:
        [question] = cli.answering(monkeypatch, lambda: True, *words.split())
        assert f" {len(outcome)} item" in question
    assert moved(filled) == outcome


def test_items_that_join_a_selection_during_the_question_are_left_alone(cli, filled, monkeypatch):
    def abandon_another():
        return filled.abandon_item(filled.find_item("q", "in_progress"), "Killed")

    cli.answering(monkeypatch, abandon_another, "settle", "q", "--status", "abandoned")
    assert moved(filled) == {"abandoned": "successful", "in_progress": "abandoned"}


def test_a_large_agreed_selection_is_changed_whole(cli, store, monkeypatch):
    store.create_queue("q")
    store.add_queue_items("q", [{"specific_content": {}}] * 2500)
    cli.answering(monkeypatch, lambda: True, "cancel", "q")
    assert store.count_items("q", status="cancelled") == 2500


@pytest.mark.parametrize("words", [["settle", "q", "--yes"], ["cancel", "q", "--yes", "--search", ""]])
def test_a_missing_selection_does_not_mean_everything(cli, filled, words):
    cli(*words, exits=2)
    assert moved(filled) == {}


def test_settle_records_an_output(cli, filled):
    cli("settle", "q", "abandoned", "--output", '{"asiento": 77}')
    assert filled.find_item("q", "abandoned").output == {"asiento": 77}


def test_prioritize_changes_the_order_and_can_be_repeated(cli, filled):
    filled.add_queue_item("q", {}, reference="urgent")
    cli("prioritize", "q", "urgent", "HIGH")
    cli("prioritize", "q", "urgent", "high")
    assert filled.get_queue_item("q").reference == "urgent"


def test_reschedule_moves_waiting_items_later_and_back(cli, filled):
    assert cli.json("reschedule", "q", "--until", "2h") == [{"changed": 1, "skipped": 0}]
    assert filled.get_queue_item("q") is None
    assert "is failed, so it cannot be rescheduled" in cli.error("reschedule", "q", "failed")
    assert "Made 1 item due now" in cli("reschedule", "q", "new").stdout
    assert "due was 20" in cli("show", "q", "new").stdout
    assert filled.get_queue_item("q").reference == "new"


def test_an_edit_with_retry_makes_a_waiting_item_due(cli, filled):
    cli("reschedule", "q", "new", "--until", "2h")
    assert "is due at" in cli("edit", "q", "new", "--set-json", "monto=1").stdout
    assert "is due at" not in cli("edit", "q", "new", "--set", "monto=2", "--retry").stdout
    assert filled.get_queue_item("q").reference == "new"


def test_an_edit_asks_first_if_a_checkpoint_stays(cli, store):
    store.create_queue("paid")
    item = store.add_transaction_item("paid", {"total": 1}, reference="F-1")
    store.save_checkpoint(item, "Paid")
    store.set_transaction_status(item, "failed", exception="No mail")
    words = ("edit", "paid", "F-1", "--set", "total=2", "--retry")
    assert "keeps its checkpoint" in cli.error(*words)
    assert store.get_item(item).status == "failed"
    cli(*words, "--yes")
    assert store.get_item(item).specific_content == {"total": 2}


@pytest.mark.parametrize("command", [("retry", "--force"), ("settle",)])
def test_an_item_whose_status_changes_during_the_question_is_left_alone(cli, filled, monkeypatch, command):
    def another_operator_decides():
        decide = filled.settle_items if "retry" in command else filled.retry_items
        return decide("q", reference="failed").changed

    statuses = "failed,successful" if "retry" in command else "failed,new"
    cli.answering(monkeypatch, another_operator_decides, *command, "q", "--status", statuses)
    expected = {"failed": "successful", "successful": "new"}
    assert moved(filled) == (expected if "retry" in command else {"failed": "new", "new": "successful"})


def test_an_item_that_ran_again_during_the_question_does_not_run_a_third_time(cli, store, monkeypatch):
    store.create_queue("pay")
    store.set_transaction_status(store.add_transaction_item("pay", {}, reference="F-1"), "successful")

    def another_operator_is_quicker():
        store.retry_items("pay", reference="F-1", force=True)
        store.set_transaction_status(store.get_queue_item("pay"), "successful")
        return True

    cli.answering(
        monkeypatch, another_operator_is_quicker, "retry", "pay", "--force", "--status", "successful"
    )
    assert store.find_item("pay", "F-1").status == "successful"


@pytest.mark.parametrize(
    "words", ["--content 999 --content 120", "--added-after 2999-01-01 --added-after 1h"]
)
def test_a_filter_given_twice_does_not_lose_its_first_value(cli, filled, words):
    assert "only once" in cli.error("retry", "q", "--status", "abandoned", *words.split(), exits=2)
    assert moved(filled) == {}


def test_undoing_a_cancel_asks_before_it_reruns_an_abandoned_item(cli, filled, monkeypatch):
    words = ("retry", "q", "--status", "cancelled")
    cli("cancel", "q", "--yes")
    assert "may have been done: abandoned." in cli.error(*words)
    assert filled.count_items("q", status="new") == 0
    cli(*words, "--error", "ERP")
    assert filled.find_item("q", "failed").status == "new"
    assert cli.answering(monkeypatch, lambda: True, *words) == ["Retry 4 items (4 cancelled)?"]
    assert filled.count_items("q", status="cancelled") == 0


@pytest.mark.parametrize("before", ["abandoned", "successful"])
def test_undoing_a_cancel_asks_also_if_the_item_was_retried_in_between(cli, store, before):
    store.create_queue("twice")
    store.import_items("twice", [{"specific_content": {}, "reference": "F-1", "status": before}])
    store.retry_items("twice", reference="F-1", force=True)
    store.cancel_items("twice")
    assert "may have been done: F-1." in cli.error("retry", "twice", "--status", "cancelled")


def test_undoing_a_cancel_asks_if_an_import_has_since_said_that_the_item_was_begun(cli, store):
    store.create_queue("begun")
    item = store.add_queue_item("begun", {}, reference="F-1")
    store.cancel_items("begun")
    for _ in range(2):
        store.import_items("begun", [{"specific_content": {}, "reference": "F-1", "status": "in_progress"}])
    assert [entry.event for entry in store.get_history(item)].count("noted") == 1
    assert "may have been done: F-1." in cli.error("retry", "begun", "--status", "cancelled")


def test_a_sensitive_field_that_no_item_has_is_pointed_out(cli, store):
    store.create_queue("people")
    store.add_queue_item("people", {"iban": "ES12"})
    warnings = cli("configure", "people", "--sensitive", "iban,ibna").stderr
    assert "in ibna" in warnings
    assert "in iban" not in warnings


def test_unset_shell_variables_in_a_field_filter_do_not_select_everything(cli, store):
    store.create_queue("whole")
    item = store.add_queue_item("whole", {"n": 1})
    assert "--where" in cli.error("settle", "whole", "--where", "=", "-y", exits=2)
    assert store.get_item(item).status == "new"

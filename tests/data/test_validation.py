import pytest

from lookalike.config.schema import schema_of
from lookalike.core.errors import InputError
from lookalike.data.parsing.files import open_table
from lookalike.data.simulator import Market
from lookalike.data.tables import clean_table, known_columns, plan_layouts
from lookalike.data.validation.checks import KINDS
from lookalike.data.validation.suite import check_tables
from support import read_text_table


@pytest.fixture(scope="module")
def raw(settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    Market(settings.simulator).write(folder)
    return {name: read_text_table(folder / f"{name}.csv") for name in ("events", "users", "ads")}


def checks_of(tables, settings, folder):
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    data = settings.data
    schema = schema_of(data)
    sources = {
        name: [open_table(folder / f"{name}.csv", known_columns(schema, name), data.encoding, f"{name}.csv")]
        for name in tables
    }
    layouts = plan_layouts(schema, sources)
    clean = {name: clean_table(sources[name], layouts[name], data) for name in layouts}
    return check_tables(clean, sources, layouts, data, settings.validate)


def changed(table, rows, column, value):
    table = table.copy()
    table.loc[rows, column] = value
    return table


def test_clean_data_passes_every_kind_of_check(raw, settings, tmp_path):
    checks = checks_of(raw, settings, tmp_path)
    assert {check.kind for check in checks} == set(KINDS)
    assert {check.status for check in checks} == {"passed"}


def test_a_missing_column_is_named(raw, settings, tmp_path):
    with pytest.raises(InputError, match="events.csv has no column 'placement'"):
        checks_of(raw | {"events": raw["events"].drop(columns="placement")}, settings, tmp_path)


FAULTS = [
    (
        "events",
        lambda t: changed(t, [3, 9], "click", "2"),
        "label_values",
        "failed",
        "events.csv, column 'click': 2 labels are not 0/1, -1/1, true/false or yes/no."
        " See line 5 ('2'), line 11 ('2').",
    ),
    ("events", lambda t: changed(t, [0], "click", ""), "label_values", "failed", "line 2 ('')"),
    ("events", lambda t: changed(t, [0], "click", "-1"), "label_values", "failed", "line 2 ('-1')"),
    ("events", lambda t: t.assign(click="0"), "click_rate", "failed", "0 of 20,000 events are clicks"),
    ("events", lambda t: t.head(50), "readable", "failed", "has 50 rows"),
    (
        "events",
        lambda t: t.assign(user_id="x" + t.user_id),
        "ids_join",
        "failed",
        "column 'user_id': 20,000 events have an id that the users table lacks",
    ),
    ("events", lambda t: changed(t, [1], "user_id", "ghost"), "ids_join", "warning", "See line 3."),
    ("events", lambda t: changed(t, [1], "ad_id", "ghost"), "ids_join", "warning", "line 3 ('ghost')"),
    (
        "users",
        lambda t: changed(t, [5], "user_id", "u0001"),
        "unique_keys",
        "failed",
        "users.csv, column 'user_id': 2 rows share an id. See line 2 ('u0001'), line 7 ('u0001').",
    ),
    ("users", lambda t: t.assign(income=""), "missing_rates", "warning", "column 'income': 0.0% of cells"),
    (
        "ads",
        lambda t: changed(t, [0], "price", "cheap"),
        "readable",
        "warning",
        "ads.csv, column 'price': 1 cells are not numbers, and count as missing. See line 2 ('cheap')",
    ),
]


@pytest.mark.parametrize(("table", "spoil", "kind", "status", "message"), FAULTS)
def test_a_fault_is_named_with_its_place(raw, settings, tmp_path, table, spoil, kind, status, message):
    checks = checks_of(raw | {table: spoil(raw[table])}, settings, tmp_path)
    assert any(message in check.message for check in checks if (check.kind, check.status) == (kind, status)), checks

"""The names of a prediction's columns. Listing them needs no model, and no torch."""

from lookalike.core.schema import Schema
from lookalike.uncertainty.intervals import COLUMNS

OUTCOME_COLUMNS = {"conversion": ("conversion_rate", "conversion_low", "conversion_high"), "value": ("expected_value",)}


def columns_of(schema: Schema) -> list[str]:
    """Returns the columns of a prediction for a log of this schema."""
    return [*COLUMNS, *(name for outcome in schema.outcomes for name in OUTCOME_COLUMNS[outcome])]

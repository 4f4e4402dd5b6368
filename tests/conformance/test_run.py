"""The judge must not pass what the suite's own ticks would."""

import pytest

from tests.conformance.run import judge

GOOD = {"id": "good", "status": "SUCCESS"}


@pytest.mark.parametrize(
    ("checks", "log"),
    [
        (None, ""),
        ([], ""),
        ([{"id": "a", "status": "INFO"}], ""),
        *(
            ([GOOD, {"id": "a", "status": status}], "")
            for status in ("FAILURE", "WARNING", "SKIPPED")
        ),
        ([GOOD], "CLIENT TIMED OUT"),
        ([GOOD], "CLIENT EXITED WITH ERROR"),
    ],
)
def test_what_fails(checks, log):
    assert judge("2026-07-28", "http-standard-headers", checks, log)[0]


def test_a_skip_is_excused_only_where_it_is_named():
    checks = [GOOD, {"id": "sep-2106-kept", "status": "SKIPPED"}]
    assert not judge("2025-11-25", "json-schema-2020-12", checks)[0]
    assert judge("2026-07-28", "json-schema-2020-12", checks)[0]

import pytest


@pytest.fixture(autouse=True)
def patient_tables(monkeypatch):
    """On a busy machine, a table would show that Baton did not answer in time."""
    monkeypatch.setattr("baton_grid._job_table._DISPLAY_SECONDS", 60)

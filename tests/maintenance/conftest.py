import pytest

from tests.postgres import Postgres


@pytest.fixture(scope="package")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def new_database(request):
    """A function that gives the URL of an empty database, or None for SQLite."""
    if request.param == "SQLite":
        return lambda: None
    return request.getfixturevalue("postgres").new_database

"""Prints a count from a SQLite file: `count_rows.py FILE QUERY`. With no query, of every table's rows."""

import os
import sqlite3
import sys


def count(file: str, query: str) -> int:
    if not os.path.exists(file):
        raise sqlite3.OperationalError(f"there is no file {file}")
    database = sqlite3.connect(file)
    database.execute("pragma query_only = on")
    if query:
        rows = database.execute(query).fetchall()
        is_count = "count(" in query.lower() and len(rows) == len(rows[0] if rows else ()) == 1
        return int(rows[0][0]) if is_count else len(rows)
    tables = database.execute(
        "select name from sqlite_master where type = 'table' and name not like 'sqlite%'"
    )
    quoted = [name.replace('"', '""') for (name,) in tables]
    return sum(count(file, f'select count(*) from "{name}"') for name in quoted)


if __name__ == "__main__":
    try:
        print(count(*sys.argv[1:]))
    except sqlite3.Error as error:
        print(0)
        print(error, file=sys.stderr)

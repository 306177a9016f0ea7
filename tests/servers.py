"""A PostgreSQL server on a socket in a temporary folder, and ways to fill a database."""

import glob
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import adbc_driver_postgresql.dbapi
import adbc_driver_sqlite.dbapi

PASSWORD = "s3cret-word"


def postgres_programs():
    """Their folder, or None. Debian keeps it off the path."""
    folders = [*os.get_exec_path(), *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)]
    found = shutil.which("initdb", path=os.pathsep.join(folders))
    return found and Path(found).resolve().parent


@contextmanager
def postgres_server():
    """Gives its address."""
    with tempfile.TemporaryDirectory(prefix="pg") as folder:
        user = None if os.geteuid() else "nobody"  # it refuses to run as root
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [postgres_programs() / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, capture_output=True)

        Path(folder, "password").write_text(PASSWORD)
        run("initdb", "-U", "ann", "-A", "password", "--pwfile=password", "-E", "UTF8", "-N")
        settings = f"-k {folder} -c listen_addresses= -c fsync=off -c timezone=UTC"
        run("pg_ctl", "-o", settings, "-l", "log", "start")
        try:
            yield f"postgresql://ann:{PASSWORD}@/postgres?host={folder}"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def connected(database):
    is_server = str(database).startswith("postgresql:")
    driver = adbc_driver_postgresql if is_server else adbc_driver_sqlite
    return driver.dbapi.connect(str(database), autocommit=True)


def execute(database, *statements):
    """Gives the rows of the last."""
    with connected(database) as connection, connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
        return cursor.fetch_arrow_table()


def fill(database, name, table):
    with connected(database) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest(name, table, mode="replace")

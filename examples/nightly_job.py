"""Make one report a day, however many copies of this program run. Start several.

    pip install "psycopg[binary]"
    DATABASE_URL=postgresql://... python examples/nightly_job.py DAY [NAMESPACE]

A claim is not enough for this: when its owner exits, the key moves to the next copy. The claim
makes the copies take turns, and a record in the database tells them that the work is finished.
"""

import argparse
import contextlib
import os
import time
from datetime import date

import psycopg

from lease_identity import Group, Identity, KeyLost

JOB = "nightly-report"
TABLES = """
    SELECT pg_advisory_xact_lock(1);  -- Copies may start at the same moment.
    CREATE TABLE IF NOT EXISTS finished (job text, day date, PRIMARY KEY (job, day));
    CREATE TABLE IF NOT EXISTS reports (day date, body text);
"""


def make_report(day: date) -> str:
    time.sleep(1)  # Your work goes here.
    return f"All was well on {day}."


def is_finished(db: psycopg.Connection, day: date) -> bool:
    found = db.execute("SELECT 1 FROM finished WHERE job = %s AND day = %s", (JOB, day))
    return found.rowcount > 0


def run_once(db: psycopg.Connection, day: date) -> None:
    if is_finished(db, day):
        print("already finished", flush=True)
        return
    print("making the report", flush=True)
    report = make_report(day)
    # The record and the result are stored together, or not at all. If we were paused and another
    # copy has finished meanwhile, the primary key refuses our record.
    with db.transaction():
        record = db.execute(
            "INSERT INTO finished VALUES (%s, %s) ON CONFLICT DO NOTHING", (JOB, day)
        )
        if record.rowcount > 0:
            db.execute("INSERT INTO reports VALUES (%s, %s)", (day, report))


def main(day: date, namespace: str) -> None:
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db:
        # If we are paused inside a transaction, its locks must not block the next copy for long.
        db.execute("SET idle_in_transaction_session_timeout = '5s'")
        db.execute(TABLES)
        me = Identity(group="reporters", namespace=namespace, renew_interval="1s")
        # A lost claim does no harm here, because the record decides.
        with me, Group(identity=me) as group, contextlib.suppress(KeyLost), group.claim(JOB):
            run_once(db, day)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Make the report for one day, only once.")
    parser.add_argument("day", type=date.fromisoformat, help="for example, 2030-01-31")
    parser.add_argument("namespace", nargs="?", default="kube-apiserver-lease")
    main(**vars(parser.parse_args()))

"""Write to PostgreSQL, so that an old owner cannot write late. Start several copies.

    pip install "psycopg[binary]"
    DATABASE_URL=postgresql://... python examples/fenced_write.py [NAMESPACE]

Pause one copy with Ctrl-Z until another has its accounts. After `fg`, its next write is refused.
"""

import argparse
import os
import signal
import time

import psycopg

from lease_identity import Claim, Group, Identity, KeyLost

ACCOUNTS = ["alice", "bob", "carol"]
TABLES = """
    SELECT pg_advisory_xact_lock(1);  -- Copies may start at the same moment.
    CREATE TABLE IF NOT EXISTS fences (key text PRIMARY KEY, token bigint NOT NULL);
    CREATE TABLE IF NOT EXISTS entries (id serial, account text, amount int, token bigint);
"""


def say(line: str) -> None:
    # Each key has its own thread. If `print` added the newline, lines could run into each other.
    print(line + "\n", end="", flush=True)


def connect() -> psycopg.Connection:
    db = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)
    # If we are paused inside a transaction, its lock on the fence blocks the new owner.
    # With this setting, the server then rolls the transaction back.
    db.execute("SET idle_in_transaction_session_timeout = '5s'")
    return db


def fence(db: psycopg.Connection, claim: Claim) -> None:
    """Store our token, unless a higher one is there. The row stays locked until the commit."""
    stored = db.execute(
        """
        INSERT INTO fences (key, token) VALUES (%s, %s)
        ON CONFLICT (key) DO UPDATE SET token = excluded.token
        WHERE fences.token <= excluded.token
        """,
        (claim.key, claim.token),
    )
    if stored.rowcount == 0:
        say(f"{claim.key}: the token {claim.token} is refused")
        raise KeyLost(claim.key)


def next_amount(account: str) -> int:
    time.sleep(0.2)  # Your work goes here, outside the transaction.
    return 1


def keep_books(account: str, claim: Claim) -> None:
    with connect() as db:
        fence(db, claim)  # First of all. From now on, no earlier owner can write.
        say(f"{account}: ours, with the token {claim.token}")
        while not claim.wanted:
            amount = next_amount(account)
            with db.transaction():
                fence(db, claim)
                db.execute(
                    "INSERT INTO entries (account, amount, token) VALUES (%s, %s, %s)",
                    (account, amount, claim.token),
                )


def main(namespace: str) -> None:
    with connect() as db:
        db.execute(TABLES)
    me = Identity(group="bookkeepers", namespace=namespace, renew_interval="1s")
    with me, Group(identity=me) as group:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: me.drain())
        group.run_per_key(ACCOUNTS, keep_books, finish_within="5s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write to PostgreSQL with a fencing token.")
    parser.add_argument("namespace", nargs="?", default="kube-apiserver-lease")
    main(parser.parse_args().namespace)

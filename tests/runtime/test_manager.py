import asyncio
import contextlib

from lease_identity.runtime.manager import run_until_first_ends


def test_a_loop_that_swallows_one_cancellation_still_ends_with_the_first():
    ended = []

    async def stubborn():
        with contextlib.suppress(asyncio.CancelledError):  # As a timeout at the same moment can.
            await asyncio.sleep(60)
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            ended.append("cancelled again")
            raise

    assert asyncio.run(run_until_first_ends(stubborn(), asyncio.sleep(0, "first"))) == "first"
    assert ended == ["cancelled again"]

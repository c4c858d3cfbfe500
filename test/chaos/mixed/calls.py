"""Runs functions as jobs with the Python executor, and prints what came back. It takes the executor's options."""

from __future__ import annotations

import hashlib
import json
import sys
import time

from baton_grid import Baton


def square(number: int) -> int:
    time.sleep(0.5)
    return number * number


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def refuse(number: int) -> None:
    raise KeyError(number)


with Baton(first_contact_seconds=300).executor(**json.loads(sys.argv[1])) as pool:
    numbers = json.loads(sys.argv[2])
    squares = [pool.submit(square, number) for number in numbers]
    total = pool.submit(sum, squares)
    # The argument is too large for a request, and the other value too large for one block.
    sent = pool.submit(digest, b"x" * 700_000)
    passed_on = pool.submit(digest, pool.submit(lambda: b"y" * 5_000_000))
    refused = pool.submit(refuse, numbers[0])
    answers = {
        "mapped": list(pool.map(square, numbers, chunksize=len(numbers))),
        "total": total.result(),
        "digests": [sent.result(), passed_on.result()],
        "error": repr(refused.exception()),
    }
print(json.dumps(answers))

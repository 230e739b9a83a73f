"""The real app starts each task at once. Textual's `run_test` alone would let it wait a turn."""

import asyncio


def run_eagerly(coroutine):
    with asyncio.Runner() as runner:
        runner.get_loop().set_task_factory(asyncio.eager_task_factory)
        return runner.run(coroutine)

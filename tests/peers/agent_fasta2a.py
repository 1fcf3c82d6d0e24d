"""A quote agent on fasta2a, which answers `submitted` at once and has one worker."""

from contextlib import asynccontextmanager

from common import serve, work
from fasta2a import FastA2A, Worker
from fasta2a.broker import InMemoryBroker
from fasta2a.storage import InMemoryStorage


class Quoter(Worker):
    async def run_task(self, params):
        await self.storage.update_task(params["id"], state="working")
        artifacts = self.build_artifacts(await work(params["message"]["parts"][0]["text"]))
        await self.storage.update_task(params["id"], state="completed", new_artifacts=artifacts)

    async def cancel_task(self, params):
        """Left empty, as in fasta2a's own example: the cancel is accepted, and changes nothing."""

    def build_message_history(self, history):
        return []

    def build_artifacts(self, result):
        return [{"artifact_id": "result", "parts": [{"text": result}]}]


def build_app(url):
    storage, broker = InMemoryStorage(), InMemoryBroker()

    @asynccontextmanager
    async def lifespan(app):
        async with app.task_manager, Quoter(storage=storage, broker=broker).run():
            yield

    return FastA2A(storage=storage, broker=broker, lifespan=lifespan, name="Quoter", url=url)


serve(build_app)

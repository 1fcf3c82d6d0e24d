"""Everything that the daemon does, with no network in front of it."""

import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from actors import Supervisor, open_background, open_supervisor
from town.agents.models import choose_model, open_model
from town.base.files import create_secret
from town.base.places import home
from town.coordinator.scopes import Scopes
from town.coordinator.stores import open_store
from town.service.dispatcher import Dispatcher
from town.service.guard import ReadToken, TenantGuard
from town.service.keys import Keys
from town.service.payments.till import Till, open_till
from town.service.runs import Runs
from town.service.settings import Settings, given_admin_token
from town.service.sharing import Sharing
from town.service.status import Inspector
from town.service.tasks import Tasks
from town.service.traffic import Traffic
from town.tasks.attempt import Workshop
from town.tasks.authoring import mock_author
from town.tasks.engine import Engine, open_engine
from town.tasks.pacing import shared_pace
from town.tasks.pools import Pools
from town.tasks.sandbox.fetchers import open_fetchers
from town.tasks.sandbox.pool import open_sandbox

ADMIN_TOKEN_FILE = "admin-token"


@dataclass(frozen=True)
class Services:
    settings: Settings
    dispatcher: Dispatcher
    scopes: Scopes
    keys: Keys
    root: Supervisor
    engine: Engine | None
    inspector: Inspector
    till: Till | None


@asynccontextmanager
async def assemble(settings: Settings, *, runs_tasks: bool = True) -> AsyncIterator[Services]:
    """Without `runs_tasks` there is no worker, nor any operation that needs one. Raises `InputError`."""
    token = settings.admin_token or admin_token()
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(settings.store))
        traffic = Traffic()
        root = await stack.enter_async_context(open_supervisor(name="town", observer=traffic.note_actor))
        scopes = Scopes(store, await root.supervise("coordinator"))
        pools = Pools(scopes, settings.limits, open_to_all=settings.open_pools)
        keys = Keys(scopes)
        guard = TenantGuard(scopes, keys, settings.limits, token, await _open_oidc(stack, settings))
        engine = await _open_engine(stack, settings, pools) if runs_tasks else None
        inspector, sharing = Inspector(traffic, root, scopes, engine), Sharing(pools, engine)
        tasks = traffic.until_draining(Tasks(engine).handlers()) if engine else {}
        handlers = {**Runs(scopes).handlers(), **tasks, **inspector.handlers()}
        dispatcher = Dispatcher({**handlers, **sharing.handlers(), **keys.handlers()}, token, guard)
        dispatcher.on_batch = traffic.note_batch
        till = None
        if terms := settings.payments:
            till = await stack.enter_async_context(open_till(terms, scopes, dispatcher, settings.limits))
        async with open_background() as nursery:
            for chore in (keys.watch_for_revocations, guard.forget_the_idle, sharing.forget_the_idle):
                nursery.start_soon(chore)
            yield Services(settings, dispatcher, scopes, keys, root, engine, inspector, till)


def admin_token() -> str:
    """From `TOWN_ADMIN_TOKEN`, or else from an owner-only file that is made on first use."""
    if token := given_admin_token():
        return token
    return create_secret(home() / ADMIN_TOKEN_FILE, secrets.token_hex(32).encode()).decode().strip()


async def _open_oidc(stack: AsyncExitStack, settings: Settings) -> ReadToken | None:
    if settings.oidc is None:
        return None
    from town.service.oidc import open_oidc

    return (await stack.enter_async_context(open_oidc(settings.oidc))).read


async def _open_engine(stack: AsyncExitStack, settings: Settings, pools: Pools) -> Engine:
    enter, scopes = stack.enter_async_context, pools.scopes
    model = await enter(open_model(choose_model(settings.model), mock=mock_author))
    fetch = await enter(
        open_fetchers(
            folder=settings.fetch_folder,
            origins=settings.fetch_origins,
            plugin=settings.fetch_plugin,
            ttl_s=settings.fetch_ttl_s,
            pace=shared_pace(scopes),
        )
    )
    sandbox = await enter(open_sandbox(fetch, workers=settings.workers))
    return await enter(open_engine(Workshop(scopes, sandbox, model, settings.limits, settings.spend, pools)))

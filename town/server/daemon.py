"""The daemon: the services and every surface over them, from start to clean shutdown."""

import signal
import ssl
from collections.abc import Awaitable, Callable

import trio

from actors import open_background
from town.base.errors import InputError
from town.base.serving.hosting import Listener, allow_many_connections, listen, serve_app
from town.coordinator.memory import tune_for_serving
from town.server.app import build_app
from town.server.docs import docs_routes
from town.server.draining import Drain
from town.server.llms import llms_routes
from town.server.monitoring import monitoring_routes, with_request_log
from town.server.page import page_routes
from town.server.task_agent import task_agent_routes
from town.server.task_tools import with_task_tools
from town.server.x402 import x402_routes
from town.service.assembly import Services, assemble
from town.service.settings import Settings


async def run_daemon(settings: Settings, on_ready: Callable[[str], object]) -> None:
    """Serve until SIGINT or SIGTERM, then drain, unless SIGINT follows. `on_ready` is given the address."""
    allow_many_connections()
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        listener = listen(settings.host, settings.port, tls_context(settings))
        async with assemble(settings) as services, open_background() as nursery:
            stopped = trio.Event()

            async def told_to_stop() -> None:
                await anext(signals)
                nursery.start_soon(stop_at_once_if_interrupted)

            async def stop_at_once_if_interrupted() -> None:
                while await anext(signals) != signal.SIGINT:
                    pass
                stopped.set()

            async def serve(task_status: trio.TaskStatus[None]) -> None:
                await serve_services(services, listener, told_to_stop, task_status=task_status)
                stopped.set()

            await nursery.start(serve)
            tune_for_serving()
            on_ready(listener.url)
            await stopped.wait()


async def serve_services(
    services: Services,
    listener: Listener,
    until: Callable[[], Awaitable[object]] = trio.sleep_forever,
    *,
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Serve REST, WebSockets, A2A and MCP on one port, until `until` returns and the node has drained."""
    settings, dispatcher, paid = services.settings, services.dispatcher, services.till is not None
    async with open_background() as nursery:
        app = build_app(dispatcher, settings.heartbeat_s, paid=paid)
        app.register_blueprint(page_routes(services))
        app.register_blueprint(docs_routes(dispatcher, paid=paid))
        app.register_blueprint(monitoring_routes(services))
        app.register_blueprint(llms_routes(services))
        app.register_blueprint(task_agent_routes(services, nursery))
        if services.till is not None:
            app.register_blueprint(x402_routes(services.till, settings.public_url))
        whole = Drain(with_task_tools(with_request_log(app), dispatcher, nursery), services.inspector.traffic)

        async def drained() -> None:
            await until()
            await whole.run(settings)

        hosts, origins = settings.allowed_hosts, settings.allowed_origins
        await serve_app(whole, listener, until=drained, hosts=hosts, origins=origins, task_status=task_status)


def tls_context(settings: Settings) -> ssl.SSLContext | None:
    """Raises `InputError`."""
    if settings.tls_cert is None:
        return None

    def no_password() -> str:
        raise InputError("the TLS key is encrypted. Give Town a copy with no passphrase.")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, no_password)
    except OSError:
        problem = "must be a PEM certificate and the private key that goes with it"
        raise InputError(f"{settings.tls_cert}: --tls-cert and --tls-key {problem}.") from None
    if settings.tls_client_ca is not None:
        try:
            context.load_verify_locations(settings.tls_client_ca)
        except OSError:
            raise InputError(f"{settings.tls_client_ca}: the file holds no PEM certificate.") from None
        context.verify_mode = ssl.CERT_REQUIRED
    return context

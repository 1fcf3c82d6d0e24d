"""/llms.txt: how to use this daemon, for a model to read. It lists only what is switched on."""

from importlib.resources import files

from quart import Blueprint, Response, request

from protocol.operations import Access
from town.service.assembly import Services


def llms_routes(services: Services) -> Blueprint:
    routes = Blueprint("llms", __name__)
    keyed = [row for row in services.dispatcher.operations.values() if row.access is Access.KEY and row.route]

    @routes.get("/llms.txt")
    async def llms() -> Response:
        from jinja2 import Template

        text = Template(files(__package__).joinpath("llms.txt").read_text(encoding="utf-8"), trim_blocks=True)
        page = text.render(
            url=(services.settings.public_url or request.host_url).rstrip("/"),
            operations=keyed,
            limits=services.settings.limits,
            paid=services.settings.payments is not None,
        )
        return Response(f"{page}\n", content_type="text/plain; charset=utf-8")

    return routes

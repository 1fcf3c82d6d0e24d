from town.cli.commands import serve
from town.cli.options import Section

SECTION = Section.SERVE

command = serve.alias("coordinator")

from rich.console import Console
from shop import REQUEST, STREAMS, book
from smolagents import AgentLogger, LogLevel, OpenAIModel, ToolCallingAgent, tool

# It draws each stream as it comes, at any level of logging.
logger = AgentLogger(LogLevel.OFF, Console(stderr=True))
agent = ToolCallingAgent([tool(book)], OpenAIModel("gpt-4o"), stream_outputs=STREAMS, logger=logger)
print(agent.run(REQUEST))

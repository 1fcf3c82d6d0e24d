from shop import REQUEST, book
from strands import Agent, tool
from strands.models.openai import OpenAIModel

print(Agent(OpenAIModel(model_id="gpt-4o"), tools=[tool(book)], callback_handler=None)(REQUEST))

import sys

from pydantic_ai import Agent
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider

provider = GoogleProvider(api_key="none", base_url="http://model.test")
print(Agent(GoogleModel("gemini-2.5-flash", provider=provider)).run_sync(sys.argv[1]).output)

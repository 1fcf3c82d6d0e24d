import sys

import httpx
from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool


@tool("book")
def book(item: str) -> str:
    """Book an item."""
    return httpx.post("http://shop.test/bookings", json={"item": item}, timeout=3).raise_for_status().text


model = LLM(model="openai/gpt-4o", base_url="http://model.test/v1", timeout=3, max_retries=0)
clerk = Agent(role="Clerk", goal="Book things", backstory="A clerk.", llm=model, tools=[book])
task = Task(description=sys.argv[1], expected_output="A confirmation", agent=clerk)
print(Crew(agents=[clerk], tasks=[task]).kickoff().raw)

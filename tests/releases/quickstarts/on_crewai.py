from crewai import Agent, Crew, Task
from crewai.tools import tool
from shop import REQUEST, STREAMS, book

clerk = Agent(role="Clerk", goal="Book things", backstory="A clerk.", llm="openai/gpt-4o", tools=[tool(book)])
task = Task(description=REQUEST, expected_output="A confirmation", agent=clerk)
output = Crew(agents=[clerk], tasks=[task], stream=STREAMS).kickoff()
if STREAMS:
    for _ in output:
        pass
    output = output.result
print(output.raw)

from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.run import RunStatus
from shop import REQUEST, STREAMS, book

agent = Agent(model=OpenAIChat(id="gpt-4o"), tools=[book], telemetry=False)
if STREAMS:
    for event in agent.run(REQUEST, stream=True):
        if event.event == "RunError":
            raise SystemExit(event.content)
        print(event.content or "", end="")
else:
    run = agent.run(REQUEST)
    if run.status == RunStatus.error:
        raise SystemExit(run.content)
    print(run.content)

from langchain.agents import create_agent
from shop import REQUEST, STREAMS, book

agent = create_agent("openai:gpt-4o", [book])
question = {"messages": [("user", REQUEST)]}
if STREAMS:
    for chunk, about in agent.stream(question, stream_mode="messages"):
        if about["langgraph_node"] == "model":
            print(chunk.text, end="")
else:
    print(agent.invoke(question)["messages"][-1].text)

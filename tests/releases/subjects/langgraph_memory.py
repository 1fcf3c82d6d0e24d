"""A LangChain agent whose conversations are kept by a LangGraph checkpointer."""

import httpx
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from web import serve


def stock(item: str) -> str:
    """Say how many of an item are in stock."""
    return httpx.get("http://shop.test/stock", params={"item": item}, timeout=3).raise_for_status().text


model = ChatOpenAI(model="small", base_url="http://model.test/v1", timeout=3)
agent = create_agent(model, [stock], checkpointer=InMemorySaver())


async def answer(message, thread):
    state = await agent.ainvoke({"messages": [("user", message)]}, {"configurable": {"thread_id": thread}})
    return state["messages"][-1].content


serve(answer)

"""ATL in warm worker processes that are killed at the deadline. Keys, facts and fetching stay here.

    async with open_fetcher(folder=Path("facts")) as fetch, open_sandbox(fetch) as sandbox:
        agent = AgentState.new()
        outcome = await sandbox.run(agent, "main", ["acme"], source=source)

`pool` is the way in, `state` is what an agent holds, and `fetchers` is what `load` may reach. `dispatch`
decides which `worker` gets each `run`. `guest` is the code on the far side, and `messages` is all that
crosses. Nothing is imported here, so that a guest never loads Trio or the signing code.
"""

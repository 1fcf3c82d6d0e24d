"""The one A2A client, for versions 1.0 and 0.3 over JSON-RPC.

```python
async with new_client() as http:
    connection = Connection(http, deadline=trio.current_time() + 10)
    agent = await discover(connection, "http://127.0.0.1:8940")
    client, answer = await first_answer(agent.clients, lambda client: client.send(new_message("hello")))
    print(output_of(await client.settle(answer)))
```
"""

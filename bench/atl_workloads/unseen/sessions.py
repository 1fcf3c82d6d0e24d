def main(events):
    totals = {}
    for event in events:
        if event["seconds"] > 0 and event["user"].startswith("u"):
            totals[event["user"]] = totals.get(event["user"], 0) + event["seconds"]
    mean = sum(totals.values()) / len(totals)
    return [f"{user}: {totals[user]}" for user in sorted(totals) if totals[user] > mean]

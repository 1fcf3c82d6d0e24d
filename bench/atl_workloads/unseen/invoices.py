def total(order):
    net = sum([line["quantity"] * line["price"] for line in order["lines"]])
    return net * (1 + order["tax"]) if order["taxed"] else net


def main(uris, load):
    owed = 0.0
    large = 0
    for uri in uris:
        amount = total(load(uri))
        owed += amount
        if amount > 500:
            large += 1
    return [round(owed), large]

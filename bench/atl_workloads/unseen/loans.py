def main(loans):
    interest = 0
    for loan in loans:
        balance = loan["principal"]
        rate = loan["rate"] / 12
        payment = balance * rate / (1 - (1 + rate) ** -loan["months"])
        for _ in range(loan["months"]):
            charge = balance * rate
            interest += charge
            balance = max(balance + charge - payment, 0)
    return round(interest)
